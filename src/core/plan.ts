// A plan is a list of rules, worked out into the entries of a key that they read and charge. Those are its
// meters. Which entry a rule gets decides what carries over when rules change, and stored keys depend on it.
import { BUCKET, CALENDAR, CONCURRENCY, LOCKOUT, SLIDING } from "./label.js";
import type { LogName } from "./retention.js";
import { defaultNameOf, kindOf, nameOf, spanOf, type Rule, type RuleKind } from "./rule.js";

const KINDS = { sliding: SLIDING, concurrency: CONCURRENCY, bucket: BUCKET, calendar: CALENDAR };

/** Starts each qualifier that Weir makes up. A rule's name has no control character. */
export const UNNAMED = "\0";
const PER_REQUEST = "r";

/** Names one entry of a key. For an inline rule, `windowMs` is its `spanOf`. */
export interface EntryName extends LogName {
  readonly kind: number;
  /** Tells apart entries that have the same label. The first of a kind has none. */
  readonly qualifier: string;
}

/** A rule with every field filled in. */
export interface PlannedRule {
  readonly source: Rule;
  /** Its place among the plan's rules. */
  readonly index: number;
  /** As it was given, and as it is shown if none was. */
  readonly name: string;
  readonly shownName: string;
  readonly kind: RuleKind;
  readonly limit: number;
  /** Its window or its lease. */
  readonly windowMs: number;
  readonly burst: number;
  readonly period: number;
  readonly timezone: string;
  readonly lockout: EntryName | undefined;
}

export interface Meter extends EntryName {
  /** Each request spends 1 on it. */
  readonly perRequest: boolean;
  /** Says how to charge it: a bucket's rate, a calendar's period, or a lease. */
  readonly shape: PlannedRule;
  /** Empty if it is charged only for the sake of other tiers. */
  readonly rules: PlannedRule[];
}

/** Some entries of a key. */
export interface Entries {
  readonly meters: readonly Meter[];
  readonly lockouts: readonly EntryName[];
}

/** The rules that a check must pass. With none it is unlimited, and nothing is recorded. */
export interface Plan extends Entries {
  readonly policy: string;
  /** Empty for a policy's own rules, and for inline ones. */
  readonly tier: string;
  readonly rules: readonly Rule[];
  readonly shadow: boolean;
  /** Kept with a policy's usage, so that Inspect can find the tier again. */
  readonly basis: number;
  /** Of its concurrency rule, or zero. */
  readonly leaseMs: number;
  readonly hasPerRequest: boolean;
}

export function inlinePlan(rules: readonly Rule[]): Plan {
  const meters = rules.map((rule, index) => {
    const { name = "", perRequest } = rule;
    const kind = KINDS[kindOf(rule)];
    const isNamed = name !== "" && name !== defaultNameOf(rule);
    const qualifier = isNamed ? name : perRequest && kind !== CONCURRENCY ? UNNAMED + PER_REQUEST : "";
    const entry = entryName(kind, "", spanOf(rule), qualifier);
    return meterOf(entry, planned(rule, index, lockoutOf(entry)), true);
  });
  return planOf({ policy: "", tier: "", shadow: false, basis: 0 }, rules, meters);
}

export function lockoutOf({ kind, windowMs, qualifier }: EntryName): EntryName {
  return entryName(LOCKOUT + kind, "", windowMs, qualifier);
}

/** The rule whose usage an inline entry holds, as far as its name tells. */
export function inlineRuleOf({ kind: entryKind, windowMs, qualifier }: EntryName): Rule {
  const kind = entryKind % LOCKOUT;
  return {
    ...(kind === CALENDAR ? { period: windowMs } : kind === CONCURRENCY ? { leaseMs: 1 } : { windowMs }),
    ...(kind === BUCKET && { burst: 1 }),
    ...(qualifier.startsWith(UNNAMED) ? { perRequest: true } : { name: qualifier }),
  };
}

/** A plan that reads one meter of a policy, without its rules. `known` is what else is known of the rule. */
export function meterPlan(entry: EntryName, known: Rule): Plan {
  const period = entry.kind === CALENDAR ? Number(/\d/.exec(entry.qualifier)) : 0;
  const rule = { ...known, period };
  const meter = meterOf(entry, planned(rule, 0, entry), true);
  return planOf({ policy: entry.policy, tier: "", shadow: false, basis: 0 }, [rule], [meter]);
}

type Tier = Pick<Plan, "policy" | "tier" | "shadow" | "basis">;

