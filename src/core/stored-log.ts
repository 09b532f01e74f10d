import { offsetIn, type Address } from "./arena.js";
import { CLOCK_SLACK_MS, SERVER_GRACE_MS, STAMPED_GRACE_MS } from "./bounds.js";
import type { Bytes } from "./bytes.js";
import type { KeyBytes } from "./key-bytes.js";
import { COUNTER_LABEL, kindIn, SLIDING } from "./label.js";
import { bodyOffset, type LogTable } from "./log-table.js";
import type { Retention } from "./retention.js";
import { RunLog } from "./run-log.js";
import type { Fill } from "./run-ring.js";
import {
  AS_STORED,
  CALLERS_CLOCK,
  clockOf,
  OWN_CLOCK,
  SERVER_CLOCK,
  MILLISECONDS,
  SECONDS,
  type Moment,
} from "./timeline.js";

// A block's body:
//
//   0           4       12      13
//   | stampedAt | basis | clock | the ring ...
//     u32         f64     u8
const STAMPED_AT = 0;
const BASIS = 4;
const CLOCK = 12;
const RING = 13;

/** Added to a clock: the last write was for a time that lay ahead, so runs later than the present are no mistake. */
export const BOOKED = 4;

/** What a log remembers of its writes. */
export interface Header {
  readonly clock: number;
  readonly isBooked: boolean;
  /** The elapsed second, rounded up, of the last write that brought a timestamp, or of its booking; or zero. */
  readonly stampedAt: number;
  /** For a limit, the last limit or tier, which Inspect shows. For a counter, the oldest second that it kept. */
  readonly basis: number;
}

/**
 * A shard's one cursor: the log that was opened last. A log that is absent or has expired reads as
 * empty, so no answer depends on when memory was swept. Times are as callers see them, in the log's unit.
 */
export class StoredLog extends RunLog implements Header {
  key!: KeyBytes;
  retention!: Retention;
  hash = 0;
  clock = SERVER_CLOCK;
  stampedAt = NaN;
  isBooked = false;

  private moment = AS_STORED;
  private address: Address = 0;
  private body = 0;

  constructor(private readonly table: LogTable) {
    super();
  }

  /** `key` must stay as it is while the log is open. */
  open(key: KeyBytes, retention: Retention, now: Moment): this {
    const hash = this.table.hashOf(key, retention.label);
    return this.openAt(this.table.find(key, retention.label, hash), hash, key, retention, now);
  }

  openAt(address: Address, hash: number, key: KeyBytes, retention: Retention, now: Moment): this {
    this.key = key;
    // Comparing is cheaper than storing.
    if (this.retention !== retention) this.retention = retention;
    if (this.moment !== now) this.moment = now;
    this.hash = hash;
    this.enter(address);
    if (this.isLive && this.hasExpired()) this.clear();
    return this;
  }

  get label(): number {
    return this.retention.label;
  }

  get isLive(): boolean {
    return this.storedNewest >= 0;
  }

  get isOnServerClock(): boolean {
    return this.isLive && this.clock === SERVER_CLOCK;
  }

  get isCounter(): boolean {
    return this.retention.label === COUNTER_LABEL;
  }

  get basis(): number {
    return this.view.getFloat64(this.body + BASIS, true);
  }

  /** Of a counter: the seconds before this one may have lost their hits. */
  get oldestSecond(): number {
    return this.isLive && this.basis > 0 ? this.basis + this.newest - this.storedNewest : -Infinity;
  }

  /** How far back from `newest` runs are kept. The counter keeps more, to answer late hits. */
  get span(): number {
    const { windowMs } = this.retention;
    return this.isCounter ? (windowMs + CLOCK_SLACK_MS) / 1000 : windowMs;
  }

  /** Runs at or before this time no longer count, whatever the window. */
  get floor(): number {
    return this.clock === SERVER_CLOCK && !this.isCounter ? this.retention.floorMs + this.shift : -Infinity;
  }

  /** The server's clock. */
  get now(): number {
    return this.unixOf(this.moment.elapsedMs);
  }

  /** The log's present: the server's clock, unless callers keep its time. Bookings hide what that is. */
  get present(): number {
    if (this.isBooked) return this.clock === SERVER_CLOCK ? this.now : -Infinity;
    return this.clock === SERVER_CLOCK ? Math.max(this.newest, this.now) : this.newest;
  }

