import type { Verdict } from "../decision.js";
import { checkTotal } from "../errors.js";
import type { KeyBytes } from "../key-bytes.js";
import { periodAt, type Span } from "../period.js";
import type { EntryName, Meter, PlannedRule } from "../plan.js";
import type { StoredValue } from "../stored-value.js";
import type { Moment } from "../timeline.js";
import { ValueKind, type LimitKind } from "./kind.js";

/** In place of an anchor, for a reader who does not know the callers': use the period of their last charge. */
export const STORED_ANCHOR = -1;

/** An hour of bookings by the minute, and a few more. */
const MAX_TOTALS = 64;
/** Added to a stored start, which for a timestamp near zero can be before 1970. */
const START_BIAS = 2 ** 35;

/** What was charged in one period. */
class Total {
  /** Of the period and of the last charge, in Unix time. */
  start = NaN;
  last = NaN;
  /** From the last write until the period ends. */
  endsAfterMs = NaN;
  used = NaN;
}

/**
 * A quota for each period of the calendar. A total counts toward any period that began at or before its last
 * charge, so a new zone or anchor frees nothing early.
 *
 * There is one total, but for two cases. Bookings fill periods that lie ahead. And a total is kept until its period
 * has really elapsed, so a wall clock that jumps ahead by mistake and comes back loses nothing.
 *
 *   | until the last booked period starts | each total's start, last, end and amount ...
 */
export class Calendar extends ValueKind implements LimitKind {
  private queueMs = 0;
  /** The first `count` are in use, oldest first. The rest are kept to be used again. */
  private readonly totals: Total[] = [];
  private count = 0;
  private anchorMs: number | undefined;
  /** Until the period ends, from the time that `check` was last given. */
  private leftMs = NaN;
  /** By period, the last that was worked out. Most calls ask for it again. */
  private readonly known: (Span & { timezone: string; anchorMs: number | undefined })[] = [];

  override open(key: KeyBytes, name: EntryName, now: Moment, anchorMs?: number): this {
    const { isLive, fields, lifetimeMs } = super.open(key, name, now).value;
    this.anchorMs = anchorMs;
    this.count = 0;
    this.queueMs = isLive ? fields.number() : 0;
    while (isLive && fields.hasMore) {
      const total = (this.totals[this.count++] ??= new Total());
      total.start = fields.number() - START_BIAS;
      total.last = total.start + fields.number();
      total.endsAfterMs = lifetimeMs - fields.number();
      total.used = fields.number();
    }
    return this;
  }

  get tail(): number {
    return this.queueMs === 0 ? -Infinity : this.newest + this.queueMs;
  }

  check(rule: PlannedRule, time: number, cost: number, into: Verdict): void {
    const { limit } = rule;
    const { start, end } = this.periodOf(rule, time);
    this.leftMs = end - time;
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
    // The totals that count now become one. It ends with this period, unless the clock has been set back.
    let [last, endsAfterMs, kept] = [time, end - arrival, 0];
    for (let index = 0; index < this.count; index++) {
      const total = this.totals[index]!;
      total.endsAfterMs -= arrival - this.newest;
      if (this.lastOf(total) >= start) {
        last = Math.max(last, total.last);
        if (total.start >= end) endsAfterMs = Math.max(endsAfterMs, total.endsAfterMs);
      } else if (total.endsAfterMs > 0 && this.count - index < MAX_TOTALS) {
        total.last = Math.max(total.start, this.lastOf(total));
        if (total.last < start) Object.assign(this.totals[kept++]!, total);
      }
    }
    const total = (this.totals[kept] ??= new Total());
    total.start = start;
    total.last = last;
    total.endsAfterMs = endsAfterMs;
    total.used = used + amount;
    this.count = kept + 1;
    this.write(arrival, Math.max(0, start - arrival), isStamped, basis);
  }

  refund(admittedAt: number | undefined, amount: number): number {
    if (!this.isLive) return 0;
    const { newest, isOnServerClock, tail } = this;
    const { present } = this.value;
    let left = amount;
    const kept = this.totals
      .slice(0, this.count)
      .filter((total) => (total.endsAfterMs -= present - newest) > 0);
    for (const total of kept.toReversed()) {
      if (admittedAt !== undefined && (admittedAt < total.start || admittedAt > total.last)) continue;
      const taken = Math.min(left, total.used);
      total.used -= taken;
      left -= taken;
    }
    if (left === amount) return 0;
    const filled = kept.filter(({ used }) => used > 0);
    this.totals.splice(0, Infinity, ...filled);
    this.count = filled.length;
    const queueMs = Math.max(0, Math.min(tail, filled.at(-1)?.start ?? 0) - present);
    this.write(present, queueMs, !isOnServerClock, this.basis);
    return amount - left;
  }

  private usedSince(start: number): number {
    let used = 0;
    for (let index = 0; index < this.count; index++) {
      if (this.lastOf(this.totals[index]!) >= start) used += this.totals[index]!.used;
    }
    return used;
  }

  /** No charge was later than the last write, or its booking, whatever the wall clock said at the time. */
  private lastOf({ last }: Total): number {
    return Math.min(last, this.newest + this.queueMs);
  }

  private periodOf({ period, timezone }: PlannedRule, time: number): Span {
    const { anchorMs } = this;
    if (anchorMs === STORED_ANCHOR) {
      const total = this.totals[this.count - 1];
      if (total && time < this.newest + total.endsAfterMs) {
        return { start: Math.min(total.start, this.lastOf(total)), end: this.newest + total.endsAfterMs };
      }
      // That period is over, so nothing counts.
      return { start: time, end: periodAt(period, timezone, time, time).end };
    }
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

  /** The totals' ends are already counted from `time`. */
  private write(time: number, queueMs: number, isStamped: boolean, basis: number): void {
    const { totals, count } = this;
    let lifetimeMs = 0;
    for (let index = 0; index < count; index++) lifetimeMs = Math.max(lifetimeMs, totals[index]!.endsAfterMs);
    const fields = this.value.begin(time, isStamped, lifetimeMs, basis).number(queueMs);
    for (let index = 0; index < count; index++) {
      const { start, last, endsAfterMs, used } = totals[index]!;
      fields
        .number(start + START_BIAS)
        .number(last - start)
        .number(lifetimeMs - endsAfterMs)
        .number(used);
    }
    this.shard.save(this.value);
  }
}

/** A bound on the usage in a calendar that has just been opened, whatever the period. */
export function mostChargedIn({ fields }: StoredValue): number {
  let sum = 0;
  for (let index = 0; fields.hasMore; index++) {
    const field = fields.number();
    if (index > 0 && index % 4 === 0) sum += field;
  }
  return sum;
}
