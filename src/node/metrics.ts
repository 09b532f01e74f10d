import { monitorEventLoopDelay } from "node:perf_hooks";
import { Counter, Gauge, Registry } from "prom-client";
import type { Store, StoreContext } from "../routing/store.js";

const SAMPLE_MS = 10;

/** A registry with what every Weir process reports. Across workers, values add up unless they say otherwise. */
export function createRegistry(): Registry {
  const registry = new Registry();
  const delay = monitorEventLoopDelay({ resolution: SAMPLE_MS });
  delay.enable();
  new Gauge({
    name: "weir_event_loop_delay_seconds",
    help: "The longest that any process kept its callers waiting since the last scrape.",
    aggregator: "max",
    registers: [registry],
    collect() {
      this.set(Math.max(0, delay.max / 1e6 - SAMPLE_MS) / 1000);
      delay.reset();
    },
  });
  gauge(registry, "process_resident_memory_bytes", "Resident memory.", () => process.memoryUsage.rss());
  counter(registry, "process_cpu_seconds_total", "CPU time, user and system.", () => {
    const { user, system } = process.cpuUsage();
    return (user + system) / 1e6;
  });
  return registry;
}

/** What only the owner's process knows. All of it is read at a scrape, and costs a call nothing. */
export function addOwnerMetrics(
  registry: Registry,
  store: Store,
  context: StoreContext,
  isServing: () => boolean,
): void {
  const { memory, tally } = context;
  const byPolicy = (): [string, { allowed: number; refused: number; shadowDenied: number }][] => [
    ...tally.byPolicy,
  ];
  counter(
    registry,
    "weir_decisions_total",
    "Decisions, peeks aside. Inline limits have an empty policy.",
    () =>
      byPolicy().flatMap(([policy, { allowed, refused }]): Samples => [
        [{ policy, verdict: "allowed" }, allowed],
        [{ policy, verdict: "refused" }, refused],
      ]),
    ["policy", "verdict"],
  );
  counter(
    registry,
    "weir_shadow_refusals_total",
    "Requests that only a shadow limit let through.",
    () => byPolicy().map(([policy, { shadowDenied }]) => [{ policy }, shadowDenied]),
    ["policy"],
  );
  counter(registry, "weir_hits_total", "Hits counted.", () => tally.hits);
  gauge(registry, "weir_keys", "Counters and logs in memory.", () => store.stats().keys);
  gauge(registry, "weir_memory_bytes", "The memory that they take.", () => memory.usedBytes);
  gauge(registry, "weir_memory_max_bytes", "The cap on that memory.", () => memory.maxBytes);
  gauge(registry, "weir_serving", "1 while calls are answered; 0 during a replay or a journal failure.", () =>
    Number(isServing()),
  );
  gauge(registry, "weir_journal_bytes", "The journal's size.", () => store.stats().journalBytes);
  counter(
    registry,
    "weir_journal_failures_total",
    "Times that a commit failed.",
    () => store.stats().journalFailures,
  );

  const configs = (value: (status: { error: string; loadedAtMs: number }) => number): Samples =>
    Object.entries(context.configStatus()).map(([config, status]) => [{ config }, value(status)]);
  gauge(
    registry,
    "weir_config_ok",
    "0 if a configuration's last reload failed.",
    () => configs(({ error }) => Number(error === "")),
    ["config"],
  );
  gauge(
    registry,
    "weir_config_loaded_timestamp_seconds",
    "When the configuration in force was loaded.",
    () => configs(({ loadedAtMs }) => loadedAtMs / 1000),
    ["config"],
  );
}

type Samples = [labels: Record<string, string>, value: number][];
type Read = () => number | Samples;

function gauge(registry: Registry, name: string, help: string, read: Read, labelNames: string[] = []): void {
  const metric: Gauge = new Gauge({
    name,
    help,
    labelNames,
    registers: [registry],
    collect: () => refill(metric, read),
  });
}

function counter(
  registry: Registry,
  name: string,
  help: string,
  read: Read,
  labelNames: string[] = [],
): void {
  const metric: Counter = new Counter({
    name,
    help,
    labelNames,
    registers: [registry],
    collect: () => refill(metric, read),
  });
}

function refill(metric: Counter | Gauge, read: Read): void {
  const samples = read();
  metric.reset();
  for (const [labels, value] of typeof samples === "number" ? [[{}, samples] as const] : samples)
    metric.inc(labels, value);
}
