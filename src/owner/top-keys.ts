import { setImmediate as nextTurn } from "node:timers/promises";
import type { TopKeysRequest, TopKeysResponse } from "../../generated/weir/v1/admin.js";
import { deadlinePassed, isLate, type Context } from "../api/context.js";
import { leadersFor } from "../api/leaders.js";
import { hitsIn } from "../core/counter.js";
import { COUNTER_LABEL } from "../core/retention.js";
import type { Clock } from "../journal/clock.js";
import type { Ledger } from "../journal/ledger.js";
import type { PolicySet } from "../policy/policy-set.js";
import { counterUsage, logUsage, usedIn } from "./usage.js";

/** Scans a ledger in slices. Only a log that could make the list has its key decoded. */
export async function topKeys(
  ledger: Ledger,
  request: TopKeysRequest,
  policies: PolicySet,
  clock: Clock,
  context: Context,
): Promise<TopKeysResponse> {
  const [counters, logs] = leadersFor(request);
  const nowMs = clock.now();
  const pause = async (): Promise<void> => {
    await nextTurn();
    if (isLate(context)) throw deadlinePassed();
  };
  await ledger.walk((log) => {
    const isCounter = log.retention.label === COUNTER_LABEL;
    const most = isCounter ? hitsIn(log, log.presentAt(nowMs)) : usedIn(log, log.retention.windowMs, nowMs);
    if (most <= (isCounter ? counters : logs).threshold) return;
    const key = log.key.decode();
    if (request.namespace !== undefined && key.namespace !== request.namespace) return;
    if (isCounter) counters.offer(counterUsage(log, key, request.perSecond, nowMs));
    else logs.offer(logUsage(log, key, policies, nowMs));
  }, pause);
  return { counters: counters.best(), logs: logs.best() };
}
