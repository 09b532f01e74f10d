// What a rule is, and what makes one valid. Requests and policy files share all of this.
import { quote } from "./errors.js";
import { PERIODS } from "./period.js";
import { isTimeZone } from "./time-zone.js";

/** One limit. A field that is zero or empty is unset. */
export interface Rule {
  readonly limit?: number | undefined;
  readonly windowMs?: number | undefined;
  readonly burst?: number | undefined;
  /** An index into `PERIODS`. */
  readonly period?: number | undefined;
  readonly timezone?: string | undefined;
  readonly leaseMs?: number | undefined;
  readonly name?: string | undefined;
  readonly perRequest?: boolean | undefined;
  readonly lockoutMs?: readonly number[] | undefined;
}

export type RuleKind = "sliding" | "bucket" | "calendar" | "concurrency";

/** What the fields that differ between a request and a file are called. */
export interface Wording {
  readonly window: string;
  readonly lease: string;
}

export function kindOf({ period, leaseMs, burst }: Rule): RuleKind {
  if (period) return "calendar";
  if (leaseMs) return "concurrency";
  return burst === undefined ? "sliding" : "bucket";
}

/** The part of an inline rule's identity that is a number: its window, or its period's, or 1 for a lease. */
export function spanOf({ period, windowMs }: Rule): number {
  return period || windowMs || 1;
}

export function nameOf(rule: Rule): string {
  return rule.name || defaultNameOf(rule);
}

export function defaultNameOf({ period, leaseMs, windowMs = 0 }: Rule): string {
  if (period) return PERIODS[period]!;
  return leaseMs ? "lease" : formatDuration(windowMs);
}

/** Why these fields do not make a rule, if they do not. Each is already within its own range. */
export function faultOfRule(rule: Rule, { window, lease }: Wording): string | undefined {
  const { windowMs, period, leaseMs, timezone, name } = rule;
  if (windowMs ? period || leaseMs : period && leaseMs) {
    const both = `${windowMs ? window : "period"} and ${leaseMs ? lease : "period"}`;
    return `${both} are both set, and belong to different kinds of rule: give one of them`;
  }
  if (!windowMs && !period && !leaseMs) return `${window} is missing: give ${window}, period or ${lease}`;
  if (rule.burst !== undefined && !windowMs) {
    return `burst and ${period ? "period" : lease} are both set: a bucket has burst and ${window}`;
  }
  if (timezone && !period) return "timezone is set without a period";
  if (timezone && !isTimeZone(timezone)) {
    return `timezone ${quote(timezone)} is not a known IANA zone, such as Europe/Berlin`;
  }
  return name && /\p{Cc}/u.test(name) ? `name ${quote(name)} has a control character` : undefined;
}

/** The first rule that cannot stand beside an earlier one, and why. */
export function clashIn(rules: readonly Rule[]): { index: number; cause: string } | undefined {
  for (let index = 1; index < rules.length; index++) {
    const { name, leaseMs } = rules[index]!;
    for (const earlier of rules.slice(0, index)) {
      if (name && name === earlier.name) return { index, cause: `two rules are named ${quote(name)}` };
      if (leaseMs && earlier.leaseMs) return { index, cause: "there may be only one concurrency rule" };
    }
  }
  return undefined;
}

const UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["m", 60_000],
] as const;

/** Exact, in the form that flags take: `250ms`, `9.5s`, `1h30m`. */
export function formatDuration(ms: number): string {
  if (ms < 1000) return `${ms}ms`;
  let rest = ms;
  const parts = UNITS.map(([unit, size]) => {
    const amount = Math.floor(rest / size);
    rest %= size;
    return amount > 0 ? `${amount}${unit}` : "";
  });
  return parts.join("") + (rest > 0 ? `${rest / 1000}s` : "");
}
