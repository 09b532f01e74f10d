// The four kinds of usage as docs/rules.md describes them, on plain lists, with no thought for speed.
import { periodAt } from "../../src/core/period.js";
import type { Rule } from "../../src/core/rule.js";

export const NEVER_MS = 1e15;

export interface Usage {
  /** When the last charge came. For a key that callers stamp, this is its present. */
  newest: number;
  /** Later requests go behind this time. */
  tail(): number;
  usedAt(rule: Rule, time: number): number;
  charge(rule: Rule, arrival: number, time: number, amount: number, anchorMs?: number): void;
  /** With no `admittedAt` it takes from the newest. `keptMs` is the longest sliding window on this usage. */
  refund(admittedAt: number | undefined, amount: number, present: number, keptMs: number): number;
}

interface Admission {
  time: number;
  amount: number;
}

const sum = (items: { amount: number }[]) => items.reduce((total, { amount }) => total + amount, 0);

/** Takes up to `most` from the last of the items backward. */
function take(items: { amount: number }[], most: number) {
  let left = most;
  for (const item of items.toReversed()) {
    const taken = Math.min(left, item.amount);
    item.amount -= taken;
    left -= taken;
  }
  return most - left;
}

/** The shortest wait for which something holds that then goes on holding. */
export function firstWait(holds: (wait: number) => boolean) {
  let [low, high] = [0, 0];
  while (high < NEVER_MS && !holds(high)) [low, high] = [high + 1, Math.min(16 * high + 15, NEVER_MS)];
  while (low < high) {
    const middle = Math.floor((low + high) / 2);
    if (holds(middle)) high = middle;
    else low = middle + 1;
  }
  return high;
}

export class Sliding implements Usage {
  newest = -Infinity;
  private admissions: Admission[] = [];

  tail() {
    return this.admissions.findLast(({ amount }) => amount > 0)?.time ?? -Infinity;
  }

  usedAt(rule: Rule, now: number) {
    return sum(this.admissions.filter(({ time }) => time > now - rule.windowMs!));
  }

  charge(_: Rule, arrival: number, time: number, amount: number) {
    this.newest = arrival;
    this.admissions = [...this.admissions.filter(({ amount }) => amount > 0), { time, amount }];
  }

  refund(admittedAt: number | undefined, amount: number, present: number, keptMs: number) {
    const counting = this.admissions.filter(({ time }) => time > present - keptMs);
    return take(
      counting.filter(({ time }) => time === (admittedAt ?? time)),
      amount,
    );
  }
}

export class Calendar implements Usage {
  newest = -Infinity;
  private periods: { start: number; end: number; last: number; amount: number }[] = [];

  tail() {
    return this.periods.at(-1)?.start ?? -Infinity;
  }

  usedAt(_: Rule, time: number) {
    return sum(this.periods.filter(({ start, end }) => start <= time && time < end));
  }

  charge(rule: Rule, arrival: number, time: number, amount: number, anchorMs?: number) {
    const span = periodAt(rule.period!, rule.timezone ?? "", anchorMs, time);
    if (this.tail() !== span.start) this.periods.push({ ...span, last: time, amount: 0 });
    const period = this.periods.at(-1)!;
    period.amount += amount;
    period.last = Math.max(period.last, time);
    this.newest = arrival;
  }

  refund(admittedAt: number | undefined, amount: number, present: number) {
    const open = this.periods.filter(({ end }) => present < end);
    const taken = take(
      open.filter(
        ({ start, last }) => admittedAt === undefined || (start <= admittedAt && admittedAt <= last),
      ),
      amount,
    );
    this.periods = this.periods.filter(({ amount }) => amount > 0);
    return taken;
  }
}

export class Slots implements Usage {
  /** Slots give a key no present. */
  readonly newest = -Infinity;
  ends: number[] = [];

  tail() {
    return -Infinity;
  }

  usedAt(_: Rule, time: number) {
    return this.ends.filter((end) => end > time).length;
  }

  charge(rule: Rule, arrival: number, time: number) {
    this.ends = [...this.ends.filter((end) => end >= arrival), time + rule.leaseMs!];
  }

  refund() {
    return 0;
  }

  release(end: number) {
    return this.ends.includes(end) && this.ends.splice(this.ends.indexOf(end), 1).length > 0;
  }
}

const divideUp = (a: bigint, b: bigint) => (a + b - 1n) / b;

export class Bucket implements Usage {
  newest = -Infinity;
  private rule: Rule = {};
  /** The tokens that were missing at `newest`, times the window of `rule`. */
  private missing = 0n;
  private lastFull = -Infinity;
  private forgottenAt = -Infinity;
  private bookings: Admission[] = [];

  tail() {
    return this.bookings.at(-1)?.time ?? -Infinity;
  }

  usedAt(rule: Rule, time: number) {
    const { missing } = this.at(rule, time < this.forgottenAt ? time : undefined);
    return Number(divideUp(missing, BigInt(rule.windowMs!)));
  }

  charge(rule: Rule, arrival: number, time: number, amount: number) {
    this.moveTo(rule, arrival);
    if (time > arrival) this.bookings.push({ time, amount });
    else this.missing += BigInt(amount) * BigInt(rule.windowMs!);
    this.planToForget();
  }

  refund(admittedAt: number | undefined, amount: number, present: number) {
    if (present >= this.forgottenAt) return 0;
    const { rule } = this;
    const booked = this.bookings.filter(({ time }) => time > present && time === (admittedAt ?? time));
    const cancelled = take(booked, amount);
    this.bookings = this.bookings.filter(({ amount }) => amount > 0);
    const isOwed =
      admittedAt === undefined || (this.at(rule, present).lastFull <= admittedAt && admittedAt <= present);
    const tokens = isOwed ? Math.min(amount - cancelled, this.usedAt(rule, present)) : 0;
    if (cancelled + tokens === 0) return 0;
    this.moveTo(rule, this.bookings.findLast(({ time }) => time <= present)?.time ?? this.newest);
    this.missing -= BigInt(tokens) * BigInt(rule.windowMs!);
    if (this.missing < 0n) this.missing = 0n;
    this.planToForget();
    return cancelled + tokens;
  }

  /** With no time, it has been forgotten. */
  private at({ limit, windowMs }: Rule, time: number | undefined) {
    if (time === undefined) return { missing: 0n, lastFull: NaN };
    let missing = divideUp(this.missing * BigInt(windowMs!), BigInt(this.rule.windowMs!));
    let { lastFull, newest: since } = this;
    for (const event of [...this.bookings.filter((booking) => booking.time <= time), { time, amount: 0 }]) {
      missing -= BigInt(event.time - since) * BigInt(limit!);
      if (missing <= 0n) [missing, lastFull] = [0n, event.time];
      missing += BigInt(event.amount) * BigInt(windowMs!);
      since = event.time;
    }
    return { missing, lastFull };
  }

  private moveTo(rule: Rule, time: number) {
    const state = time < this.forgottenAt ? this.at(rule, time) : { missing: 0n, lastFull: time };
    Object.assign(this, state, { rule, newest: time });
    this.bookings = this.bookings.filter((booking) => booking.time > time);
  }

  private planToForget() {
    const { rule } = this;
    const last = Math.max(this.newest, this.tail());
    const { missing } = this.at(rule, last);
    if (missing === 0n) this.forgottenAt = last;
    else if (rule.limit === 0) this.forgottenAt = Math.max(this.forgottenAt, last + rule.windowMs!);
    else this.forgottenAt = last + Math.min(Number(divideUp(missing, BigInt(rule.limit!))), NEVER_MS);
  }
}