  /** An elapsed time in the terms of the server's clock. */
  unixOf(elapsedMs: number): number {
    const unixMs = elapsedMs + this.moment.offsetMs;
    return this.isCounter ? Math.floor(unixMs / 1000) : unixMs;
  }

  /** Whether a write that is about to be made is on the server's clock, though the stored runs do not yet fit that. */
  mustAdopt(isStamped: boolean): boolean {
    return this.isCapped || (!isStamped && this.clock !== SERVER_CLOCK);
  }

  /**
   * Shows the log as a call on the server's clock must see it, and returns that clock. What was stamped
   * ahead counts as made when the last stamp came.
   */
  readAtServerClock(): number {
    const { now } = this;
    const latest = this.isBooked ? Infinity : now;
    if (this.clock === SERVER_CLOCK) this.capAt(latest);
    else this.readStampsAt(Math.min(latest, this.unixOf(this.stampedAt * 1000)));
    return now;
  }

  /** Stores the log as `readAtServerClock` shows it, and on that clock. It is emptied if no run counts any more. */
  adoptServerClock(): void {
    const stale = this.indexAfter(this.now - this.span);
    if (stale === this.count) return this.clear();
    const basis = this.isCounter ? Math.max(0, this.oldestSecond - this.shiftOf(SERVER_CLOCK)) : this.basis;
    this.restate(stale, this.shiftOf(SERVER_CLOCK));
    this.setHeader(SERVER_CLOCK, this.isBooked, this.stampedAt, basis);
  }

  /** Records a caller's positive amount at `time`, which is `aheadMs` after the call; or throws and changes nothing. */
  record(time: number, amount: number, isStamped: boolean, basis: number, aheadMs: number): void {
    let { stampedAt } = this;
    const unit = this.isCounter ? SECONDS : MILLISECONDS;
    const clock = isStamped && !this.isOnServerClock ? clockOf(time - aheadMs, this.now, unit) : SERVER_CLOCK;
    if (isStamped) stampedAt = Math.max(stampedAt, Math.ceil((this.moment.elapsedMs + aheadMs) / 1000));
    const stored = this.isCounter ? Math.max(0, basis - this.shiftOf(clock)) : basis;
    this.write(time, amount, clock, stampedAt, stored, aheadMs);
  }

  /** The same, with the header already worked out. */
  write(
    time: number,
    amount: number,
    clock: number,
    stampedAt: number,
    basis: number,
    aheadMs: number,
  ): void {
    const horizon =
      (aheadMs > 0 ? this.earliestAfter(time - aheadMs) : Math.max(this.newest, time)) - this.span;
    if (this.isLive) {
      this.add(time, amount, Math.max(horizon, this.floor));
    } else {
      this.shift = this.shiftOf((this.clock = clock));
      this.add(time, amount, horizon);
    }
    this.setHeader(clock, aheadMs > 0, stampedAt, basis);
  }

  /** A cancelled booking no longer keeps later requests behind it. */
  override takeBackNewest(amount: number): void {
    super.takeBackNewest(amount);
    if (!this.isBooked) return;
    if (this.count === 0) this.clear();
    else this.advance(0, this.timeAt(this.count - 1));
  }

  /** Makes sure that `record` will not throw for this many runs, with `amount` in all. */
  reserve(runs: number, amount: number, firstTime: number): void {
    this.makeRoom(firstTime - this.span, runs, amount, this.span);
  }

  /** Replaces the content with `runs` runs, for `restoreRun` to give in order. */
  restore(newest: number, runs: number, sum: number, oldest: number, header: Header): void {
    this.clear();
    this.makeRoom(0, Math.max(runs, 1), sum, Math.max(this.span, newest - oldest));
    this.advance(0, newest);
    this.setHeader(header.clock, header.isBooked, header.stampedAt, header.basis);
  }

  restoreRun(time: number, amount: number): void {
    this.appendRun(time, amount);
  }

  /** Empties the log and keeps its memory. */
  clear(): void {
    if (!this.isLive) return;
    this.advance(this.count, -Infinity);
    this.setHeader(SERVER_CLOCK, false, 0, 0);
    this.enter(this.address);
  }

