import { judge, type Decision, type Rule } from "./judge.js";
import type { Key } from "./key-bytes.js";
import type { LogName, Retention } from "./retention.js";
import type { Place, Shard } from "./shard.js";
import type { StoredLog } from "./stored-log.js";
import { checkTime, MILLISECONDS, type Timeline } from "./timeline.js";

export const PEEK = 1;
const RECORD = 2;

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
export function decide(place: Place, check: Check, plan: Plan, nowMs: number): Decision {
  const { shard } = place;
  const cost = check.cost ?? 1;
  const log = openLog(place, plan, nowMs);
  const writes = wouldWrite(check, plan);
  const time = timeOf(log, check, nowMs, writes);
  let decision = judge(log, plan.rules, time, cost, log.floor);
  if (writes && decision.allowed) {
    record(shard, check, plan, time, nowMs);
    charge(decision, cost);
  } else if (writes && check.mode === RECORD) {
    record(shard, check, plan, time, nowMs);
    decision = judge(log, plan.rules, time, cost, log.floor);
  }
  return applyShadow(decision, check, plan);
}

/** Takes back up to the cost from what is still in the window, and returns how much that was. */
export function refund({ shard, key }: Place, request: Refund, retention: Retention, nowMs: number): number {
  const log = shard.log.open(key, retention, nowMs);
  const horizon = Math.max(log.presentAt(nowMs) - retention.windowMs, log.floor);
  const cost = request.cost ?? 1;
  if (request.admittedAtMs !== undefined) {
    return request.admittedAtMs > horizon ? shard.takeBack(request.admittedAtMs, cost) : 0;
  }
  const refunded = Math.min(cost, log.sumAfter(horizon));
  if (refunded > 0) shard.takeBackNewest(refunded);
  return refunded;
}

// The steps of `decide`, which an all-or-nothing batch takes in another order.

export function openLog({ shard, key }: Place, plan: Plan, nowMs: number): StoredLog {
  return shard.log.open(key, shard.retentions.of(plan)!, nowMs);
}

export function wouldWrite(check: Check, plan: Plan): boolean {
  return check.mode !== PEEK && check.cost !== 0 && plan.rules.length > 0;
}

/** A late check is decided at the log's newest time, so that runs stay in order. */
export function timeOf(log: Timeline, check: Check, nowMs: number, writes: boolean): number {
  const time = check.timestampMs ?? nowMs;
  checkTime(log, time, nowMs, writes, MILLISECONDS);
  return Math.max(time, log.newest);
}

export function record(shard: Shard, check: Check, plan: Plan, time: number, nowMs: number): void {
  shard.add(time, check.cost ?? 1, check.timestampMs === undefined ? 0 : nowMs, plan.basis);
}

/** Brings a decision up to date with the cost that was then recorded. */
export function charge(decision: Decision, cost: number): void {
  if (decision.remaining === undefined) return;
  decision.remaining = Math.max(0, decision.remaining - cost);
  decision.resetAfterMs = decision.windowMs;
}

/** Turns a shadow limit's refusal into a flag. */
export function applyShadow(decision: Decision, check: Check, plan: Plan): Decision {
  if (!decision.allowed && (check.shadow || plan.shadow)) {
    decision.allowed = decision.shadowDenied = true;
    decision.retryAfterMs = 0;
  }
  return decision;
}
