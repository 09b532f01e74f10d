// The one decision. Every check is judged here, under any mix of kinds, alone or in a batch. Nothing here writes.
import { Decision, type RuleUsage, type Verdict } from "./decision.js";
import { WeirError } from "./errors.js";
import type { Key } from "./key-bytes.js";
import type { LimitKind } from "./kinds/kind.js";
import { PERIODS } from "./period.js";
import type { Entries, Meter, Plan, PlannedRule } from "./plan.js";
import type { Place } from "./shard.js";
import { MILLISECONDS, timeOfStamp, type Moment, type Timeline } from "./timeline.js";

export const PEEK = 1;
export const RECORD = 2;

export interface Check extends Key {
  readonly cost?: number | undefined;
  readonly timestampMs?: number | undefined;
  readonly periodAnchorMs?: number | undefined;
  /** `PEEK`, `RECORD`, or zero to record what fits. */
  readonly mode: number;
  readonly shadow: boolean;
  readonly maxWaitMs: number;
  readonly detail: boolean;
  readonly requestId: string;
}

/** What the earlier items of an all-or-nothing batch have asked of each of a plan's meters. */
export interface Pending {
  readonly drafts: readonly (Timeline & { readonly amount: number })[];
  /** The batch has been refused, so the answers show none of it as spent. */
  readonly isRefused: boolean;
}

/** Where each rule but the first is judged. */
const SCRATCH = new Decision(0);

/**
 * A check is allowed if it fits every rule, now and behind any bookings, or at some time that it may wait for. The
 * decision shows the rules as they will stand once it is recorded. A shadow's refusal is still a refusal here.
 */
export function judge(place: Place, check: Check, plan: Plan, now: Moment, pending?: Pending): Decision {
  if (plan.leaseMs > 0) checkLease(check);
  const decision = new Decision(now.elapsedMs + now.offsetMs);
  const writes = wouldWrite(check, plan);
  if (check.timestampMs !== undefined) {
    applyStamp(decision, check.timestampMs, timelineOf(place, plan, now, pending), writes);
  }
  const arrival = decision.timestampMs;
  const spends = writes && pending?.isRefused !== true;
  let time = arrival;
  for (let tail; (tail = read(decision, place, check, plan, now, pending, time, spends, 0)) > time;) {
    time = tail;
  }
  if (decision.allowed && time === arrival) return decision;

  const waitMs = time - arrival + decision.retryAfterMs;
  const isShadow = check.shadow || plan.shadow;
  if (
    waitMs <= check.maxWaitMs &&
    !decision.exceedsLimit &&
    !isShadow &&
    canBook(place, plan, now, arrival, arrival + waitMs)
  ) {
    read(decision, place, check, plan, now, pending, arrival + waitMs, spends, 0);
    if (decision.allowed) return delayed(decision, waitMs);
  }
  if (time > arrival || check.detail || check.maxWaitMs > 0 || plan.lockouts.length > 0) {
    if (writes && !isShadow) decision.breaches = [];
    read(decision, place, check, plan, now, pending, time, false, time - arrival);
  }
  return check.mode === RECORD && writes ? delayed(decision, time - arrival) : decision;
}

export function wouldWrite(check: Check, plan: Plan): boolean {
  return check.mode !== PEEK && plan.meters.length > 0 && (check.cost !== 0 || plan.hasPerRequest);
}

export function amountOf({ cost = 1 }: Check, { perRequest }: Meter): number {
  return perRequest ? 1 : cost;
}

/** Opens a meter as a check that is decided on, or off, the server's clock sees it. */
export function openMeter(
  { shard, key }: Place,
  meter: Meter,
  { periodAnchorMs }: Pick<Check, "periodAnchorMs">,
  isOnServerClock: boolean,
  now: Moment,
): LimitKind {
  const kind = shard.limits[meter.kind]!.open(key, meter, now, periodAnchorMs);
  if (isOnServerClock) kind.readAtServerClock();
  return kind;
}

/** Some entries are on the server's clock if any of them is. Their time is the latest of those on that clock. */
export function timelineOf(
  { shard, key }: Place,
  entries: Entries,
  now: Moment,
  pending?: Pending,
): Timeline {
  const line = { newest: -Infinity, isOnServerClock: false };
  if (pending) for (const draft of pending.drafts) join(line, draft);
  else for (const meter of entries.meters) join(line, shard.limits[meter.kind]!.open(key, meter, now));
  for (const lockout of entries.lockouts) join(line, shard.lockout.open(key, lockout, now));
  return line;
}

