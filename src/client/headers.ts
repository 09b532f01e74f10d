import type { Decision, JointDecision } from "./api.js";

/**
 * The response headers for a decision: `RateLimit` and `RateLimit-Policy` in the IETF draft's form, and
 * `Retry-After` on a refusal. Times are rounded up, so that a caller who obeys them is not early.
 * Of a joint decision it shows the check with the longest wait, else the one with the least remaining.
 */
export function rateLimitHeaders(outcome: Decision | JointDecision): Record<string, string> {
  const headers: Record<string, string> = {};
  const decision = "decisions" in outcome ? outcome.decisions.toSorted(strictestFirst)[0] : outcome;
  if (decision?.limit !== undefined) {
    const { limit, windowMs, remaining = 0, retryAfterMs, resetAfterMs } = decision;
    headers["RateLimit-Policy"] = `"default";q=${limit};w=${seconds(windowMs)}`;
    headers.RateLimit = `"default";r=${remaining};t=${seconds(retryAfterMs || resetAfterMs)}`;
  }
  if (!outcome.allowed) headers["Retry-After"] = String(seconds(outcome.retryAfterMs));
  return headers;
}

function strictestFirst(a: Decision, b: Decision): number {
  const most = Number.MAX_SAFE_INTEGER;
  return b.retryAfterMs - a.retryAfterMs || (a.remaining ?? most) - (b.remaining ?? most);
}

function seconds(ms: number): number {
  return Math.ceil(ms / 1000);
}