/** `others` are the meters of the policy's other tiers. Their calendars are charged too, for a key that moves there. */
export function tierPlan(tier: Tier, rules: readonly Rule[], others: readonly Meter[] = []): Plan {
  const meters: Meter[] = [];
  let unnamedLockouts = 0;
  rules.forEach((rule, index) => {
    const entry = entryName(KINDS[kindOf(rule)], tier.policy, 0, slotOf(rule, rules));
    const lockout = !rule.lockoutMs?.length ? "" : rule.name || `${UNNAMED}${unnamedLockouts++}`;
    const own = planned(rule, index, entryName(LOCKOUT, tier.policy, 0, lockout));
    const shared = meters.find((meter) => isSameEntry(meter, entry));
    if (shared) shared.rules.push(own);
    else meters.push(meterOf(entry, own, true));
  });
  for (const other of rules.length === 0 ? [] : others) {
    const isMissing = other.kind === CALENDAR && !meters.some((meter) => isSameEntry(meter, other));
    if (isMissing) meters.push(meterOf(other, other.shape, false));
  }
  return planOf(tier, rules, meters);
}

/** Each entry that any of the plans has, once. */
export function entriesOf(plans: readonly Entries[]): Entries {
  const distinct = <Entry extends EntryName>(entries: Entry[]): Entry[] => [
    ...new Map(entries.toReversed().map((entry) => [`${entry.kind} ${entry.qualifier}`, entry])).values(),
  ];
  return {
    meters: distinct(plans.flatMap(({ meters }) => meters)),
    lockouts: distinct(plans.flatMap(({ lockouts }) => lockouts)),
  };
}

export function isSameEntry(one: EntryName, other: EntryName): boolean {
  return (
    one.kind === other.kind &&
    one.windowMs === other.windowMs &&
    one.policy === other.policy &&
    one.qualifier === other.qualifier
  );
}

/** Which of a policy's entries of its kind a rule reads. Neither its name nor its limit plays a part. */
function slotOf(rule: Rule, rules: readonly Rule[]): string {
  const kind = kindOf(rule);
  if (kind === "concurrency") return "";
  const alike = rules.filter(
    (other) =>
      kindOf(other) === kind && !other.perRequest === !rule.perRequest && other.period === rule.period,
  );
  let rank = 0;
  if (kind === "bucket") rank = alike.sort((a, b) => b.windowMs! - a.windowMs!).indexOf(rule);
  if (kind === "calendar") rank = [...new Set(alike.map(({ timezone }) => timezone))].indexOf(rule.timezone);
  const slot = `${rule.perRequest ? PER_REQUEST : ""}${rule.period || ""}${rank === 0 ? "" : `.${rank}`}`;
  return slot === "" ? "" : UNNAMED + slot;
}

// Each of these makes all objects of its type, so that they have one shape and V8 reads them quickly.

function entryName(kind: number, policy: string, windowMs: number, qualifier: string): EntryName {
  return { kind, policy, windowMs, qualifier };
}

function planned(source: Rule, index: number, lockout: EntryName): PlannedRule {
  const { name = "", limit = 0, burst = 0, period = 0, timezone = "" } = source;
  const windowMs = source.windowMs || source.leaseMs || 0;
  const own = source.lockoutMs?.length ? lockout : undefined;
  return {
    source,
    index,
    name,
    shownName: nameOf(source),
    kind: kindOf(source),
    limit,
    windowMs,
    burst,
    period,
    timezone,
    lockout: own,
  };
}

function meterOf(
  { kind, policy, windowMs, qualifier }: EntryName,
  shape: PlannedRule,
  isJudged: boolean,
): Meter {
  const perRequest = kind === CONCURRENCY || shape.source.perRequest === true;
  return { kind, policy, windowMs, qualifier, perRequest, shape, rules: isJudged ? [shape] : [] };
}

function planOf({ policy, tier, shadow, basis }: Tier, rules: readonly Rule[], meters: Meter[]): Plan {
  const lockouts: EntryName[] = [];
  for (const meter of meters) for (const { lockout } of meter.rules) if (lockout) lockouts.push(lockout);
  const leaseMs = rules.find((rule) => rule.leaseMs)?.leaseMs ?? 0;
  const hasPerRequest = meters.some(({ perRequest }) => perRequest);
  return { policy, tier, shadow, basis, rules, meters, lockouts, leaseMs, hasPerRequest };
}
