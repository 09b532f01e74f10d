import { MAX_AMOUNT, MAX_BUCKET_BOOKINGS, MAX_WAIT_MS } from "../bounds.js";
import type { Verdict } from "../decision.js";
import { checkTotal } from "../errors.js";
import type { KeyBytes } from "../key-bytes.js";
import type { EntryName, Meter, PlannedRule } from "../plan.js";
import type { Rule } from "../rule.js";
import type { StoredValue } from "../stored-value.js";
import { meaningsOf, type Moment } from "../timeline.js";
import { ValueKind, type LimitKind } from "./kind.js";

type Rate = Pick<PlannedRule, "limit" | "windowMs" | "burst">;

/**
 * The tokens that a bucket lacks: `whole`, and `part` over the window. A millisecond repays `limit` such parts,
 * so all of the arithmetic is in integers and nothing drifts.
 */
class Debt {
  whole = NaN;
  part = NaN;

  get roundedUp(): number {
    return this.part > 0 ? this.whole + 1 : this.whole;
  }

  repay(ms: number, { limit, windowMs }: Rate): void {
    if (ms <= 0) return;
    const parts = ms * limit;
    if (parts <= Number.MAX_SAFE_INTEGER) {
      const tokens = Math.floor(parts / windowMs);
      this.whole -= tokens;
      this.part -= parts - tokens * windowMs;
    } else {
      const exact = BigInt(ms) * BigInt(limit);
      this.whole -= Number(exact / BigInt(windowMs));
      this.part -= Number(exact % BigInt(windowMs));
    }
    if (this.part < 0) {
      this.part += windowMs;
      this.whole--;
    }
    if (this.whole < 0) this.whole = this.part = 0;
  }

  /** The wait until it is at most `most`. With a limit of zero that is never, and a window stands for it. */
  msUntil(most: number, { limit, windowMs }: Rate): number {
    if (this.roundedUp <= most) return 0;
    if (limit === 0) return windowMs;
    const parts = (this.whole - most) * windowMs + this.part;
    if (parts <= Number.MAX_SAFE_INTEGER) return Math.min(Math.ceil(parts / limit), MAX_AMOUNT);
    const exact = BigInt(this.whole - most) * BigInt(windowMs) + BigInt(this.part);
    return Math.min(Number((exact + BigInt(limit - 1)) / BigInt(limit)), MAX_AMOUNT);
  }
}

interface Booking {
  /** From the last write. */
  readonly afterMs: number;
  amount: number;
}

/**
 * A token bucket. It stores its debt at the last write, and the bookings that lay ahead then. Those stay apart
 * until their time comes, so that cancelling one leaves the bucket exactly as if it had never been made.
 *
 *   | whole | part | limit | window | burst | since it was last full | each booking's time and amount ...
 */
export class Bucket extends ValueKind implements LimitKind {
  private readonly stored = new Debt();
  /** Of the last charge. It says when the bucket can be forgotten. */
  private readonly rate = { limit: NaN, windowMs: NaN, burst: NaN };
  private busyMs = NaN;
  private readonly bookings: Booking[] = [];

  // As `advance` left them.
  private readonly debt = new Debt();
  /** No admission before this is still part of the debt. */
  private lastFullAt = NaN;

  override open(key: KeyBytes, name: EntryName, now: Moment): this {
    const { stored, rate, bookings } = super.open(key, name, now);
    if (bookings.length > 0) bookings.length = 0;
    if (!this.isLive) return this;
    const { fields } = this.value;
    stored.whole = fields.number();
    stored.part = fields.number();
    rate.limit = fields.number();
    rate.windowMs = fields.number();
    rate.burst = fields.number();
    this.busyMs = fields.number();
    while (fields.hasMore) bookings.push({ afterMs: fields.number(), amount: fields.number() });
    return this;
  }

  get tail(): number {
    const { bookings } = this;
    return bookings.length === 0 ? -Infinity : this.newest + bookings.at(-1)!.afterMs;
  }

  override storedRule(): Rule {
    return { ...this.rate };
  }

