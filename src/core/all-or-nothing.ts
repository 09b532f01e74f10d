import type { Decision } from "./decision.js";
import { amountOf, judge, openMeter, wouldWrite } from "./judge.js";
import { afterRefusal, applyShadow, chargeReserved, decide, hasId } from "./limiter.js";
import { isSameEntry, type EntryName, type Meter, type Plan } from "./plan.js";
import { firstAnswerTo, keepAnswer, receiptBytesOf, type Asked } from "./request-ids.js";
import type { Place } from "./shard.js";
import type { Moment, Timeline } from "./timeline.js";

export interface Item {
  readonly check: Asked;
  readonly plan: Plan;
}

export type PlaceOf = (index: number) => Place;

/** Items to decide together. */
export interface Joint {
  readonly items: readonly Item[];
  readonly placeOf: PlaceOf;
}

/** What the batch has asked of one meter so far. */
interface Draft extends Timeline {
  newest: number;
  isOnServerClock: boolean;
  amount: number;
  charges: number;
  firstTime: number;
  readonly meter: Meter;
  /** The first item on the meter. */
  readonly index: number;
  /** Another meter's, with the same id. */
  readonly next: Draft | undefined;
}

/** Two entries rarely have the same id. All of a policy's entries for one key do. */
export function entryIdOf(
  { shard, key }: Place,
  { policy, windowMs }: Pick<EntryName, "policy" | "windowMs">,
): number {
  const name = policy === "" ? 2 * windowMs : (shard.retentions.ofPolicy(policy)?.label ?? 0);
  return (key.hash + Math.imul(name, 0x9e3779b1)) | 0;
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

/** Items that have been judged together, with nothing written yet. It is good until their keys next change. */
export class Trial {
  /** Each item's own verdict, given the cost of those before it. */
  readonly decisions: Decision[];
  readonly fits: boolean;
  private readonly byId = new Map<number, Draft>();
  private readonly drafts: Draft[] = [];

  /** Throws if any item cannot be judged. With `isRefused`, the decisions show nothing as spent. */
  constructor(
    readonly joint: Joint,
    readonly now: Moment,
    private readonly isRefused = false,
  ) {
    this.decisions = joint.items.map((item, index) => this.judge(item, index));
    this.fits = this.decisions.every(({ allowed }) => allowed);
  }

  /** Whatever could fail in `record` does so here, before the first write. */
  reserve(): void {
    const { items, placeOf } = this.joint;
    for (const { meter, index, charges, amount, firstTime } of this.drafts) {
      if (charges === 0) continue;
      const place = placeOf(index);
      place.shard.claimRoom(place.key);
      openMeter(place, meter, items[index]!.check, false, this.now).reserve(
        meter,
        charges,
        amount,
        firstTime,
      );
    }
    let receiptBytes = 0;
    items.forEach(({ check }, index) => {
      if (!hasId(check) || !this.isCharged(index)) return;
      const { shard, key } = placeOf(index);
      shard.receipts.open(key, check.requestId, this.now);
      receiptBytes += receiptBytesOf(check, this.decisions[index]!);
      shard.receipts.reserve(receiptBytes);
    });
  }

  record(): Decision[] {
    const { joint, decisions, now } = this;
    joint.items.forEach(({ check, plan }, index) => {
      if (!this.isCharged(index)) return;
      const place = joint.placeOf(index);
      chargeReserved(place, check, plan, decisions[index]!, now);
      if (!hasId(check)) return;
      place.shard.receipts.open(place.key, check.requestId, now);
      keepAnswer(place, check, plan, decisions[index]!, 0);
    });
    return decisions;
  }

  /** Starts the lock-outs of the rules that refused, and returns the batch's answers. */
  refuse(): Decision[] {
    const { joint, decisions, now } = this;
    joint.items.forEach(({ check, plan }, index) => {
      const decision = decisions[index]!;
      if (decision.replayed || !wouldWrite(check, plan)) return;
      afterRefusal(joint.placeOf(index), check, plan, decision, now, false);
    });
    return this.asRefused();
  }

  /** The answers that a refusal of the batch would give now. It writes nothing. */
  asRefused(): Decision[] {
    const { decisions } = new Trial(this.joint, this.now, true);
    for (const decision of decisions) decision.allowed = false;
    return decisions;
  }

  private isCharged(index: number): boolean {
    const { check, plan } = this.joint.items[index]!;
    return isCharged(this.decisions[index]!, check, plan);
  }

  private judge({ check, plan }: Item, index: number): Decision {
    const { now, isRefused } = this;
    const place = this.joint.placeOf(index);
    const first = hasId(check) ? firstAnswerTo(place, check, now) : undefined;
    if (first) return first;
    const drafts = plan.meters.map((meter) => this.draftOf(place, meter, index));
    const decision = applyShadow(judge(place, check, plan, now, { drafts, isRefused }), check, plan);
    if (!isCharged(decision, check, plan)) return decision;
    const { timestampMs: time, isOnServerClock } = decision;
    drafts.forEach((draft, at) => {
      const amount = amountOf(check, plan.meters[at]!);
      if (amount === 0) return;
      if (draft.charges === 0 || time !== draft.newest) draft.charges++;
      draft.firstTime = Math.min(draft.firstTime, time);
      draft.newest = time;
      draft.isOnServerClock ||= isOnServerClock;
      draft.amount += amount;
    });
    return decision;
  }

  private draftOf(place: Place, meter: Meter, index: number): Draft {
    const { items } = this.joint;
    const { check } = items[index]!;
    const id = entryIdOf(place, meter);
    const next = this.byId.get(id);
    for (let draft = next; draft; draft = draft.next) {
      const { namespace, key } = items[draft.index]!.check;
      if (key === check.key && namespace === check.namespace && isSameEntry(draft.meter, meter)) return draft;
    }
    const { newest, isOnServerClock } = openMeter(place, meter, check, false, this.now);
    const draft = { newest, isOnServerClock, amount: 0, charges: 0, firstTime: Infinity, meter, index, next };
    this.byId.set(id, draft);
    this.drafts.push(draft);
    return draft;
  }
}

function isCharged({ replayed, shadowDenied }: Decision, check: Asked, plan: Plan): boolean {
  return !replayed && !shadowDenied && wouldWrite(check, plan);
}
