import type { RunLog } from "./run-log.js";

export interface Rule {
  readonly limit: number;
  readonly windowMs: number;
}

/** A verdict and the rule behind it. With no rule, `limit` and `remaining` are unset. */
export interface Decision {
  allowed: boolean;
  remaining: number | undefined;
  retryAfterMs: number;
  resetAfterMs: number;
  limit: number | undefined;
  windowMs: number;
  timestampMs: number;
  exceedsLimit: boolean;
  shadowDenied: boolean;
}

/**
 * The one decision: `cost` fits at `time` if, under every rule, the amount in (time - window, time] plus
 * `cost` is at most the limit. Runs at or before `floor` do not count. Nothing changes, and no run may
 * be later than `time`. The result describes the rule with the longest wait, else the least remaining.
 */
export function judge(log: RunLog, rules: readonly Rule[], time: number, cost: number, floor = -1): Decision {
  let deciding: Decision | undefined;
  for (let index = 0; index < rules.length; index++) {
    const { limit, windowMs } = rules[index]!;
    const first = log.indexAfter(Math.max(time - windowMs, floor));
    const used = log.sumFrom(first);
    const allowed = used <= limit - cost;
    const exceedsLimit = cost > limit;
    const decision: Decision = {
      allowed,
      remaining: Math.max(0, limit - used),
      retryAfterMs: allowed
        ? 0
        : windowMs - (exceedsLimit ? 0 : time - log.timeOfExcess(first, limit - cost)),
      resetAfterMs: used === 0 ? 0 : windowMs - (time - log.timeAt(log.count - 1)),
      limit,
      windowMs,
      timestampMs: time,
      exceedsLimit,
      shadowDenied: false,
    };
    if (!deciding || isStricter(decision, deciding)) deciding = decision;
  }
  return deciding ?? unlimited(time);
}

function isStricter(a: Decision, b: Decision): boolean {
  if (a.exceedsLimit !== b.exceedsLimit) return a.exceedsLimit;
  if (a.retryAfterMs !== b.retryAfterMs) return a.retryAfterMs > b.retryAfterMs;
  return a.remaining! < b.remaining!;
}

function unlimited(time: number): Decision {
  return {
    allowed: true,
    remaining: undefined,
    retryAfterMs: 0,
    resetAfterMs: 0,
    limit: undefined,
    windowMs: 0,
    timestampMs: time,
    exceedsLimit: false,
    shadowDenied: false,
  };
}
