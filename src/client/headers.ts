import type { Decision, JointDecision } from "./api.js";

/** The largest integer that a structured header may hold. */
const MAX_INTEGER = 999_999_999_999_999;

/** What the headers show of a decision. */
type Shown = Pick<Decision, "allowed" | "retryAfterMs" | "replenishAfterMs" | "windowMs"> &
  Partial<Pick<Decision, "limit" | "remaining">>;

/**
 * The response headers for a decision: `RateLimit` and `RateLimit-Policy` in the IETF draft's form, and
 * `Retry-After` on a refusal. Waits are rounded up, so that a caller who obeys them is not early.
 * Of a joint decision it shows the check with the longest wait, else the one with the least remaining.
 */
export function rateLimitHeaders(outcome: Shown | JointDecision): Record<string, string> {
  const headers: Record<string, string> = {};
  const decision = "decisions" in outcome ? outcome.decisions.toSorted(strictestFirst)[0] : outcome;
  if (decision?.limit !== undefined) {
    const { limit, windowMs, remaining = 0, retryAfterMs, replenishAfterMs } = decision;
    // A limit of zero never replenishes, and `t=0` would invite a retry at once.
    const wait = seconds(replenishAfterMs || retryAfterMs);
    headers["RateLimit-Policy"] = `"default";${quota(limit, windowMs)}`;
    headers.RateLimit = `"default";r=${Math.min(remaining, MAX_INTEGER)};t=${wait}`;
  }
  if (!outcome.allowed) headers["Retry-After"] = String(seconds(outcome.retryAfterMs));
  return headers;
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
