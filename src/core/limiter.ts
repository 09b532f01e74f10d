// Carries out what `judge` has decided: charges the meters, starts lock-outs and keeps the receipt.
import type { Decision } from "./decision.js";
import { expected } from "./errors.js";
import { amountOf, judge, openMeter, PEEK, RECORD, wouldWrite, type Check } from "./judge.js";
import type { LimitKind } from "./kinds/kind.js";
import type { Meter, Plan } from "./plan.js";
import { firstAnswerTo, keepAnswer, type Asked } from "./request-ids.js";
import type { Place } from "./shard.js";
import type { Moment } from "./timeline.js";

/** Decides a check and records it, with nothing in between; or throws and changes nothing. */
export function decide(place: Place, check: Asked, plan: Plan, now: Moment): Decision {
  const first = hasId(check) ? firstAnswerTo(place, check, now) : undefined;
  if (first) return first;
  let decision = judge(place, check, plan, now);
  if (!wouldWrite(check, plan)) return applyShadow(decision, check, plan);

  const isCharged = decision.allowed || check.mode === RECORD;
  if (isCharged) {
    if (hasId(check)) place.shard.receipts.reserve();
    chargeAll(place, check, plan, decision, now);
  }
  const { waitMs } = decision;
  if (!decision.allowed && (afterRefusal(place, check, plan, decision, now, !isCharged) || isCharged)) {
    decision = judge(place, check, plan, now);
    decision.waitMs = 0;
  }
  applyShadow(decision, check, plan);
  if (isCharged && hasId(check)) keepAnswer(place, check, plan, decision, waitMs);
  return decision;
}

/** Charges every meter or none. `judge` has just opened them. */
export function chargeAll(place: Place, check: Check, plan: Plan, decision: Decision, now: Moment): void {
  const { shard, key } = place;
  const { meters } = plan;
  if (meters.length === 1) {
    shard.claimRoom(key);
    return chargeOne(shard.limits[meters[0]!.kind]!, meters[0]!, check, plan, decision);
  }
  for (const meter of meters) {
    const amount = amountOf(check, meter);
    if (amount === 0) continue;
    shard.claimRoom(key);
    const kind = openMeter(place, meter, check, decision.isOnServerClock, now);
    kind.reserve(meter, 1, amount, decision.timestampMs - decision.waitMs);
  }
  chargeReserved(place, check, plan, decision, now);
}

// The steps of `decide`, which an all-or-nothing batch takes in another order.

export function hasId({ requestId, mode }: Check): boolean {
  return requestId !== "" && mode !== PEEK;
}

export function chargeReserved(
  place: Place,
  check: Check,
  plan: Plan,
  decision: Decision,
  now: Moment,
): void {
  place.shard.unbounded(() => {
    for (const meter of plan.meters) {
      if (amountOf(check, meter) === 0) continue;
      chargeOne(openMeter(place, meter, check, decision.isOnServerClock, now), meter, check, plan, decision);
    }
  });
}

/**
 * Makes a refusal's wait hold, and says whether it started a lock-out, which the decision does not yet show.
 * `isOpen`: nothing has moved the cursors since the check was judged.
 */
export function afterRefusal(
  place: Place,
  check: Check,
  plan: Plan,
  decision: Decision,
  now: Moment,
  isOpen: boolean,
): boolean {
  const { shard, key } = place;
  const { meters } = plan;
  const { isOnServerClock, breaches } = decision;
  const time = decision.timestampMs - decision.waitMs;
  for (let index = 0; index < meters.length; index++) {
    const meter = meters[index]!;
    const isStillOpen = isOpen && meters.length === 1;
    const kind = isStillOpen
      ? shard.limits[meter.kind]!
      : openMeter(place, meter, check, isOnServerClock, now);
    kind.refused(meter, time, isOnServerClock);
  }
  if (!breaches?.length) return false;

  for (const { lockout: name, source, limit } of breaches) {
    const lockout = shard.lockout.open(key, name!, now);
    if (isOnServerClock) lockout.readAtServerClock();
    if (lockout.leftAt(time) > 0) continue;
    try {
      shard.claimRoom(key);
      lockout.start(source, time, !isOnServerClock, plan.policy === "" ? limit : plan.basis);
    } catch (error) {
      // With no room for the lock-out, the refusal still stands. An error could let the request through.
      expected(error);
    }
  }
  return true;
}

/** Turns a shadow limit's refusal into a flag. */
export function applyShadow(decision: Decision, check: Check, plan: Plan): Decision {
  if (!decision.allowed && (check.shadow || plan.shadow)) {
    decision.allowed = decision.shadowDenied = true;
    decision.retryAfterMs = 0;
  }
  return decision;
}

function chargeOne(kind: LimitKind, meter: Meter, check: Check, plan: Plan, decision: Decision): void {
  // If any of a plan's entries is on the server's clock, the others join it.
  const isStamped = check.timestampMs !== undefined && (!decision.isOnServerClock || kind.isOnServerClock);
  const basis = plan.policy === "" ? meter.shape.limit : plan.basis;
  kind.charge(meter, decision.timestampMs, decision.waitMs, amountOf(check, meter), isStamped, basis);
}
