import { judge, type Decision, type Rule } from "./judge.js";
import type { Key } from "./key-bytes.js";
import type { LogName, Retention } from "./retention.js";
import type { Place, Shard } from "./shard.js";
import type { StoredLog } from "./stored-log.js";
import { meaningsOf, MILLISECONDS, timeOfStamp, type Moment, type Timeline } from "./timeline.js";

export const PEEK = 1;
export const RECORD = 2;

export interface Check extends Key {
  readonly cost?: number | undefined;
  readonly timestampMs?: number | undefined;
  /** `PEEK`, `RECORD`, or zero to record what fits. */
  readonly mode: number;
  readonly shadow: boolean;
}

/** The rules that a check must pass. With none it is unlimited, and nothing is recorded. */
export interface Plan extends LogName {
  readonly rules: readonly Rule[];
  readonly shadow: boolean;
  /** Kept with the log, so that Inspect can find this plan again. */
  readonly basis: number;
}

export interface Refund {
  /** Unset takes from the newest runs. */
  readonly admittedAtMs?: number | undefined;
  readonly cost?: number | undefined;
}

export function inlinePlan(limit: number, windowMs: number): Plan {
  return { policy: "", windowMs, rules: [{ limit, windowMs }], shadow: false, basis: limit };
}

/** Decides a check and records it, with nothing in between; or throws and changes nothing. */
export function decide(place: Place, check: Check, plan: Plan, now: Moment): Decision {
  const { shard } = place;
  const cost = check.cost ?? 1;
  const log = openLog(place, plan, now);
  const writes = wouldWrite(check, plan);
  const time = timeOf(log, log, check, writes);
  let decision = judge(log, plan.rules, time, cost, log.floor);
  if (writes && (decision.allowed || check.mode === RECORD)) shard.claimRoom();
  if (writes && decision.allowed) {
    record(shard, check, plan, time);
    charge(decision, cost);
  } else if (writes && check.mode === RECORD) {
    record(shard, check, plan, time);
    decision = judge(log, plan.rules, time, cost, log.floor);
  } else if (writes && log.isCapped) {
    shard.adoptServerClock(); // Or else the wait that the caller is told could start afresh at its next call.
  }
  return applyShadow(decision, check, plan);
}

/** Takes back up to the cost from what is still in the window, and returns how much that was. */
export function refund({ shard, key }: Place, request: Refund, retention: Retention, now: Moment): number {
  const log = shard.log.open(key, retention, now);
  const horizon = Math.max(log.present - retention.wantedMs, log.floor);
  const cost = request.cost ?? 1;
  const { admittedAtMs } = request;
  if (admittedAtMs !== undefined) {
    for (const time of log.isOnServerClock ? meaningsOf(admittedAtMs, now) : [admittedAtMs]) {
      const refunded = time > horizon ? shard.takeBack(time, cost) : 0;
      if (refunded > 0) return refunded;
    }
    return 0;
  }
  const refunded = Math.min(cost, log.sumAfter(horizon));
  if (refunded > 0) shard.takeBackNewest(refunded);
  return refunded;
}

// The steps of `decide`, which an all-or-nothing batch takes in another order.

export function openLog({ shard, key }: Place, plan: Plan, now: Moment): StoredLog {
  return shard.log.open(key, shard.retentions.of(plan)!, now);
}

export function wouldWrite(check: Check, plan: Plan): boolean {
  return check.mode !== PEEK && check.cost !== 0 && plan.rules.length > 0;
}

/**
 * When a check is decided, given where the log's time stands. A late one is decided at the log's present, so
 * that runs stay in order. If that is the server's clock, it makes the log read so.
 */
export function timeOf(log: StoredLog, line: Timeline, check: Check, writes: boolean): number {
  if (check.timestampMs === undefined) return log.readAtServerClock();
  const present = line.isOnServerClock ? log.readAtServerClock() : line.newest;
  return Math.max(timeOfStamp(line, check.timestampMs, present, writes, MILLISECONDS), present);
}

export function record(shard: Shard, check: Check, plan: Plan, time: number): void {
  shard.add(time, check.cost ?? 1, check.timestampMs !== undefined, plan.basis);
}

/** Brings a decision up to date with the cost that was then recorded. */
export function charge(decision: Decision, cost: number): void {
  if (decision.remaining === undefined) return;
  decision.remaining = Math.max(0, decision.remaining - cost);
  decision.resetAfterMs = decision.windowMs;
  decision.replenishAfterMs ||= decision.windowMs;
}

/** Turns a shadow limit's refusal into a flag. */
export function applyShadow(decision: Decision, check: Check, plan: Plan): Decision {
  if (!decision.allowed && (check.shadow || plan.shadow)) {
    decision.allowed = decision.shadowDenied = true;
    decision.retryAfterMs = 0;
  }
  return decision;
}
