import { MAX_WAIT_MS } from "../bounds.js";
import type { Verdict } from "../decision.js";
import { KeyBytes } from "../key-bytes.js";
import { SLIDING } from "../label.js";
import type { EntryName, Meter, PlannedRule } from "../plan.js";
import type { Rule } from "../rule.js";
import type { RunLog } from "../run-log.js";
import type { Shard } from "../shard.js";
import type { StoredLog } from "../stored-log.js";
import { meaningsOf, type Moment } from "../timeline.js";
import type { LimitKind } from "./kind.js";

/**
 * `cost` fits if, with the runs later than `after`, it makes at most the limit. Each run counts until `staysMs`
 * after its time.
 */
export function checkLog(
  log: RunLog,
  { limit, windowMs }: Pick<PlannedRule, "limit" | "windowMs">,
  after: number,
  staysMs: number,
  time: number,
  cost: number,
  into: Verdict,
): void {
  const first = log.indexAfter(after);
  const used = log.sumFrom(first);
  into.limit = limit;
  into.windowMs = windowMs;
  into.used = used;
  into.remaining = Math.max(0, limit - used);
  into.allowed = used <= limit - cost;
  into.exceedsLimit = cost > limit;
  into.retryAfterMs = into.allowed
    ? 0
    : cost > limit
      ? windowMs
      : staysMs - (time - log.timeOfExcess(first, limit - cost));
  into.resetAfterMs = used === 0 ? 0 : staysMs - (time - log.timeAt(log.count - 1));
  into.replenishAfterMs = 0;
  if (used === 0 || limit === 0) return;
  // A log can hold more than its limit, and then all of the excess must leave before anything remains.
  const leaving = used > limit ? log.timeOfExcess(first, limit - 1) : log.timeOfOldest(first);
  into.replenishAfterMs = staysMs - (time - leaving);
}

/** Admits `limit` in any window. It keeps a run for each millisecond in which it admitted something. */
export class SlidingLog implements LimitKind {
  protected readonly log: StoredLog;
  private readonly qualified = new KeyBytes();

  constructor(protected readonly shard: Shard) {
    this.log = shard.log;
  }

  open(key: KeyBytes, name: EntryName, now: Moment): this {
    const { retentions } = this.shard;
    this.log.open(
      name.qualifier === "" ? key : this.qualified.qualify(key, name.qualifier, false),
      name.kind === SLIDING ? retentions.of(name)! : retentions.ofLabel(this.shard.labelOf(name))!,
      now,
    );
    return this;
  }

  get isLive(): boolean {
    return this.log.isLive;
  }

  get basis(): number {
    return this.log.basis;
  }

  /** A log that has bookings does not know when the last of them was made. */
  get newest(): number {
    return this.log.isBooked ? this.log.present : this.log.newest;
  }

  get isOnServerClock(): boolean {
    return this.log.isOnServerClock;
  }

  get tail(): number {
    return this.log.isBooked ? this.log.newest : -Infinity;
  }

  readAtServerClock(): void {
    this.log.readAtServerClock();
  }

  storedRule(): Rule {
    return { limit: this.basis };
  }

  check(rule: PlannedRule, time: number, cost: number, into: Verdict): void {
    const { log } = this;
    checkLog(log, rule, Math.max(time - rule.windowMs, log.floor), rule.windowMs, time, cost, into);
  }

  spend({ limit, windowMs }: PlannedRule, amount: number, into: Verdict): void {
    into.used += amount;
    into.remaining = Math.max(0, limit - into.used);
    into.resetAfterMs = Math.max(into.resetAfterMs, windowMs);
    into.replenishAfterMs = Math.min(into.replenishAfterMs || windowMs, windowMs);
  }

  canBook(): boolean {
    return true;
  }

  reserve(_: Meter, charges: number, amount: number, time: number): void {
    this.log.reserve(charges, amount, time);
  }

  charge(_: Meter, time: number, waitMs: number, amount: number, isStamped: boolean, basis: number): void {
    this.shard.add(time, amount, isStamped, basis, waitMs);
  }

  refund(admittedAt: number | undefined, amount: number, now: Moment): number {
    const { log, shard } = this;
    const horizon = Math.max(log.present - log.retention.wantedMs, log.floor);
    if (admittedAt === undefined) {
      const refunded = Math.min(amount, log.sumAfter(horizon));
      if (refunded > 0) shard.takeBackNewest(refunded);
      return refunded;
    }
    const times = log.isOnServerClock
      ? meaningsOf(admittedAt, now, log.isBooked ? MAX_WAIT_MS : 0)
      : [admittedAt];
    for (const time of times) {
      const refunded = time > horizon ? shard.takeBack(time, amount) : 0;
      if (refunded > 0) return refunded;
    }
    return 0;
  }

  /** Runs that were stamped ahead are shown as made now. Unless that is stored, the wait starts afresh at each call. */
  refused(): void {
    if (this.log.isCapped) this.shard.adoptServerClock();
  }

  remove(): boolean {
    return this.shard.remove(this.log);
  }
}
