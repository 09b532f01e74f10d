// What can become of usage after it was admitted: a refund, a reset, a settlement, or a renewed lease.
import { MAX_WAIT_MS } from "./bounds.js";
import { judge, RECORD, timelineOf } from "./judge.js";
import type { Key } from "./key-bytes.js";
import type { Leases } from "./kinds/leases.js";
import { ALLOW, REFUND, type Receipt } from "./kinds/receipt.js";
import { CONCURRENCY } from "./label.js";
import { chargeAll } from "./limiter.js";
import type { Entries, Meter, Plan } from "./plan.js";
import { checkIn, decisionIn, rulesAsText, type Asked, type UsageName } from "./request-ids.js";
import type { Place } from "./shard.js";
import { meaningsOf, type Moment } from "./timeline.js";

export interface Refund extends UsageName {
  /** Unset takes from the newest admissions. */
  readonly admittedAtMs?: number | undefined;
  readonly cost?: number | undefined;
  readonly wholeRequest: boolean;
  readonly requestId: string;
}

export interface Settlement extends Key {
  readonly requestId: string;
  readonly cost?: number | undefined;
}

/** Both throw if a policy is not loaded. */
export interface Plans {
  planToSettle(place: Place, check: Asked, now: Moment): Plan;
  /** Under a policy, those of every tier. */
  entriesOf(name: UsageName): Entries;
}

export function refund(
  place: Place,
  request: Refund,
  { meters }: Entries,
  now: Moment,
): { refunded: number; replayed: boolean } {
  const { shard, key } = place;
  const { policy, windowMs, rules, admittedAtMs, cost, wholeRequest, requestId } = request;
  const change = (): [number] => {
    const isWhole = wholeRequest || cost === undefined || meters.every(({ perRequest }) => perRequest);
    shard.claimRoom(key);
    return [giveBack(place, meters, admittedAtMs, cost ?? 1, isWhole ? "always" : "if booked", now)];
  };
  if (requestId === "") return { refunded: change()[0], replayed: false };
  const terms = [policy, windowMs, rulesAsText(rules), admittedAtMs, cost, wholeRequest];
  const { answer, replayed } = shard.receipts.once(key, requestId, { operation: REFUND, terms }, now, change);
  return { refunded: answer[0], replayed };
}

/** Says whether there was anything to forget. */
export function reset({ shard, key }: Place, { meters, lockouts }: Entries, now: Moment): boolean {
  return [
    ...meters.map((meter) => shard.limits[meter.kind]!.open(key, meter, now).remove()),
    ...lockouts.map((lockout) => shard.lockout.open(key, lockout, now).remove()),
  ].includes(true);
}

/** The check that settling would record, if the request has cost more than it was charged. */
export function excessOf(place: Place, request: Settlement, now: Moment): Asked | undefined {
  const receipt = allowedUnder(place, request, now);
  const cost = receipt && !receipt.isSettled ? (request.cost ?? 0) - receipt.amount : 0;
  return cost > 0
    ? { ...checkIn(receipt!, request), cost, mode: RECORD, requestId: request.requestId }
    : undefined;
}

/** Frees a request's slot and corrects its cost, once; or throws and changes nothing. */
export function settle(
  place: Place,
  request: Settlement,
  plans: Plans,
  now: Moment,
): { settled: boolean; replayed: boolean } {
  const { shard, key } = place;
  const excess = excessOf(place, request, now);
  const receipt = allowedUnder(place, request, now);
  if (!receipt || receipt.isSettled) {
    return { settled: receipt !== undefined, replayed: receipt !== undefined };
  }
  const { ageMs } = shard.receipts.value;
  const { meters } = plans.entriesOf(checkIn(receipt, request));
  const { cost: amount = receipt.amount } = request;
  shard.claimRoom(key);
  if (excess) recordExcess(place, excess, plans.planToSettle(place, excess, now), now);
  if (amount < receipt.amount) {
    giveBack(place, meters, decisionIn(receipt).timestampMs, receipt.amount - amount, "never", now);
  }
  const lease = leaseOf(place, meters, receipt, ageMs, now);
  shard.unbounded(() => lease?.leases.release(lease.end));
  const settled = { ...receipt, amount, isSettled: true, leaseLeftMs: 0, leaseEnd: 0 };
  shard.receipts.keep(settled);
  return { settled: true, replayed: false };
}

