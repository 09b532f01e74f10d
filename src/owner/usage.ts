import type { CounterUsage, InspectResponse, LogUsage } from "../../generated/weir/v1/admin.js";
import { MAX_LISTED } from "../core/bounds.js";
import { hitsIn, seriesIn } from "../core/counter.js";
import { judge } from "../core/judge.js";
import type { Key } from "../core/key-bytes.js";
import { inlinePlan } from "../core/limiter.js";
import { COUNTER_LABEL, isInline } from "../core/retention.js";
import type { Place } from "../core/shard.js";
import type { StoredLog } from "../core/stored-log.js";
import type { Moment } from "../core/timeline.js";
import type { PolicySet } from "../policy/policy-set.js";

/** Everything held for one key, found without a scan. */
export function inspect({ shard, key: bytes }: Place, policies: PolicySet, now: Moment): InspectResponse {
  const key = bytes.decode();
  const counter = shard.log.open(bytes, shard.retentions.counter, now);
  const response = {
    counter: counter.isLive ? counterUsage(counter, key, false, presentOf(counter)) : undefined,
  };
  const retentions = shard.retentionsOf(bytes, MAX_LISTED + 1).filter(({ label }) => label !== COUNTER_LABEL);
  const logs = retentions.flatMap((retention) => {
    const log = shard.log.open(bytes, retention, now);
    return log.isLive ? logUsage(log, key, policies, presentOf(log)) : [];
  });
  logs.sort((a, b) => b.retryAfterMs - a.retryAfterMs || a.windowMs - b.windowMs);
  return { ...response, logs: logs.slice(0, MAX_LISTED), truncated: retentions.length > MAX_LISTED };
}

/** The server's clock, unless callers keep the log's time. */
function presentOf(log: StoredLog): number {
  return log.isOnServerClock ? log.readAtServerClock() : log.newest;
}

export function counterUsage(
  log: StoredLog,
  { namespace, key }: Key,
  perSecond: boolean,
  second: number,
): CounterUsage {
  const series = perSecond ? seriesIn(log, second) : [];
  return { key, namespace, hits: hitsIn(log, second), timestampSeconds: second, series };
}

/** A log as a request of cost 1 would find it, under the limit or tier of its last write. */
export function logUsage(
  log: StoredLog,
  { namespace, key }: Key,
  policies: PolicySet,
  time: number,
): LogUsage {
  const { label, policy, wantedMs: longestWindowMs } = log.retention;
  const tierPlan = policies.byName.get(policy)?.planByBasis(key, log.basis);
  const plan = isInline(label) ? inlinePlan(log.basis, longestWindowMs) : tierPlan;
  const decision = judge(log, plan?.rules ?? [], time, 1, log.floor);
  const windowMs = decision.windowMs || longestWindowMs;
  return {
    key,
    namespace,
    policy,
    tier: tierPlan?.tier ?? "",
    limit: decision.limit,
    windowMs,
    used: usedIn(log, windowMs, time),
    remaining: decision.remaining,
    throttled: !decision.allowed,
    retryAfterMs: decision.retryAfterMs,
    resetAfterMs: decision.resetAfterMs,
    timestampMs: time,
    shadow: plan?.shadow ?? false,
  };
}

export function usedIn(log: StoredLog, windowMs: number, time: number): number {
  return log.sumAfter(Math.max(time - windowMs, log.floor));
}
