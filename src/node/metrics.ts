// Loaded only with --metrics-listen: whatever is in the heap lengthens every full collection.
import { monitorEventLoopDelay } from "node:perf_hooks";
import { Counter, Gauge, Registry, type Aggregator } from "prom-client";
import type { Namespaces } from "../config/namespaces.js";
import type { Reloading } from "../config/reloading.js";
import type { StoreResources, StoreStats } from "../owner/store.js";
import { addFrontMetrics, type FrontMetrics } from "./call-metrics.js";
import { usageReadings } from "./usage-metrics.js";

export { addFrontMetrics };

export type MetricValues = Awaited<ReturnType<Registry["getMetricsAsJSON"]>>;

const DELAY_SAMPLE_MS = 10;
const DELAY_PERIOD_MS = 30_000;

export type Sample = [labels: Record<string, string>, value: number];

/** A metric that is read at a scrape, so that it costs a call nothing. */
export interface Reading {
  /** A name that ends in `_total` is a counter, as Prometheus has it. The others are gauges. */
  readonly name: string;
  readonly help: string;
  readonly labelNames?: string[];
  /** How the values of a node's processes combine, if they do not add up. */
  readonly aggregator?: Aggregator;
  readonly read: () => number | Sample[];
}

/** A registry with what every Weir process reports. */
export function createRegistry(): Registry {
  return register(new Registry(), [
    {
      name: "weir_event_loop_delay_seconds",
      help: "The longest that a process kept its callers waiting in the last 30 to 60 seconds.",
      aggregator: "max",
      read: watchEventLoop(),
    },
    {
      name: "process_start_time_seconds",
      help: "When the node started, in Unix time.",
      aggregator: "min",
      read: () => performance.timeOrigin / 1000,
    },
    { name: "process_cpu_seconds_total", help: "CPU time, user and system.", read: cpuSeconds },
    {
      name: "process_resident_memory_bytes",
      help: "Resident memory.",
      read: () => process.memoryUsage.rss(),
    },
  ]);
}

/** The registry of the owner's process, and what its front reports to. */
export function nodeMetrics(
  stats: () => StoreStats,
  resources: StoreResources,
  namespaces: Reloading<Namespaces> | undefined,
  isServing: () => boolean,
): { registry: Registry; metrics: FrontMetrics } {
  const registry = register(createRegistry(), [
    ...usageReadings(resources),
    ...storeReadings(stats, resources, isServing),
    ...configReadings(resources, namespaces),
  ]);
  return { registry, metrics: addFrontMetrics(registry) };
}

function storeReadings(
  stats: () => StoreStats,
  { memory, clock }: StoreResources,
  isServing: () => boolean,
): Reading[] {
  return [
    {
      name: "weir_keys",
      help: "Counters, usages, lock-outs, receipts and overrides in memory.",
      read: () => stats().keys,
    },
    { name: "weir_memory_bytes", help: "The memory that keys take.", read: () => memory.usedBytes },
    { name: "weir_memory_max_bytes", help: "The most that keys may take.", read: () => memory.maxBytes },
    {
      name: "weir_serving",
      help: "1 while calls are answered; 0 during a replay, the warm-up or a journal failure.",
      read: () => Number(isServing()),
    },
    { name: "weir_journal_bytes", help: "The journal's size.", read: () => stats().journalBytes },
    {
      name: "weir_journal_failures_total",
      help: "Times that a commit or a replay failed.",
      read: () => stats().journalFailures,
    },
    {
      name: "weir_clock_steps_total",
      help: "Times that the wall clock was found to have jumped.",
      read: () => clock.steps.count,
    },
    {
      name: "weir_clock_step_seconds",
      help: "The size of the last jump, negative if it was back.",
      read: () => clock.steps.lastMs / 1000,
    },
    {
      name: "weir_clock_skew_seconds",
      help: "How far this machine's clock is ahead of NATS's, negative if it is behind. 0 on a single node.",
      read: () => (stats().clockSkewMs ?? 0) / 1000,
    },
  ];
}

function configReadings(resources: StoreResources, namespaces: Reloading<Namespaces> | undefined): Reading[] {
  const configs = (): { config: string; isOk: boolean; loadedAtMs: number }[] => {
    const statuses = Object.entries({ ...resources.configStatus(), ...(namespaces && { namespaces }) });
    return statuses.map(([config, { error, loadedAtMs }]) => {
      const isStale = config === "namespaces" && namespaces!.current.isStale;
      return { config, isOk: error === "" && !isStale, loadedAtMs };
    });
  };
  return [
    {
      name: "weir_config_ok",
      help: "0 if a configuration's last reload failed, in whole or in part.",
      labelNames: ["config"],
      read: () => configs().map(({ config, isOk }) => [{ config }, Number(isOk)]),
    },
    {
      name: "weir_config_loaded_timestamp_seconds",
      help: "When the configuration in force was loaded, in Unix time.",
      labelNames: ["config"],
      read: () => configs().map(({ config, loadedAtMs }) => [{ config }, loadedAtMs / 1000]),
    },
  ];
}

function register(registry: Registry, readings: Reading[]): Registry {
  for (const { read, ...description } of readings) {
    const Metric = description.name.endsWith("_total") ? Counter : Gauge;
    const metric: Counter | Gauge = new Metric({
      ...description,
      registers: [registry],
      collect() {
        const samples = read();
        metric.reset();
        if (typeof samples === "number") metric.inc(samples);
        else for (const [labels, value] of samples) metric.inc(labels, value);
      },
    });
  }
  return registry;
}

/** A stall is forgotten by a timer, not by a scrape, so that one scraper cannot hide it from another. */
function watchEventLoop(): () => number {
  const delayNs = monitorEventLoopDelay({ resolution: DELAY_SAMPLE_MS });
  delayNs.enable();
  let previousMaxNs = 0;
  setInterval(() => {
    previousMaxNs = delayNs.max;
    delayNs.reset();
  }, DELAY_PERIOD_MS).unref();
  return () => Math.max(0, Math.max(previousMaxNs, delayNs.max) / 1e6 - DELAY_SAMPLE_MS) / 1000;
}

function cpuSeconds(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1e6;
}