/** Starts a request's lease again, unless it has run out. */
export function renew(
  place: Place,
  request: Settlement,
  plans: Plans,
  now: Moment,
): { renewed: boolean; leaseMs: number } {
  const { shard, key } = place;
  const receipt = allowedUnder(place, request, now);
  const { ageMs } = shard.receipts.value;
  if (!receipt || ageMs >= receipt.leaseLeftMs) return { renewed: false, leaseMs: 0 };
  const { leaseMs } = decisionIn(receipt);
  const lease = leaseOf(place, plans.entriesOf(checkIn(receipt, request)).meters, receipt, ageMs, now);
  if (!lease) return { renewed: false, leaseMs: 0 };
  const time = lease.end - receipt.leaseLeftMs + ageMs;
  shard.claimRoom(key);
  if (!shard.unbounded(() => lease.leases.renew(lease.end, time, leaseMs))) {
    return { renewed: false, leaseMs: 0 };
  }
  shard.receipts.keep({ ...receipt, leaseLeftMs: leaseMs, leaseEnd: time + leaseMs });
  return { renewed: true, leaseMs };
}

function allowedUnder({ shard, key }: Place, { requestId }: Settlement, now: Moment): Receipt | undefined {
  const receipt = shard.receipts.open(key, requestId, now);
  return receipt?.operation === ALLOW ? receipt : undefined;
}

/** Returns the most that any meter gave back. `requests` says when those that count requests give back theirs. */
function giveBack(
  { shard, key }: Place,
  meters: readonly Meter[],
  admittedAt: number | undefined,
  cost: number,
  requests: "always" | "if booked" | "never",
  now: Moment,
): number {
  const isAhead =
    admittedAt !== undefined && meaningsOf(admittedAt, now, MAX_WAIT_MS)[0]! > now.elapsedMs + now.offsetMs;
  const refunds = meters.map((meter) => {
    const kind = shard.limits[meter.kind]!.open(key, meter, now);
    const isUndone = requests === "always" || (requests === "if booked" && isAhead && kind.isOnServerClock);
    const amount = meter.perRequest ? Number(isUndone) : cost;
    return amount === 0 ? 0 : shard.unbounded(() => kind.refund(admittedAt, amount, now));
  });
  return Math.max(0, ...refunds);
}

/** Charges the meters that count costs, at the key's present. The request itself has already been counted. */
function recordExcess(place: Place, excess: Asked, plan: Plan, now: Moment): void {
  const costs = { ...plan, meters: plan.meters.filter(({ perRequest }) => !perRequest), leaseMs: 0 };
  const { newest, isOnServerClock } = timelineOf(place, costs, now);
  const stamp = isOnServerClock ? undefined : excess.timestampMs;
  const check = { ...excess, timestampMs: stamp === undefined ? undefined : Math.max(stamp, newest) };
  chargeAll(place, check, costs, judge(place, check, costs, now), now);
}

/** Opens the leases among which a receipt has a slot, and says what its end is now called. */
function leaseOf(
  { shard, key }: Place,
  meters: readonly Meter[],
  { leaseLeftMs, leaseEnd }: Receipt,
  ageMs: number,
  now: Moment,
): { leases: Leases; end: number } | undefined {
  const meter = meters.find(({ kind }) => kind === CONCURRENCY);
  if (!meter || leaseLeftMs === 0) return undefined;
  const leases = shard.leases.open(key, meter, now);
  // On the server's clock, a step of the wall clock has carried the slot along with the receipt.
  const carried = now.elapsedMs + now.offsetMs - ageMs + leaseLeftMs;
  return { leases, end: leases.isOnServerClock && leases.has(carried) ? carried : leaseEnd };
}
