import type { Metric, Registry } from "prom-client";
import type { EnvoyConfig } from "../envoy/rule-tree.js";
import { EnvoyTally, type RuleCounts } from "../envoy/tally.js";

interface Sample {
  readonly labels: Record<string, string>;
  readonly value: number;
}

/** Adds the counters of Envoy's rules, and returns the tally that they are read from at a scrape. */
export function addEnvoyMetrics(
  registry: Registry,
  config: { readonly current: EnvoyConfig },
  isShadowMode: boolean,
): EnvoyTally {
  const tally = new EnvoyTally();

  // prom-client's own counter would hash the labels of every series at every scrape.
  const counter = (name: string, help: string, read: () => Sample[]): void => {
    const get = (): object => ({ name, help, type: "counter", aggregator: "sum", values: read() });
    registry.registerMetric({ name, get } as unknown as Metric);
  };
  let zeroed: EnvoyConfig | undefined;
  const perRule = (read: (counts: RuleCounts, domain: string, rule: string) => Sample[]): Sample[] => {
    if (zeroed !== config.current) tally.addZeros((zeroed = config.current), isShadowMode);
    return [...tally.byDomain].flatMap(([domain, byRule]) =>
      [...byRule].flatMap(([rule, counts]) => read(counts, domain, rule)),
    );
  };
  const perVerdict = (total: "decisions" | "cost"): Sample[] =>
    perRule(({ byVerdict }, domain, rule) =>
      Object.entries(byVerdict).map(([verdict, totals]) => ({
        labels: { domain, rule, verdict },
        value: totals[total],
      })),
    );

  counter(
    "weir_envoy_decisions_total",
    "Envoy descriptors, by the rule that they matched and that rule's own verdict.",
    () => perVerdict("decisions"),
  );
  counter("weir_envoy_cost_total", "The amounts that those descriptors asked of a limit.", () =>
    perVerdict("cost"),
  );
  counter("weir_envoy_near_limit_total", "Allowed cost that took a key above 80% of its limit.", () =>
    perRule(({ nearLimitCost: value }, domain, rule) => [{ labels: { domain, rule }, value }]),
  );
  counter(
    "weir_envoy_unknown_domain_total",
    "Envoy requests that passed because no file has their domain.",
    () => [{ labels: {}, value: tally.unknownDomains }],
  );
  return tally;
}