  check(rule: PlannedRule, time: number, cost: number, into: Verdict): void {
    this.advance(rule, time);
    const room = sizeOf(rule) - cost;
    into.limit = rule.limit;
    into.windowMs = rule.windowMs;
    into.allowed = this.debt.roundedUp <= room;
    into.exceedsLimit = room < 0;
    into.retryAfterMs = room < 0 ? rule.windowMs : this.debt.msUntil(room, rule);
    this.spend(rule, 0, into);
  }

  spend(rule: PlannedRule, amount: number, into: Verdict): void {
    const { debt } = this;
    debt.whole += amount;
    const size = sizeOf(rule);
    const used = (into.used = debt.roundedUp);
    into.remaining = Math.max(0, size - used);
    into.resetAfterMs = debt.msUntil(0, rule);
    into.replenishAfterMs = used === 0 || size === 0 ? 0 : debt.msUntil(Math.min(used, size) - 1, rule);
  }

  canBook(arrival: number): boolean {
    const oldest = this.bookings.at(-MAX_BUCKET_BOOKINGS);
    return !oldest || this.newest + oldest.afterMs <= arrival;
  }

  reserve({ shape }: Meter, _: number, amount: number, time: number): void {
    this.advance(shape, time);
    checkTotal(this.debt.roundedUp, amount);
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
    const { bookings, debt } = this;
    const passed = this.advance(shape, time - waitMs);
    let owed = debt.roundedUp;
    for (let index = passed; index < bookings.length; index++) owed += bookings[index]!.amount;
    checkTotal(owed, amount);
    if (!this.isLive) this.value.newest = time - waitMs;
    if (waitMs === 0) debt.whole += amount;
    else if (time === this.tail) bookings.at(-1)!.amount += amount;
    else bookings.push({ afterMs: time - this.newest, amount });
    this.write(shape, time - waitMs, passed, isStamped, basis);
  }

  refund(admittedAt: number | undefined, amount: number, now: Moment): number {
    if (!this.isLive) return 0;
    const { bookings, debt, rate, newest, isOnServerClock } = this;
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
    if (!times || (left === amount && times.some((time) => time >= this.lastFullAt && time <= present))) {
      const taken = Math.min(left, debt.roundedUp);
      left -= taken;
      if ((debt.whole -= taken) < 0) debt.whole = debt.part = 0;
    }
    if (left < amount) this.write(rate, present, passed, !isOnServerClock, this.basis);
    return amount - left;
  }

  /** Works out the debt at `time`, and returns how many bookings have come due by then. */
  private advance(rate: Rate, time: number): number {
    const { debt, stored, bookings, newest } = this;
    if (!this.isLive) {
      this.lastFullAt = time;
      return (debt.whole = debt.part = 0);
    }
    debt.whole = stored.whole;
    debt.part = stored.part;
    if (rate.windowMs !== this.rate.windowMs) {
      debt.part = Math.min(Math.ceil((stored.part / this.rate.windowMs) * rate.windowMs), rate.windowMs - 1);
    }
    this.lastFullAt = newest - this.busyMs;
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
    const fields = this.value.begin(time, isStamped, at - time + debt.msUntil(0, rate), basis);
    fields.number(whole).number(part).number(rate.limit).number(rate.windowMs).number(rate.burst);
    fields.number(Math.max(0, time - this.lastFullAt));
    for (let index = passed; index < bookings.length; index++) {
      fields.number(newest + bookings[index]!.afterMs - time).number(bookings[index]!.amount);
    }
    this.shard.save(this.value);
  }
}

/** A bound on the debt of a bucket that has just been opened, whatever the rate. */
export function mostOwedIn({ fields }: StoredValue): number {
  let sum = fields.number() + Math.sign(fields.number());
  for (let index = 2; fields.hasMore; index++) {
    const field = fields.number();
    if (index > 5 && index % 2 === 1) sum += field;
  }
  return sum;
}

/** A limit of zero blocks a key, in a bucket as in any other kind. */
function sizeOf({ limit, burst }: Rate): number {
  return limit === 0 ? 0 : burst;
}
