import type { Verdict } from "../decision.js";
import { checkTotal } from "../errors.js";
import type { KeyBytes } from "../key-bytes.js";
import { periodAt, type Span } from "../period.js";
import type { EntryName, Meter, PlannedRule } from "../plan.js";
import type { Moment } from "../timeline.js";
import { ValueKind, type LimitKind } from "./kind.js";
import { readTotals, Total, writeTotals } from "./totals.js";

/** In place of an anchor, for a reader who does not know the callers': use the period of their last charge. */
export const STORED_ANCHOR = -1;

/** An hour of bookings by the minute, and a few more. */
const MAX_TOTALS = 64;

/**
 * A quota for each period of the calendar. A total counts toward any period that began at or before its last
 * charge, so a new zone or anchor frees nothing early.
 *
 * There is one total, but for two cases. Bookings fill periods that lie ahead. And a total is kept until its period
 * has really elapsed, so a wall clock that jumps ahead by mistake and comes back loses nothing.
 */
export class Calendar extends ValueKind implements LimitKind {
  /** The first `count` are in use, oldest first. The rest are kept to be used again. */
  private readonly totals: Total[] = [];
  private count = 0;
  private anchorMs: number | undefined;
  /** Until the period ends, from the time that `check` was last given. */
  private leftMs = NaN;
  periodEndMs = NaN;
  /** By period, the last that was worked out. Most calls ask for it again. */
  private readonly known: (Span & { timezone: string; anchorMs: number | undefined })[] = [];

  override open(key: KeyBytes, name: EntryName, now: Moment, anchorMs?: number): this {
    this.anchorMs = anchorMs;
    this.count = readTotals(super.open(key, name, now).value, this.totals);
    return this;
  }

  get tail(): number {
    const queueMs = this.count === 0 ? 0 : this.totals[this.count - 1]!.startsAfterMs;
    return queueMs === 0 ? -Infinity : this.newest + queueMs;
  }

  check(rule: PlannedRule, time: number, cost: number, into: Verdict): void {
    const { limit } = rule;
    const { start, end } = this.periodOf(rule, time);
    this.leftMs = end - time;
    this.periodEndMs = end;
    into.limit = limit;
    into.windowMs = end - start;
    into.used = this.usedSince(start);
    into.allowed = into.used <= limit - cost;
    into.exceedsLimit = cost > limit;
    into.retryAfterMs = into.allowed ? 0 : cost > limit ? end - start : end - time;
    this.spend(rule, 0, into);
  }

  spend({ limit }: PlannedRule, amount: number, into: Verdict): void {
    const used = (into.used += amount);
    into.remaining = Math.max(0, limit - used);
    into.resetAfterMs = used === 0 ? 0 : this.leftMs;
    into.replenishAfterMs = limit === 0 ? 0 : into.resetAfterMs;
  }

  /** An hour has only so many periods. */
  canBook(): boolean {
    return true;
  }

  reserve({ shape }: Meter, _: number, amount: number, time: number): void {
    checkTotal(this.usedSince(this.periodOf(shape, time).start), amount);
    this.value.checkRoom();
  }

  charge(
    { shape }: Meter,
    time: number,
    waitMs: number,
    amount: number,
    isStamped: boolean,
    basis: number,
  ): void {
    const { start, end } = this.periodOf(shape, time);
    const arrival = time - waitMs;
    const used = this.usedSince(start);
    checkTotal(used, amount);
    // The totals that count now become one. It outlasts this period only if the wall clock has stepped.
    let last = amount > 0 ? time : start;
    let endsAfterMs = end - arrival;
    let kept = 0;
    for (let index = 0; index < this.count; index++) {
      const total = this.totals[index]!;
      const counts = this.lastOf(total) >= start;
      this.countFrom(arrival, total);
      if (counts) {
        last = Math.max(last, total.last);
        if (total.end === end || total.start >= end) endsAfterMs = Math.max(endsAfterMs, total.endsAfterMs);
      } else if (total.start < start && total.endsAfterMs > 0 && this.count - index < MAX_TOTALS) {
        total.last = Math.min(total.last, start - 1);
        Object.assign(this.totals[kept++]!, total);
      }
    }
    const total = (this.totals[kept] ??= new Total());
    total.start = start;
    total.end = end;
    total.last = last;
    total.startsAfterMs = Math.max(0, start - arrival);
    total.endsAfterMs = endsAfterMs;
    total.used = used + amount;
    this.count = kept + 1;
    this.write(arrival, isStamped, basis);
  }

