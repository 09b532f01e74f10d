import { Counter, Registry, type Metric } from "prom-client";
import type { Reason } from "../core/errors.js";
import type { EnvoyConfig } from "../envoy/rule-tree.js";
import type { EnvoyTally } from "../envoy/tally.js";
import type { CallMetrics } from "../transport/observer.js";
import { addEnvoyMetrics } from "./envoy-metrics.js";

const LATENCY_BUCKETS = [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5];

/** These show zero from the start, or an alert would miss the first: a series' first sample is no increase. */
const SERVER_FAULTS: Reason[] = [
  "INTERNAL",
  "JOURNAL_FAILED",
  "MEMORY_FULL",
  "NOT_SERVING",
  "OUTCOME_UNKNOWN",
];

export interface FrontMetrics extends CallMetrics {
  addEnvoy(config: { readonly current: EnvoyConfig }, isShadowMode: boolean): EnvoyTally;
}

/** Adds what a front counts. No label holds a caller's text. */
export function addFrontMetrics(registry = new Registry()): FrontMetrics {
  const counter = (name: string, help: string): Counter => new Counter({ name, help, registers: [registry] });
  const abandoned = counter(
    "weir_abandoned_calls_total",
    "Unary calls that were cancelled before their turn.",
  );
  const overload = counter(
    "weir_overload_seconds_total",
    "Time during which some connections were held back.",
  );
  return {
    countError: errorCounter(registry),
    countAbandoned: () => abandoned.inc(),
    countOverload: (seconds) => overload.inc(seconds),
    timed: callTimer(registry),
    addEnvoy: (config, isShadowMode) => addEnvoyMetrics(registry, config, isShadowMode),
  };
}

/** A batch can hold thousands of errors, so they are added up here and handed over at a scrape. */
function errorCounter(registry: Registry): (reason: string) => void {
  const unreported = new Map<string, number>(SERVER_FAULTS.map((reason) => [reason, 0]));
  new Counter({
    name: "weir_errors_total",
    help: "Calls and items that failed, by reason.",
    labelNames: ["reason"],
    registers: [registry],
    collect() {
      for (const [reason, count] of unreported) this.inc({ reason }, count);
      unreported.clear();
    },
  });
  return (reason) => unreported.set(reason, (unreported.get(reason) ?? 0) + 1);
}

/** A histogram in plain numbers: prom-client's own hashes its labels for every call. */
function callTimer(registry: Registry): CallMetrics["timed"] {
  const byPath = new Map<string, { counts: Float64Array; seconds: number }>();
  const name = "weir_call_seconds";
  const help = "The time until a reply: unary calls that succeed, and one in 16 of a stream's messages.";
  const values = (): object[] =>
    [...byPath].flatMap(([path, { counts, seconds }]) => {
      const method = path.slice(path.lastIndexOf("/") + 1);
      let count = 0;
      return [
        ...[...LATENCY_BUCKETS, "+Inf"].map((le, index) => ({
          metricName: `${name}_bucket`,
          labels: { le, method },
          value: (count += counts[index]!),
        })),
        { metricName: `${name}_sum`, labels: { method }, value: seconds },
        { metricName: `${name}_count`, labels: { method }, value: count },
      ];
    });
  const get = (): object => ({ name, help, type: "histogram", aggregator: "sum", values: values() });
  registry.registerMetric({ name, get } as unknown as Metric);

  return (path, seconds) => {
    let times = byPath.get(path);
    if (!times) {
      byPath.set(path, (times = { counts: new Float64Array(LATENCY_BUCKETS.length + 1), seconds: 0 }));
    }
    let bucket = 0;
    while (bucket < LATENCY_BUCKETS.length && seconds > LATENCY_BUCKETS[bucket]!) bucket++;
    times.counts[bucket]!++;
    times.seconds += seconds;
  };
}
