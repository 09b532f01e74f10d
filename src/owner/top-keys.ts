import { setImmediate as nextTurn } from "node:timers/promises";
import type { TopKeysRequest, TopKeysResponse } from "../../generated/weir/v1/admin.js";
import { deadlinePassed, isLate, type Context } from "../api/context.js";
import { leadersFor } from "../api/leaders.js";
import { hitsIn } from "../core/counter.js";
import type { Ledger } from "../journal/ledger.js";
import type { PolicySet } from "../policy/policy-set.js";
import { counterUsage, logUsage, usedIn } from "./usage.js";

/** Scans a ledger in slices, at the server's clock. Only a log that could make the list has its key decoded. */
export async function topKeys(
  ledger: Ledger,
  request: TopKeysRequest,
  policies: PolicySet,
  context: Context,
): Promise<TopKeysResponse> {
  const [counters, logs] = leadersFor(request);
  const pause = async (): Promise<void> => {
    await nextTurn();
    if (isLate(context)) throw deadlinePassed();
  };
  await ledger.walk((log) => {
    const { isCounter } = log;
    const now = log.readAtServerClock();
    const most = isCounter ? hitsIn(log, now) : usedIn(log, log.retention.wantedMs, now);
    if (most <= (isCounter ? counters : logs).threshold) return;
    const key = log.key.decode();
    if (request.namespace !== undefined && key.namespace !== request.namespace) return;
    if (isCounter) counters.offer(counterUsage(log, key, request.perSecond, now));
    else logs.offer(logUsage(log, key, policies, now));
  }, pause);
  return { counters: counters.best(), logs: logs.best() };
}