  refund(admittedAt: number | undefined, amount: number): number {
    const { present } = this.value;
    const totals = this.totals.slice(0, this.count);
    let left = amount;
    for (const total of totals.toReversed()) {
      this.countFrom(present, total);
      if (present >= total.end) continue;
      if (admittedAt !== undefined && (admittedAt < total.start || admittedAt > total.last)) continue;
      const taken = Math.min(left, total.used);
      total.used -= taken;
      left -= taken;
    }
    if (left === amount) return 0;
    const kept = totals.filter(({ used, endsAfterMs }) => used > 0 && endsAfterMs > 0);
    this.totals.splice(0, Infinity, ...kept);
    this.count = kept.length;
    this.write(present, !this.isOnServerClock, this.basis);
    return amount - left;
  }

  /** After a new zone or anchor, or a step back of the wall clock, the period may end later than its usage would. */
  refused(meter: Meter, time: number, isOnServerClock: boolean): void {
    if (!isOnServerClock || !this.isLive || this.tail > time) return;
    const { start, end } = this.periodOf(meter.shape, time);
    if (end <= this.newest + this.value.lifetimeMs || this.usedSince(start) === 0) return;
    this.shard.unbounded(() => this.charge(meter, time, 0, 0, false, this.basis));
  }

  private usedSince(start: number): number {
    let used = 0;
    for (let index = 0; index < this.count; index++) {
      if (this.lastOf(this.totals[index]!) >= start) used += this.totals[index]!.used;
    }
    return used;
  }

  /** No charge was later than the last write, or its booking, whatever the wall clock said at the time. */
  private lastOf({ last, startsAfterMs }: Total): number {
    return Math.min(last, this.newest + startsAfterMs);
  }

  /** Readies a total for a write at `time`. */
  private countFrom(time: number, total: Total): void {
    total.startsAfterMs = Math.max(0, total.startsAfterMs - (time - this.newest));
    total.endsAfterMs -= time - this.newest;
  }

  /** The period that callers charged, as far as the totals tell. */
  private storedPeriodOf({ period, timezone }: PlannedRule, time: number): Span {
    const total = this.totals.slice(0, this.count).find(({ end }) => time < end);
    if (!total) {
      // That period is over and nothing counts. The anchor is not known, so the next is shown without one.
      const { start, end } = periodAt(period, timezone, undefined, time);
      return { start: Math.max(start, this.totals[this.count - 1]?.end ?? start), end };
    }
    if (total.start <= this.lastOf(total)) return total;
    return { start: this.lastOf(total), end: Math.max(time + 1, this.newest + total.endsAfterMs) };
  }

  private periodOf(rule: PlannedRule, time: number): Span {
    const { anchorMs } = this;
    if (anchorMs === STORED_ANCHOR) return this.storedPeriodOf(rule, time);
    const { period, timezone } = rule;
    let known = this.known[period];
    if (
      known?.timezone !== timezone ||
      known.anchorMs !== anchorMs ||
      time < known.start ||
      time >= known.end
    ) {
      const { start, end } = periodAt(period, timezone, anchorMs, time);
      known = this.known[period] = { start, end, timezone, anchorMs };
    }
    return known;
  }

  /** The totals are already counted from `time`. */
  private write(time: number, isStamped: boolean, basis: number): void {
    const { totals, count } = this;
    let lifetimeMs = 0;
    for (let index = 0; index < count; index++) lifetimeMs = Math.max(lifetimeMs, totals[index]!.endsAfterMs);
    writeTotals(this.value.begin(time, isStamped, lifetimeMs, basis), lifetimeMs, totals, count);
    this.shard.save(this.value);
  }
}
