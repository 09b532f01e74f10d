import type { RunLog } from "./run-log.js";

export interface Rule {
  readonly limit: number;
  readonly windowMs: number;
}

/** A verdict and the rule behind it. With no rule, `limit` and `remaining` are unset. */
export class Decision {
  allowed = true;
  remaining: number | undefined;
  retryAfterMs: number;
  resetAfterMs: number;
  replenishAfterMs: number;
  limit: number | undefined;
  windowMs: number;
  exceedsLimit = false;
  shadowDenied = false;

  constructor(readonly timestampMs: number) {
    // These are declared with no value so that V8 does not keep each in a box of its own, as a double.
    this.retryAfterMs = this.resetAfterMs = this.replenishAfterMs = this.windowMs = 0;
  }
}

/**
 * The one decision: `cost` fits at `time` if, under every rule, the amount in (time - window, time] plus
 * `cost` is at most the limit. Runs at or before `floor` do not count. Nothing changes, and no run may
 * be later than `time`. The result describes the rule with the longest wait, else the least remaining,
 * else the one whose remaining grows last.
 */
export function judge(
  log: RunLog,
  rules: readonly Rule[],
  time: number,
  cost: number,
  floor = -Infinity,
): Decision {
  const decision = new Decision(time);
  for (let index = 0; index < rules.length; index++) {
    const { limit, windowMs } = rules[index]!;
    const first = log.indexAfter(Math.max(time - windowMs, floor));
    const used = log.sumFrom(first);
    const allowed = used <= limit - cost;
    const exceedsLimit = cost > limit;
    const remaining = Math.max(0, limit - used);
    const retryAfterMs = allowed
      ? 0
      : windowMs - (exceedsLimit ? 0 : time - log.timeOfExcess(first, limit - cost));
    let replenishAfterMs = 0;
    if (remaining < limit) {
      // A log can hold more than its limit, and then all of the excess must leave before anything remains.
      const leaving = used > limit ? log.timeOfExcess(first, limit - 1) : log.timeOfOldest(first);
      replenishAfterMs = windowMs - (time - leaving);
    }
    if (
      index > 0 &&
      !isStricter(exceedsLimit, retryAfterMs, remaining, replenishAfterMs || windowMs, decision)
    ) {
      continue;
    }
    decision.allowed = allowed;
    decision.remaining = remaining;
    decision.retryAfterMs = retryAfterMs;
    decision.resetAfterMs = used === 0 ? 0 : windowMs - (time - log.timeAt(log.count - 1));
    decision.replenishAfterMs = replenishAfterMs;
    decision.limit = limit;
    decision.windowMs = windowMs;
    decision.exceedsLimit = exceedsLimit;
  }
  return decision;
}

/** `replenishAfterMs` is as it will be once a cost is recorded: a whole window, if nothing is used yet. */
function isStricter(
  exceedsLimit: boolean,
  retryAfterMs: number,
  remaining: number,
  replenishAfterMs: number,
  than: Decision,
): boolean {
  if (exceedsLimit !== than.exceedsLimit) return exceedsLimit;
  if (retryAfterMs !== than.retryAfterMs) return retryAfterMs > than.retryAfterMs;
  if (remaining !== than.remaining) return remaining < than.remaining!;
  return replenishAfterMs > (than.replenishAfterMs || than.windowMs);
}