function join(line: { newest: number; isOnServerClock: boolean }, other: Timeline): void {
  if (other.isOnServerClock === line.isOnServerClock) line.newest = Math.max(line.newest, other.newest);
  else if (other.isOnServerClock) [line.newest, line.isOnServerClock] = [other.newest, true];
}

/** A late check is decided at its key's present, so that charges stay in order. */
function applyStamp(decision: Decision, stamp: number, line: Timeline, writes: boolean): void {
  const present = line.isOnServerClock ? decision.timestampMs : line.newest;
  const guard = { newest: Math.min(line.newest, present), isOnServerClock: line.isOnServerClock };
  decision.timestampMs = Math.max(timeOfStamp(guard, stamp, present, writes, MILLISECONDS), present);
  decision.isOnServerClock = line.isOnServerClock;
}

/**
 * Judges every rule at `time`, which is `queueMs` after the check came, and leaves the strictest verdict in the
 * decision. If it meets a booking later than `time`, it stops and returns the time of that.
 */
function read(
  decision: Decision,
  place: Place,
  check: Check,
  { meters }: Plan,
  now: Moment,
  pending: Pending | undefined,
  time: number,
  spends: boolean,
  queueMs: number,
): number {
  if (check.detail) decision.rules = [];
  let verdict = decision;
  for (let index = 0; index < meters.length; index++) {
    const meter = meters[index]!;
    const { rules } = meter;
    const kind = openMeter(place, meter, check, decision.isOnServerClock, now);
    if (kind.tail > time) return kind.tail;
    const amount = amountOf(check, meter);
    const earlier = pending ? pending.drafts[index]!.amount : 0;
    for (let at = 0; at < rules.length; at++, verdict = SCRATCH) {
      const rule = rules[at]!;
      kind.check(rule, time, earlier + amount, verdict);
      verdict.lockedOut = false;
      const fits = verdict.allowed;
      const lockedMs = rule.lockout ? lockedFor(place, rule, decision, now, time - queueMs) : 0;
      const spent = (pending?.isRefused ? 0 : earlier) + (spends && fits && lockedMs === 0 ? amount : 0);
      if (spent > 0) kind.spend(rule, spent, verdict);
      if (queueMs > 0) verdict.queueFor(queueMs);
      if (lockedMs > 0) verdict.lockFor(lockedMs);
      else if (!fits && rule.lockout && amount > 0) decision.breaches?.push(rule);
      if (check.detail) decision.rules[rule.index] = usageOf(rule, verdict, kind.periodEndMs);
      if (verdict === decision) decision.rule = rule.name;
      else decision.takeIfStricter(verdict, rule.name);
    }
  }
  return time;
}

function lockedFor(
  { shard, key }: Place,
  rule: PlannedRule,
  decision: Decision,
  now: Moment,
  time: number,
): number {
  const lockout = shard.lockout.open(key, rule.lockout!, now);
  if (decision.isOnServerClock) lockout.readAtServerClock();
  return lockout.leftAt(time);
}

function canBook(
  { shard, key }: Place,
  { meters }: Plan,
  now: Moment,
  arrival: number,
  time: number,
): boolean {
  return meters.every((meter) => shard.limits[meter.kind]!.open(key, meter, now).canBook(arrival, time));
}

function delayed(decision: Decision, waitMs: number): Decision {
  decision.timestampMs += waitMs;
  decision.waitMs = waitMs;
  return decision;
}

function usageOf(
  { source, shownName, kind, period }: PlannedRule,
  verdict: Verdict,
  periodEndMs = 0,
): RuleUsage {
  return {
    name: shownName,
    kind,
    limit: verdict.limit,
    burst: source.burst,
    perRequest: source.perRequest === true,
    period: PERIODS[period]!,
    periodEndMs,
    used: verdict.used,
    remaining: verdict.remaining,
    windowMs: verdict.windowMs,
    retryAfterMs: verdict.retryAfterMs,
    resetAfterMs: verdict.resetAfterMs,
    replenishAfterMs: verdict.replenishAfterMs,
    lockedOut: verdict.lockedOut,
  };
}

function checkLease({ requestId, mode, maxWaitMs }: Check): void {
  if (maxWaitMs > 0) {
    throw new WeirError("INVALID_FIELD", "max_wait_ms is set, which a concurrency rule forbids");
  }
  if (requestId === "" && mode !== PEEK) {
    throw new WeirError(
      "INVALID_FIELD",
      "request_id is unset: a concurrency rule needs one, to settle the request by",
    );
  }
}
