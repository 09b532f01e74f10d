import { judge, type Decision } from "./judge.js";
import type { Key } from "./key-bytes.js";
import {
  applyShadow,
  charge,
  openLog,
  record,
  timeOf,
  wouldWrite,
  type Check,
  type Plan,
} from "./limiter.js";
import type { Place } from "./shard.js";
import type { Timeline } from "./timeline.js";

export interface Item {
  readonly check: Check;
  readonly plan: Plan;
}

/** What the batch has asked of one log so far. */
interface Draft extends Timeline {
  newest: number;
  isOnServerClock: boolean;
  cost: number;
  runs: number;
  firstTime: number;
  readonly item: Item;
}

/** Records every item or none. It throws, having changed nothing, if any item cannot be decided. */
export function decideTogether(
  items: readonly Item[],
  locate: (key: Key) => Place,
  nowMs: number,
): Decision[] {
  const drafts = new Map<string, Draft>();
  const steps: { item: Item; decision: Decision; isCharged: boolean; chargedSoFar: number }[] = [];

  const decisions = items.map((item) => {
    const { check, plan } = item;
    const log = openLog(locate(check), plan, nowMs);
    const name = `${log.retention.label} ${check.namespace.length} ${check.namespace}${check.key}`;
    let draft = drafts.get(name);
    if (!draft) {
      const { newest, isOnServerClock } = log;
      drafts.set(name, (draft = { newest, isOnServerClock, cost: 0, runs: 0, firstTime: Infinity, item }));
    }
    const writes = wouldWrite(check, plan);
    const time = timeOf(draft, check, nowMs, writes);
    const costSoFar = draft.cost + (check.cost ?? 1);
    const decision = applyShadow(judge(log, plan.rules, time, costSoFar, log.floor), check, plan);
    const isCharged = writes && !decision.shadowDenied;
    if (isCharged) {
      if (draft.runs === 0 || time > draft.newest) draft.runs++;
      draft.firstTime = Math.min(draft.firstTime, time);
      draft.newest = time;
      draft.isOnServerClock = check.timestampMs === undefined;
      draft.cost = costSoFar;
    }
    steps.push({ item, decision, isCharged, chargedSoFar: draft.cost });
    return decision;
  });

  if (decisions.some((decision) => !decision.allowed)) {
    for (const decision of decisions) decision.allowed = false;
    return decisions;
  }
  // Whatever can fail does so here, before the first write.
  for (const { item, runs, cost, firstTime } of drafts.values()) {
    if (runs > 0) openLog(locate(item.check), item.plan, nowMs).reserve(runs, cost, firstTime);
  }
  for (const { item, decision, isCharged, chargedSoFar } of steps) {
    if (chargedSoFar > 0) charge(decision, chargedSoFar);
    if (!isCharged) continue;
    const place = locate(item.check);
    openLog(place, item.plan, nowMs);
    record(place.shard, item.check, item.plan, decision.timestampMs, nowMs);
  }
  return decisions;
}
