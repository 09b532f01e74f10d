import { judge, type Decision } from "./judge.js";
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
import type { StoredLog } from "./stored-log.js";
import type { Moment, Timeline } from "./timeline.js";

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
  /** The first item on the log, and the log's label. */
  readonly index: number;
  readonly label: number;
  /** Another log's, with the same hash. */
  readonly next: Draft | undefined;
}

/** Records every item or none. It throws, having changed nothing, if any item cannot be decided. */
export function decideTogether(
  items: readonly Item[],
  placeOf: (index: number) => Place,
  now: Moment,
): Decision[] {
  const drafts: Draft[] = [];
  const byHash = new Map<number, Draft>();
  const steps: { isCharged: boolean; chargedSoFar: number }[] = [];
  const capped: number[] = [];

  const draftOf = (index: number, log: StoredLog): Draft => {
    const { namespace, key } = items[index]!.check;
    const {
      newest,
      isOnServerClock,
      hash,
      retention: { label },
    } = log;
    const next = byHash.get(hash);
    for (let draft = next; draft; draft = draft.next) {
      const other = items[draft.index]!.check;
      if (draft.label === label && other.key === key && other.namespace === namespace) return draft;
    }
    const draft = { newest, isOnServerClock, cost: 0, runs: 0, firstTime: Infinity, index, label, next };
    drafts.push(draft);
    byHash.set(hash, draft);
    return draft;
  };

  const decisions = items.map(({ check, plan }, index) => {
    const log = openLog(placeOf(index), plan, now);
    const draft = draftOf(index, log);
    const writes = wouldWrite(check, plan);
    const time = timeOf(log, draft, check, writes);
    const costSoFar = draft.cost + (check.cost ?? 1);
    const decision = applyShadow(judge(log, plan.rules, time, costSoFar, log.floor), check, plan);
    const isCharged = writes && !decision.shadowDenied;
    if (isCharged) {
      if (draft.runs === 0 || time !== draft.newest) draft.runs++;
      draft.firstTime = Math.min(draft.firstTime, time);
      draft.newest = time;
      draft.isOnServerClock ||= check.timestampMs === undefined;
      draft.cost = costSoFar;
    }
    if (writes && log.isCapped) capped.push(index);
    steps.push({ isCharged, chargedSoFar: draft.cost });
    return decision;
  });

  if (decisions.some((decision) => !decision.allowed)) {
    for (const decision of decisions) decision.allowed = false;
    for (const index of capped) settleAhead(placeOf(index), items[index]!.plan, now);
    return decisions;
  }
  // Whatever can fail does so here, before the first write.
  for (const { index, runs, cost, firstTime } of drafts) {
    if (runs === 0) continue;
    const place = placeOf(index);
    const log = openLog(place, items[index]!.plan, now);
    place.shard.claimRoom();
    log.reserve(runs, cost, firstTime);
  }
  steps.forEach(({ isCharged, chargedSoFar }, index) => {
    const { check, plan } = items[index]!;
    const decision = decisions[index]!;
    if (chargedSoFar > 0) charge(decision, chargedSoFar);
    if (!isCharged) return;
    const place = placeOf(index);
    const log = openLog(place, plan, now);
    if (check.timestampMs === undefined || log.isOnServerClock) log.readAtServerClock();
    record(place.shard, check, plan, decision.timestampMs);
  });
  return decisions;
}

/** As `decide` does after a refusal, so that the wait it tells of holds. */
function settleAhead(place: Place, plan: Plan, now: Moment): void {
  const log = openLog(place, plan, now);
  log.readAtServerClock();
  if (log.isCapped) place.shard.adoptServerClock();
}
