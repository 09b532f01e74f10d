import { OWN_LIMIT_PATH, type Claim } from "./claims.js";
import { rulesIn, type EnvoyConfig } from "./rule-tree.js";
import type { Verdict } from "./statuses.js";

/** Usage above this share of a limit is near it, as in envoyproxy/ratelimit by default. */
const NEAR_LIMIT_RATIO = 0.8;
/** Each rule has five series, and a scrape keeps callers waiting while it writes them out. */
const MAX_ZEROED_RULES = 1000;

export interface RuleCounts {
  /** Only the verdicts that the rule can give, or has given. */
  readonly byVerdict: Partial<Record<Verdict, { decisions: number; cost: number }>>;
  nearLimitCost: number;
}

/** What a front's Envoy rules have decided, in plain numbers: a labelled counter costs more than a decision. */
export class EnvoyTally {
  unknownDomains = 0;
  /** By domain and then by the rule's path. Both come from the configuration, never from a caller. */
  readonly byDomain = new Map<string, Map<string, RuleCounts>>();

  /** `remaining` is what the rule has left after the decision. */
  count(domain: string, { rule, amount, isRefund }: Claim, verdict: Verdict, remaining: number): void {
    const cost = isRefund ? 0 : amount;
    const counts = this.add(domain, rule.path, verdict, 1, cost);
    if (verdict !== "allowed") return;
    const limit = rule.limit!.requestsPerUnit;
    const excess = limit - remaining - Math.floor(limit * NEAR_LIMIT_RATIO);
    if (excess > 0) counts.nearLimitCost += Math.min(cost, excess);
  }

  countUnlimited(domain: string, path: string): void {
    this.add(domain, path, "allowed", 1, 0);
  }

  /** Makes rules show before their first request: Prometheus sees no increase in a series' first sample. */
  addZeros({ domains }: EnvoyConfig, isShadowMode: boolean): void {
    let room = MAX_ZEROED_RULES;
    for (const { name, level } of domains.values()) {
      const addRule = (path: string, hasLimit: boolean, isShadow: boolean): void => {
        this.add(name, path, "allowed", 0, 0);
        if (hasLimit) this.add(name, path, isShadowMode || isShadow ? "shadow_refused" : "refused", 0, 0);
      };
      addRule(OWN_LIMIT_PATH, true, false);
      for (const { path, limit, isShadow } of rulesIn(level)) {
        if (room-- === 0) return;
        addRule(path, limit !== undefined, isShadow);
      }
    }
  }

  private add(domain: string, path: string, verdict: Verdict, decisions: number, cost: number): RuleCounts {
    let byRule = this.byDomain.get(domain);
    if (!byRule) this.byDomain.set(domain, (byRule = new Map<string, RuleCounts>()));
    let counts = byRule.get(path);
    if (!counts) byRule.set(path, (counts = { byVerdict: {}, nearLimitCost: 0 }));
    const totals = (counts.byVerdict[verdict] ??= { decisions: 0, cost: 0 });
    totals.decisions += decisions;
    totals.cost += cost;
    return counts;
  }
}
