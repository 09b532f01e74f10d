import type { RuleUsage } from "../../generated/weir/v1/rate_limiter.js";
import type { Decision, JointDecision } from "./api.js";

/** The largest integer that a structured header may hold. */
const MAX_INTEGER = 999_999_999_999_999;

/** What the headers show of a decision. */
type Shown = Pick<Decision, "allowed" | "retryAfterMs" | "replenishAfterMs" | "windowMs"> &
  Partial<Pick<Decision, "limit" | "remaining" | "rule" | "rules">>;

/** What they show of one rule. */
type Item = Pick<
  RuleUsage,
  "name" | "limit" | "remaining" | "windowMs" | "retryAfterMs" | "replenishAfterMs"
> & {
  readonly kind?: string;
};

/**
 * The response headers for a decision: `RateLimit` and `RateLimit-Policy` in the IETF draft's form, and
 * `Retry-After` on a refusal. Waits are rounded up, so that a caller who obeys them is not early.
 *
 * A decision with `detail` lists every rule, and any other shows its deciding rule. A joint decision with no
 * detail shows the check with the longest wait, else the one with the least remaining.
 */
export function rateLimitHeaders(outcome: Shown | JointDecision): Record<string, string> {
  const headers: Record<string, string> = {};
  const decisions = "decisions" in outcome ? shownOf(outcome) : [outcome];
  const items = decisions.flatMap(itemsOf).filter(({ limit }) => limit !== undefined);
  if (items.length > 0) {
    const names = distinct(items.map(({ name }) => name)).map(headerString);
    const field = (parameters: (item: Item) => string): string =>
      items.map((item, index) => `${names[index]!};${parameters(item)}`).join(", ");
    headers["RateLimit-Policy"] = field(policyOf);
    headers.RateLimit = field(stateOf);
  }
  if (!outcome.allowed) headers["Retry-After"] = String(seconds(outcome.retryAfterMs));
  return headers;
}

function shownOf({ decisions }: JointDecision): readonly Decision[] {
  return decisions.some(hasDetail) ? decisions : decisions.toSorted(strictestFirst).slice(0, 1);
}

function hasDetail({ rules = [] }: Shown): boolean {
  return rules.length > 0;
}

function itemsOf(decision: Shown): readonly Item[] {
  return hasDetail(decision) ? decision.rules! : [{ ...decision, name: decision.rule || "default" }];
}

/** The two headers are matched by name, and unnamed rules, or those of different checks, can have the same. */
function distinct(names: readonly string[]): string[] {
  const taken = new Set<string>();
  for (const name of names) {
    let free = name;
    for (let copy = 2; taken.has(free); copy++) free = `${name}-${copy}`;
    taken.add(free);
  }
  return [...taken];
}

/**
 * A structured field's string holds only printable ASCII, so the rest is percent-encoded. So are quotes and
 * backslashes, whose escapes a careless parser would misread.
 */
function headerString(text: string): string {
  return `"${text.toWellFormed().replace(/[^ -~]|["\\%]/gu, encodeURIComponent)}"`;
}

function policyOf({ kind, limit = 0, windowMs }: Item): string {
  if (kind !== "concurrency") return quota(limit, windowMs);
  return `q=${Math.min(limit, MAX_INTEGER)};qu="concurrent-requests"`;
}

function stateOf({ remaining = 0, replenishAfterMs, retryAfterMs }: Item): string {
  // A limit of zero never replenishes, and `t=0` would invite a retry at once.
  return `r=${Math.min(remaining, MAX_INTEGER)};t=${seconds(replenishAfterMs || retryAfterMs)}`;
}

/**
 * The draft's window is whole seconds, and rounding it would change the rate. So this states the fewest
 * windows that make whole seconds: 5 per 100 ms is 50 per second, and 1 per 1.5 s is 2 per 3 s.
 */
function quota(limit: number, windowMs: number): string {
  const windows = 1000 / greatestCommonDivisor(windowMs, 1000);
  return `q=${Math.min(limit * windows, MAX_INTEGER)};w=${(windowMs * windows) / 1000}`;
}

function greatestCommonDivisor(a: number, b: number): number {
  return b > 0 ? greatestCommonDivisor(b, a % b) : a;
}

function strictestFirst(a: Decision, b: Decision): number {
  return (
    b.retryAfterMs - a.retryAfterMs ||
    (a.remaining ?? Number.MAX_SAFE_INTEGER) - (b.remaining ?? Number.MAX_SAFE_INTEGER) ||
    b.replenishAfterMs - a.replenishAfterMs
  );
}

function seconds(ms: number): number {
  return Math.ceil(ms / 1000);
}
