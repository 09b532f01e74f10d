import { judge, type Decision } from "./judge.js";
import {
  applyShadow,
  charge,
  decide,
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

export type PlaceOf = (index: number) => Place;

/** Items to decide together. */
export interface Joint {
  readonly items: readonly Item[];
  readonly placeOf: PlaceOf;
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

interface Step {
  readonly draft: Draft;
  readonly isCharged: boolean;
  readonly chargedSoFar: number;
  readonly isCapped: boolean;
}

/** Records every item or none. It throws, having changed nothing, if any item cannot be decided. */
export function decideTogether(joint: Joint, now: Moment): Decision[] {
  const { items, placeOf } = joint;
  // In a cluster, most parts of a batch are one item, which needs no trial.
  if (items.length === 1) return [decide(placeOf(0), items[0]!.check, items[0]!.plan, now)];
  const trial = new Trial(joint, now);
  if (!trial.fits) return trial.refuse();
  trial.reserve();
  return trial.record();
}

/** Items that have been judged together, with nothing written yet. It is good until their logs next change. */
export class Trial {
  /** Each item's own verdict, given the cost of those before it. */
  readonly decisions: Decision[];
  readonly fits: boolean;
  private readonly byHash: Map<number, Draft> | undefined;
  private readonly steps: Step[];

  /** Throws if any item cannot be judged. */
  constructor(
    readonly joint: Joint,
    readonly now: Moment,
  ) {
    this.byHash = joint.items.length > 1 ? new Map() : undefined;
    this.steps = new Array<Step>(joint.items.length);
    this.decisions = joint.items.map((item, index) => this.judge(item, index));
    this.fits = this.decisions.every(({ allowed }) => allowed);
  }

  /** Whatever could fail in `record` does so here, before the first write. */
  reserve(): void {
    for (let index = 0; index < this.steps.length; index++) {
      const { draft } = this.steps[index]!;
      if (draft.index !== index || draft.runs === 0) continue;
      const log = this.open(index);
      this.joint.placeOf(index).shard.claimRoom();
      log.reserve(draft.runs, draft.cost, draft.firstTime);
    }
  }

  record(): Decision[] {
    const { items, placeOf } = this.joint;
    this.steps.forEach(({ isCharged, chargedSoFar }, index) => {
      const { check, plan } = items[index]!;
      const decision = this.decisions[index]!;
      if (chargedSoFar > 0) charge(decision, chargedSoFar);
      if (!isCharged) return;
      const log = this.open(index);
      if (check.timestampMs === undefined || log.isOnServerClock) log.readAtServerClock();
      record(placeOf(index).shard, check, plan, decision.timestampMs);
    });
    return this.decisions;
  }

  refuse(): Decision[] {
    this.steps.forEach(({ isCapped }, index) => {
      this.decisions[index]!.allowed = false;
      if (!isCapped) return;
      // As `decide` does after a refusal, so that the wait it tells of holds.
      const log = this.open(index);
      log.readAtServerClock();
      if (log.isCapped) this.joint.placeOf(index).shard.adoptServerClock();
    });
    return this.decisions;
  }

  /** Opens an item's log. */
  open(index: number): StoredLog {
    return openLog(this.joint.placeOf(index), this.joint.items[index]!.plan, this.now);
  }

  private judge({ check, plan }: Item, index: number): Decision {
    const log = this.open(index);
    const draft = this.draftOf(check, index, log);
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
    this.steps[index] = { draft, isCharged, chargedSoFar: draft.cost, isCapped: writes && log.isCapped };
    return decision;
  }

  private draftOf({ namespace, key }: Check, index: number, log: StoredLog): Draft {
    const { newest, isOnServerClock, hash } = log;
    const { label } = log.retention;
    const next = this.byHash?.get(hash);
    for (let draft = next; draft; draft = draft.next) {
      const other = this.joint.items[draft.index]!.check;
      if (draft.label === label && other.key === key && other.namespace === namespace) return draft;
    }
    const draft = { newest, isOnServerClock, cost: 0, runs: 0, firstTime: Infinity, index, label, next };
    this.byHash?.set(hash, draft);
    return draft;
  }
}