  /** Gives back the log's memory. */
  remove(): void {
    if (this.address !== 0) this.table.remove(this.address);
    this.enter(0);
  }

  /** Gives back the memory that a log no longer fills, and says whether it did. */
  shrink(): boolean {
    if (!this.isMostlyEmpty) return false;
    // At the cap, this is how memory comes back.
    this.table.unbounded(() => this.repack(1, this.sumFrom(0), this.span));
    return true;
  }

  protected override get bytes(): Bytes {
    return this.table.arena.pageOf(this.address).bytes;
  }

  protected override relocate(length: number, fill: Fill): void {
    const { table, key, address: old, clock, isBooked, stampedAt } = this;
    const basis = old === 0 ? 0 : this.basis;
    const purpose = table.isUnbounded ? "restore" : old === 0 ? "new key" : "growth";
    let address = table.allocate(key, this.retention.label, this.hash, RING + length, purpose);
    const page = table.arena.pageOf(address);
    const body = offsetIn(page, address) + bodyOffset(key);
    page.view.setUint8(body + CLOCK, clock);
    fill(page.bytes, body + RING);
    if (old === 0) table.insert(address, purpose);
    else address = table.replace(old, address);
    this.enter(address);
    this.setHeader(clock, isBooked, stampedAt, basis);
  }

  private enter(address: Address): void {
    this.address = address;
    if (address === 0) {
      this.clock = SERVER_CLOCK;
      this.isBooked = false;
      this.stampedAt = 0;
      return this.detach();
    }
    const page = this.table.arena.pageOf(address);
    const bodyStart = bodyOffset(this.key);
    this.body = offsetIn(page, address) + bodyStart;
    this.stampedAt = page.view.getUint32(this.body + STAMPED_AT, true);
    const clock = page.view.getUint8(this.body + CLOCK);
    this.clock = clock & ~BOOKED;
    this.isBooked = clock >= BOOKED;
    this.shift = this.shiftOf(this.clock);
    this.attach(page.view, this.body + RING, page.blockBytes - bodyStart - RING);
  }

  private setHeader(clock: number, isBooked: boolean, stampedAt: number, basis: number): void {
    this.clock = clock;
    this.isBooked = isBooked;
    this.stampedAt = stampedAt;
    this.view.setUint32(this.body + STAMPED_AT, stampedAt, true);
    this.view.setFloat64(this.body + BASIS, basis, true);
    this.view.setUint8(this.body + CLOCK, isBooked ? clock + BOOKED : clock);
  }

  /**
   * The earliest time at which a call could be decided, if all that is booked past `arrival` were cancelled. A log
   * whose callers keep its time then goes back to its last run, and a late call must find that run's window whole.
   */
  private earliestAfter(arrival: number): number {
    const last =
      this.clock === SERVER_CLOCK || kindIn(this.label) !== SLIDING ? -1 : this.indexAfter(arrival) - 1;
    return last < 0 ? arrival : this.timeAt(last);
  }

  private readStampsAt(lastStampCame: number): void {
    // These stamps were near the server's clock when they came, so that clock must have stepped forward since.
    const earliest = this.unixOf(this.stampedAt * 1000 - 1000 - CLOCK_SLACK_MS);
    if (this.clock === CALLERS_CLOCK && this.newest < earliest) this.moveUpTo(lastStampCame);
    else this.capAt(lastStampCame);
  }

  private shiftOf(clock: number): number {
    return clock === SERVER_CLOCK ? this.unixOf(0) : 0;
  }

  /** A log outlives its window for as long as a call that is late may still need it. */
  private hasExpired(): boolean {
    const { clock, stampedAt, storedNewest } = this;
    const { windowMs, floorMs } = this.retention;
    const windowStartMs = Math.max(this.moment.elapsedMs - windowMs, floorMs);
    if (clock === SERVER_CLOCK) {
      const neededMs = this.isCounter ? storedNewest * 1000 + CLOCK_SLACK_MS : storedNewest + SERVER_GRACE_MS;
      if (neededMs > windowStartMs) return false;
    }
    const graceMs = clock === OWN_CLOCK ? STAMPED_GRACE_MS : CLOCK_SLACK_MS;
    return stampedAt === 0 || stampedAt * 1000 + graceMs <= windowStartMs;
  }
}
