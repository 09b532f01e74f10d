import type { Item, Joint, PlaceOf } from "../core/all-or-nothing.js";
import { overrideTermsOf } from "../core/kinds/override.js";
import { inlinePlan, lockoutOf, type Entries, type Plan } from "../core/plan.js";
import type { Asked, UsageName } from "../core/request-ids.js";
import { spanOf, type Rule } from "../core/rule.js";
import type { Place } from "../core/shard.js";
import type { Moment } from "../core/timeline.js";
import type { PolicySet } from "../policy/policy-set.js";

/** Callers choose their limits, so the plans that are kept start afresh at this many. */
const MAX_KEPT = 256;

/** Finds the plan for a request. Each method throws if the request names a policy or a tier that is not loaded. */
export class Planner {
  /** Recent plans for a plain limit and for a list of rules, by `idOf` their first rule. */
  private readonly plain = new Map<number, Plan>();
  private readonly listed = new Map<number, Plan>();
  private lastPlain = inlinePlan([{ limit: 0, windowMs: 1 }]);

  constructor(private readonly policies: { readonly current: PolicySet }) {}

  planOf(place: Place, { key, policy, tier, limit, windowMs, rules }: Asked, now: Moment): Plan {
    if (limit !== undefined) return this.plainPlan(limit, windowMs);
    if (policy === "") return this.listedPlan(rules);
    return this.policies.current.get(policy).planFor(key, tier, overrideTermsOf(place, policy, now));
  }

  planToSettle(place: Place, check: Asked, now: Moment): Plan {
    return this.planOf(place, this.withKnownTier(check), now);
  }

  /** A request must be able to end, so if a reload has removed its tier, it gets the policy's own rules. */
  private withKnownTier(check: Asked): Asked {
    const isKnown = check.tier === "" || this.policies.current.get(check.policy).hasTier(check.tier);
    return isKnown ? check : { ...check, tier: "" };
  }

  jointOf(checks: readonly Asked[], placeOf: PlaceOf, now: Moment): Joint {
    const items = checks.map((check, index): Item => ({
      check,
      plan: this.planOf(placeOf(index), check, now),
    }));
    return { items, placeOf };
  }

  /** Under a policy, those of every tier. */
  entriesOf({ policy, windowMs, rules }: UsageName): Entries {
    if (policy !== "") return this.policies.current.get(policy).entries;
    if (rules.length > 0) return withLockouts(inlinePlan(rules));
    return withLockouts(this.plainPlan(0, windowMs));
  }

  private plainPlan(limit: number, windowMs: number): Plan {
    if (isPlain(this.lastPlain, limit, windowMs)) return this.lastPlain;
    const kept = this.plain.get(idOf({ limit, windowMs }));
    return (this.lastPlain =
      kept && isPlain(kept, limit, windowMs) ? kept : keep(this.plain, [{ limit, windowMs }]));
  }

  private listedPlan(rules: readonly Rule[]): Plan {
    const kept = this.listed.get(idOf(rules[0]!));
    return kept && areSame(kept.rules, rules) ? kept : keep(this.listed, rules);
  }
}

/** Rules that differ in their limit or their span rarely have the same id. */
function idOf(rule: Rule): number {
  return Math.imul(rule.limit ?? 0, 0x9e3779b1) ^ spanOf(rule);
}

function keep(plans: Map<number, Plan>, rules: readonly Rule[]): Plan {
  if (plans.size >= MAX_KEPT) plans.clear();
  const plan = inlinePlan(rules);
  plans.set(idOf(rules[0]!), plan);
  return plan;
}

function isPlain({ meters }: Plan, limit: number, windowMs: number): boolean {
  const { shape } = meters[0]!;
  return shape.limit === limit && shape.windowMs === windowMs;
}

function areSame(ones: readonly Rule[], others: readonly Rule[]): boolean {
  if (ones.length !== others.length) return false;
  for (let index = 0; index < ones.length; index++) if (!isSame(ones[index]!, others[index]!)) return false;
  return true;
}

function isSame(one: Rule, other: Rule): boolean {
  return (
    one.limit === other.limit &&
    one.windowMs === other.windowMs &&
    one.burst === other.burst &&
    one.period === other.period &&
    one.timezone === other.timezone &&
    one.leaseMs === other.leaseMs &&
    one.name === other.name &&
    one.perRequest === other.perRequest &&
    one.lockoutMs?.length === other.lockoutMs?.length &&
    (!one.lockoutMs?.length || one.lockoutMs.every((ms, index) => ms === other.lockoutMs![index]))
  );
}

/** A reset clears a rule's lock-out even if the request leaves out its durations. */
function withLockouts({ meters }: Plan): Entries {
  return { meters, lockouts: meters.map(lockoutOf) };
}
