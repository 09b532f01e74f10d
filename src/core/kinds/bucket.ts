import { MAX_BUCKET_BOOKINGS, MAX_WAIT_MS } from "../bounds.js";
import type { Verdict } from "../decision.js";
import { checkTotal } from "../errors.js";
import type { KeyBytes } from "../key-bytes.js";
import type { EntryName, Meter, PlannedRule } from "../plan.js";
import type { Rule } from "../rule.js";
import type { StoredValue } from "../stored-value.js";
import { meaningsOf, type Moment } from "../timeline.js";
import { Debt, type Rate } from "./debt.js";
import { ValueKind, type LimitKind } from "./kind.js";

interface Booking {
  /** From the last write. */
  readonly afterMs: number;
  amount: number;
}

/**
 * A bucket as it is stored:
 *
 *   | whole | part | limit | window | burst | busy | each booking's time and amount ...
 */
class StoredBucket {
  /** At the last write. */
  readonly debt = new Debt();
  /** Of the last charge. It says when the bucket can be forgotten. */
  readonly rate = { limit: NaN, windowMs: NaN, burst: NaN };
  /** From when it was last full until the last write. */
  busyMs = NaN;
  readonly bookings: Booking[] = [];

  read({ isLive, fields }: StoredValue): void {
    const { debt, rate, bookings } = this;
    if (bookings.length > 0) bookings.length = 0;
    if (!isLive) return;
    debt.whole = fields.number();
    debt.part = fields.number();
    rate.limit = fields.number();
    rate.windowMs = fields.number();
    rate.burst = fields.number();
    this.busyMs = fields.number();
    while (fields.hasMore) bookings.push({ afterMs: fields.number(), amount: fields.number() });
  }

  bookedFrom(first: number): number {
    let sum = 0;
    for (let index = first; index < this.bookings.length; index++) sum += this.bookings[index]!.amount;
    return sum;
  }
}

const VISITED = new StoredBucket();

/** A bound on the debt of a bucket that has just been opened, whatever the rate. */
export function mostOwedIn(value: StoredValue): number {
  VISITED.read(value);
  return VISITED.debt.roundedUp + VISITED.bookedFrom(0);
}

/**
 * A token bucket. It stores its debt at the last write, and the bookings that lay ahead then. Those stay apart
 * until their time comes, so that cancelling one leaves the bucket exactly as if it had never been made.
 */
export class Bucket extends ValueKind implements LimitKind {
  private readonly stored = new StoredBucket();
  private readonly bookings = this.stored.bookings;

  // As `advance` left them.
  private readonly debt = new Debt();
  /** No admission before this is still part of the debt. */
  private lastFullAt = NaN;
  /** Until it would be full at the rate of its last charge. It is forgotten then, whatever the rate is now. */
  private keptMs = NaN;

  override open(key: KeyBytes, name: EntryName, now: Moment): this {
    this.stored.read(super.open(key, name, now).value);
    return this;
  }

  get tail(): number {
    const { bookings } = this;
    return bookings.length === 0 ? -Infinity : this.newest + bookings.at(-1)!.afterMs;
  }

  override storedRule(): Rule {
    return { ...this.stored.rate };
  }

  check(rule: PlannedRule, time: number, cost: number, into: Verdict): void {
    this.advance(rule, time);
    const room = sizeOf(rule) - cost;
    into.limit = rule.limit;
    into.windowMs = rule.windowMs;
    into.allowed = this.debt.roundedUp <= room;
    into.exceedsLimit = room < 0;
    into.retryAfterMs = room < 0 ? rule.windowMs : this.msUntil(room, rule);
    this.spend(rule, 0, into);
  }

  spend(rule: PlannedRule, amount: number, into: Verdict): void {
    const { debt } = this;
    debt.whole += amount;
    if (amount > 0) this.keptMs = Infinity;
    const size = sizeOf(rule);
    const used = (into.used = debt.roundedUp);
    into.remaining = Math.max(0, size - used);
    into.resetAfterMs = this.msUntil(0, rule);
    into.replenishAfterMs = used === 0 || size === 0 ? 0 : this.msUntil(Math.min(used, size) - 1, rule);
  }

  canBook(arrival: number, time: number): boolean {
    const oldest = this.bookings.at(-MAX_BUCKET_BOOKINGS);
    return !oldest || time === this.tail || this.newest + oldest.afterMs <= arrival;
  }

  reserve({ shape }: Meter, _: number, amount: number, time: number): void {
    const { value } = this;
    checkTotal(this.stored.bookedFrom(this.advance(shape, time)) + this.debt.roundedUp, amount);
    if (this.tail > time) this.shard.table.checkRoom(value.key, value.length, "growth");
    else value.checkRoom();
  }

