import { Counter, type Registry } from "prom-client";

export type Verdict = "allowed" | "refused" | "shadow_refused";

/** Counts a rule's own verdict on one descriptor. Both names must come from the configuration. */
export type CountVerdict = (domain: string, rule: string, verdict: Verdict) => void;

/** Verdicts are added up in plain numbers and handed over at a scrape: a labelled `inc` costs more than a decision. */
export function ruleCounter(registry: Registry): CountVerdict {
  const unreported = new Map<string, Map<string, Record<Verdict, number>>>();
  new Counter({
    name: "weir_envoy_decisions_total",
    help: "Envoy descriptors, by the rule that they matched and that rule's own verdict.",
    labelNames: ["domain", "rule", "verdict"],
    registers: [registry],
    collect() {
      for (const [domain, byRule] of unreported) {
        for (const [rule, counts] of byRule) {
          for (const [verdict, count] of Object.entries(counts)) {
            if (count > 0) this.inc({ domain, rule, verdict }, count);
          }
        }
      }
      unreported.clear();
    },
  });
  return (domain, rule, verdict) => {
    let byRule = unreported.get(domain);
    if (!byRule) unreported.set(domain, (byRule = new Map<string, Record<Verdict, number>>()));
    let counts = byRule.get(rule);
    if (!counts) byRule.set(rule, (counts = { allowed: 0, refused: 0, shadow_refused: 0 }));
    counts[verdict]++;
  };
}
