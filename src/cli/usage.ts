// How `allow`, `inspect`, `reset` and `top` read and show the usage of a rule.
import type { LogUsage } from "../../generated/weir/v1/admin.js";
import { RuleUsage } from "../../generated/weir/v1/rate_limiter.js";
import { formatDuration } from "../core/rule.js";
import { formatCount, formatName, formatWait } from "./format.js";
import type { Column } from "./table.js";

/** What a decision and a `LogUsage` both say: one rule in brief, and every rule in full. */
interface Summary {
  readonly rule?: string | undefined;
  readonly rules?: readonly RuleUsage[] | undefined;
  readonly limit?: number | undefined;
  readonly windowMs: number;
  readonly remaining?: number | undefined;
}

/** The rule that the summary is about. If that is not listed, the summary stands in for it. */
export function decidingRule(summary: Summary): RuleUsage {
  const { rule, rules = [], limit, windowMs, remaining } = summary;
  const alike = rules.filter((each) =>
    rule ? each.name === rule : each.limit === limit && each.windowMs === windowMs,
  );
  return (
    alike.find((each) => each.remaining === remaining) ??
    alike[0] ??
    RuleUsage.create({ ...summary, name: rule })
  );
}

/** The rule by which `TopKeys` ranked a key. */
export function busiestRule(log: LogUsage): RuleUsage {
  return log.rules.reduce(
    (busiest, rule) => (rule.used! > busiest.used! ? rule : busiest),
    decidingRule(log),
  );
}

/** Such as `3 per 10s`, `20,000 per month` or `4 at once`. */
export function describeLimit(rule: RuleUsage): string {
  const limit = formatCount(rule.limit);
  return rule.kind === "concurrency" ? `${limit} at once` : `${limit} per ${describeWindow(rule)}`;
}

function describeWindow(rule: RuleUsage): string {
  const window = rule.period || formatDuration(rule.windowMs);
  if (rule.kind === "concurrency") return rule.windowMs === 0 ? "lease" : `${window} lease`;
  return rule.burst === undefined ? window : `${window}, burst ${formatCount(rule.burst)}`;
}

/** One rule, with the policy that it belongs to if it has one. */
export interface UsageRow {
  readonly usage: RuleUsage;
  readonly policy?: string;
  readonly tier?: string;
  readonly shadow?: boolean;
}

/** A row for each of the rules that a key has usage under. */
export function rowsOf(log: LogUsage): UsageRow[] {
  return (log.rules.length > 0 ? log.rules : [decidingRule(log)]).map((usage) => {
    // Of an inline lease, the server knows only how much is left.
    const isUnknown = usage.kind === "concurrency" && log.policy === "";
    return { ...log, usage: isUnknown ? { ...usage, windowMs: 0 } : usage };
  });
}

export const COLUMNS = {
  policy: {
    title: "POLICY",
    cell: ({ policy, tier }) => (policy ? formatName(policy) : "-") + (tier ? ` (${formatName(tier)})` : ""),
  },
  rule: { title: "RULE", cell: ({ usage }) => (usage.name ? formatName(usage.name) : "-") },
  used: { title: "USED", cell: ({ usage }) => formatCount(usage.used), isNumeric: true },
  limit: { title: "LIMIT", cell: ({ usage }) => formatCount(usage.limit), isNumeric: true },
  left: { title: "LEFT", cell: ({ usage }) => formatCount(usage.remaining), isNumeric: true },
  window: { title: "WINDOW", cell: ({ usage }) => describeWindow(usage) },
  clear: {
    title: "CLEAR IN",
    cell: ({ usage }) => (usage.resetAfterMs ? formatWait(usage.resetAfterMs) : "-"),
  },
  state: { title: "STATE", cell: stateOf },
} satisfies Record<string, Column<UsageRow>>;

/** For `inspect` and `top`. */
export const LOG_COLUMNS: readonly Column<UsageRow>[] = [
  COLUMNS.policy,
  COLUMNS.rule,
  COLUMNS.used,
  COLUMNS.limit,
  COLUMNS.window,
  COLUMNS.state,
];

function stateOf({ usage: { lockedOut, limit, retryAfterMs }, shadow }: UsageRow): string {
  if (retryAfterMs === 0 && !lockedOut) return "ok";
  if (shadow) return "over (shadow)";
  if (limit === 0) return "blocked";
  return `${lockedOut ? "locked out" : "throttled"} for ${formatWait(retryAfterMs)}`;
}