  charge(
    { shape }: Meter,
    time: number,
    waitMs: number,
    amount: number,
    isStamped: boolean,
    basis: number,
  ): void {
    const { bookings, debt } = this;
    const passed = this.advance(shape, time - waitMs);
    checkTotal(debt.roundedUp + this.stored.bookedFrom(passed), amount);
    if (!this.isLive) this.value.newest = time - waitMs;
    // A cost that must be recorded joins the last booking if there is no room for another.
    if (waitMs === 0) debt.whole += amount;
    else if (time === this.tail || !this.canBook(time - waitMs, time)) bookings.at(-1)!.amount += amount;
    else bookings.push({ afterMs: time - this.newest, amount });
    this.write(shape, time - waitMs, passed, isStamped, basis);
  }

  refund(admittedAt: number | undefined, amount: number, now: Moment): number {
    if (!this.isLive) return 0;
    const { bookings, debt, newest, isOnServerClock } = this;
    const { rate } = this.stored;
    const { present } = this.value;
    const passed = this.advance(rate, present);
    const times =
      admittedAt === undefined
        ? undefined
        : isOnServerClock
          ? meaningsOf(admittedAt, now, MAX_WAIT_MS)
          : [admittedAt];
    let left = amount;
    for (let index = bookings.length - 1; index >= passed; index--) {
      const booking = bookings[index]!;
      if (times && !times.includes(newest + booking.afterMs)) continue;
      const taken = Math.min(left, booking.amount);
      left -= taken;
      if ((booking.amount -= taken) === 0) bookings.splice(index, 1);
    }
    const isOwed =
      !times || (left === amount && times.some((time) => time >= this.lastFullAt && time <= present));
    const tokens = isOwed ? Math.min(left, debt.roundedUp) : 0;
    left -= tokens;
    if (left === amount) return 0;
    // It is stored as of its last charge, since the next check may bring another rate for the time since.
    const chargedAt = newest + (bookings[passed - 1]?.afterMs ?? 0);
    this.advance(rate, chargedAt);
    if ((debt.whole -= tokens) < 0) debt.whole = debt.part = 0;
    this.write(rate, chargedAt, passed, !isOnServerClock, this.basis);
    return amount - left;
  }

  /** It reads the same at every call, so it has nothing to make last. */
  refused(): void {}

  private msUntil(most: number, rate: Rate): number {
    return Math.min(this.debt.msUntil(most, rate), this.keptMs);
  }

  /** Works out the debt at `time`, and returns how many bookings have come due by then. */
  private advance(rate: Rate, time: number): number {
    const { debt, stored, bookings, newest } = this;
    this.keptMs = this.isLive ? Math.max(0, newest + this.value.lifetimeMs - time) : 0;
    if (this.keptMs === 0) {
      this.lastFullAt = time;
      debt.whole = debt.part = 0;
      return bookings.length;
    }
    debt.whole = stored.debt.whole;
    debt.part = stored.debt.part;
    if (rate.windowMs !== stored.rate.windowMs) debt.rescale(stored.rate.windowMs, rate.windowMs);
    this.lastFullAt = newest - stored.busyMs;
    for (let passed = 0, at = newest; ; passed++) {
      const isDue = passed < bookings.length && newest + bookings[passed]!.afterMs <= time;
      const next = isDue ? newest + bookings[passed]!.afterMs : time;
      debt.repay(next - at, rate);
      if (debt.roundedUp === 0) this.lastFullAt = next;
      if (!isDue) return passed;
      debt.whole += bookings[passed]!.amount;
      at = next;
    }
  }

  /** Stores the debt at `time`, and the bookings that have not passed. */
  private write(rate: Rate, time: number, passed: number, isStamped: boolean, basis: number): void {
    const { debt, bookings, newest } = this;
    const { whole, part } = debt;
    let at = time;
    for (let index = passed; index < bookings.length; index++) {
      const { afterMs, amount } = bookings[index]!;
      debt.repay(newest + afterMs - at, rate);
      debt.whole += amount;
      at = newest + afterMs;
    }
    // With a limit of zero it would never fill, so it lasts for a window, or as long as it would have.
    const lifetimeMs =
      rate.limit === 0 && debt.roundedUp > 0
        ? Math.max(at - time + rate.windowMs, this.keptMs)
        : at - time + debt.msUntil(0, rate);
    const fields = this.value.begin(time, isStamped, lifetimeMs, basis);
    fields.number(whole).number(part).number(rate.limit).number(rate.windowMs).number(rate.burst);
    fields.number(Math.max(0, time - this.lastFullAt));
    for (let index = passed; index < bookings.length; index++) {
      fields.number(newest + bookings[index]!.afterMs - time).number(bookings[index]!.amount);
    }
    this.shard.save(this.value);
  }
}

/** A limit of zero blocks a key, in a bucket as in any other kind. */
function sizeOf({ limit, burst }: Rate): number {
  return limit === 0 ? 0 : burst;
}
