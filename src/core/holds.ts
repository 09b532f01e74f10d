// A hold is room on a meter that has been promised to a batch whose verdict is still to come. It is no part of
// the meter: nothing is recorded, and no answer shows it.
//
// The invariant: all that is held on a meter fits on it at once. Time only frees room, as do refunds and
// resets, so a batch that holds its room can always be recorded later, in any order with the others.
//
// Holds go by `entryIdOf`. Entries that have the same id wait for each other's holds, which harms no answer.
import { entryIdOf, type Item, type Trial } from "./all-or-nothing.js";
import { Decision } from "./decision.js";
import { expected } from "./errors.js";
import { amountOf, openMeter, RECORD, wouldWrite } from "./judge.js";
import { isSameEntry, type Meter, type PlannedRule } from "./plan.js";

/** The room that one item holds on one of its meters. */
export interface Claim {
  readonly index: number;
  readonly meter: Meter;
  readonly amount: number;
  readonly held: Held;
}

/** All that is held under one id. */
interface Held {
  readonly id: number;
  claims: number;
  /** The first item to claim it, whose rules every other shares. Unset if they differ or cannot be shared. */
  model: Item | undefined;
  /** By the place of each meter's first rule. */
  readonly amounts: number[];
}

export class Holds {
  private readonly byId = new Map<number, Held>();

  has(id: number): boolean {
    return this.byId.has(id);
  }

  /**
   * Holds what the trial's items need, as `needsRoom` says. If its verdict could change
   * with that of another batch, it holds nothing and returns undefined.
   */
  take(trial: Trial): Claim[] | undefined {
    const { items, placeOf } = trial.joint;
    // What others hold is found first, so that none of it is mistaken for the batch's own.
    const shared: Held[] = [];
    let hasSharedShadow = false;
    for (let index = 0; index < items.length; index++) {
      const item = items[index]!;
      for (const meter of item.plan.meters) {
        const held = this.byId.get(entryIdOf(placeOf(index), meter));
        if (!held) continue;
        if (!canShare(held, item)) return undefined;
        hasSharedShadow ||= item.check.shadow || item.plan.shadow;
        shared.push(held);
      }
    }
    // Less room can undo a refusal in one way: a shadow item stops fitting, and leaves its share to another.
    if (!trial.fits && hasSharedShadow && new Set(shared).size < shared.length) return undefined;

    const claims: Claim[] = [];
    for (let index = 0; index < items.length; index++) {
      if (needsRoom(trial, index)) this.add(trial, index, claims);
    }
    const others = shared.length === 0 ? undefined : new Set(shared);
    if (!others || claims.every((claim) => !others.has(claim.held) || hasRoom(trial, claim))) return claims;
    this.release(claims);
    return undefined;
  }

  release(claims: readonly Claim[]): void {
    for (const { held, meter, amount } of claims) {
      held.amounts[meter.shape.index]! -= amount;
      if (--held.claims === 0) this.byId.delete(held.id);
    }
  }

  private add({ joint }: Trial, index: number, claims: Claim[]): void {
    const item = joint.items[index]!;
    for (const meter of item.plan.meters) {
      if (meter.rules.length === 0) continue;
      const id = entryIdOf(joint.placeOf(index), meter);
      let held = this.byId.get(id);
      if (!held) this.byId.set(id, (held = { id, claims: 0, model: item, amounts: [] }));
      if (!canShare(held, item)) held.model = undefined;
      const amount = amountOf(item.check, meter);
      held.amounts[meter.shape.index] = (held.amounts[meter.shape.index] ?? 0) + amount;
      held.claims++;
      claims.push({ index, meter, amount, held });
    }
  }
}

export function mayLockOut({ check, plan }: Item): boolean {
  return plan.lockouts.length > 0 && wouldWrite(check, plan);
}

/**
 * A peek needs room as well: it would refuse its batch if the room were gone by the commit. An item that may start
 * a lock-out keeps its meters to itself even if it was refused, since the lock-out would take all their room.
 */
function needsRoom({ joint, fits, decisions }: Trial, index: number): boolean {
  const { replayed, shadowDenied } = decisions[index]!;
  const item = joint.items[index]!;
  return !replayed && (item.check.mode === RECORD || mayLockOut(item) || (fits && !shadowDenied));
}

/**
 * Under other rules the same total may not fit. A caller's timestamp can move a key's time anywhere, and a booking
 * or a lock-out can refuse what has room.
 */
function canShare({ model }: Held, { check, plan }: Item): boolean {
  if (!model || check.timestampMs !== undefined || check.maxWaitMs > 0 || plan.lockouts.length > 0) {
    return false;
  }
  if (check.periodAnchorMs !== model.check.periodAnchorMs) return false;
  const { meters } = model.plan;
  return meters === plan.meters || areSame(meters, plan.meters, isSameMeter);
}

function isSameMeter(one: Meter, other: Meter): boolean {
  return (
    isSameEntry(one, other) &&
    one.perRequest === other.perRequest &&
    areSame(one.rules, other.rules, isSameRule)
  );
}

function isSameRule(one: PlannedRule, other: PlannedRule): boolean {
  return (
    one.index === other.index &&
    one.limit === other.limit &&
    one.windowMs === other.windowMs &&
    one.burst === other.burst &&
    one.timezone === other.timezone
  );
}

function areSame<Each>(
  ones: readonly Each[],
  others: readonly Each[],
  isSame: (a: Each, b: Each) => boolean,
): boolean {
  return ones.length === others.length && ones.every((one, index) => isSame(one, others[index]!));
}

/** Whether all that is held on a claim's meter fits both its rules and the memory. */
function hasRoom({ joint, now }: Trial, { index, meter, held }: Claim): boolean {
  const place = joint.placeOf(index);
  const { check } = joint.items[index]!;
  const amount = held.amounts[meter.shape.index]!;
  const time = now.elapsedMs + now.offsetMs;
  const kind = openMeter(place, meter, check, true, now);
  const verdict = new Decision(time);
  for (const rule of meter.rules) {
    kind.check(rule, Math.max(time, kind.tail), amount, verdict);
    if (!verdict.allowed) return false;
  }
  try {
    openMeter(place, meter, check, false, now).reserve(meter, held.claims, amount, time);
    return true;
  } catch (error) {
    expected(error);
    return false;
  }
}
