import { offsetIn, type Address } from "./arena.js";
import { CLOCK_SLACK_MS, STAMPED_GRACE_MS } from "./bounds.js";
import type { Bytes } from "./bytes.js";
import type { KeyBytes } from "./key-bytes.js";
import { bodyOffset, type LogTable } from "./log-table.js";
import { COUNTER_LABEL, type Retention } from "./retention.js";
import { RunLog } from "./run-log.js";
import type { Fill } from "./run-ring.js";

// A block's body:
//
//   0           4       12
//   | stampedAt | basis | the ring ...
//     u32         f64
const STAMPED_AT = 0;
const BASIS = 4;
const RING = 12;

/** What a log remembers of its last write. */
export interface LastWrite {
  /** The server's second, rounded up, if the write brought its own timestamp; else zero. */
  readonly stampedAt: number;
  /** For a limit, the limit or tier, which Inspect shows. For a counter, the oldest second that it kept. */
  readonly basis: number;
}

/**
 * A shard's one cursor: the log that was opened last. A log that is absent or has expired reads as
 * empty, so no answer depends on when memory was swept. Times are in the log's own unit.
 */
export class StoredLog extends RunLog implements LastWrite {
  key!: KeyBytes;
  retention!: Retention;
  hash = 0;
  stampedAt = NaN;
  /** Set while the shard is being rebuilt, when the memory cap does not apply. */
  isRestoring = false;

  private address: Address = 0;
  private body = 0;

  constructor(private readonly table: LogTable) {
    super();
  }

  /** `key` must stay as it is while the log is open. */
  open(key: KeyBytes, retention: Retention, nowMs: number): this {
    const hash = this.table.hashOf(key, retention.label);
    return this.openAt(this.table.find(key, retention.label, hash), hash, key, retention, nowMs);
  }

  openAt(address: Address, hash: number, key: KeyBytes, retention: Retention, nowMs: number): this {
    this.key = key;
    if (this.retention !== retention) this.retention = retention; // Comparing is cheaper than storing.
    this.hash = hash;
    this.enter(address);
    if (this.isLive && this.hasExpired(nowMs)) this.clear();
    return this;
  }

  get isLive(): boolean {
    return this.newest >= 0;
  }

  get isOnServerClock(): boolean {
    return this.isLive && this.stampedAt === 0;
  }

  get basis(): number {
    return this.view.getFloat64(this.body + BASIS, true);
  }

  get unitMs(): number {
    return this.retention.label === COUNTER_LABEL ? 1000 : 1;
  }

  /** How far back from `newest` runs are kept. The counter keeps more, to answer late hits. */
  get span(): number {
    const { label, windowMs } = this.retention;
    return label === COUNTER_LABEL ? (windowMs + CLOCK_SLACK_MS) / 1000 : windowMs;
  }

  /** Runs at or before this time no longer count, whatever the window. */
  get floor(): number {
    const { label, floorMs } = this.retention;
    return this.stampedAt === 0 && label !== COUNTER_LABEL ? floorMs : -1;
  }

  /** The log's present: the server's clock, unless callers keep its time. */
  presentAt(nowMs: number): number {
    return this.stampedAt === 0 ? Math.max(this.newest, Math.floor(nowMs / this.unitMs)) : this.newest;
  }

  /** Records a positive amount; or throws and changes nothing. */
  record(time: number, amount: number, stampedAt: number, basis: number): void {
    const horizon = Math.max(this.newest, time) - this.span;
    this.add(time, amount, this.isLive ? Math.max(horizon, this.floor) : horizon);
    this.setLastWrite(stampedAt, basis);
  }

  /** Makes sure that `record` will not throw for this many runs, with `amount` in all. */
  reserve(runs: number, amount: number, firstTime: number): void {
    this.makeRoom(firstTime - this.span, runs, amount, this.span);
  }

  /** Replaces the content with `runs` runs, for `restoreRun` to give in order. */
  restore(newest: number, runs: number, sum: number, oldest: number, write: LastWrite): void {
    this.clear();
    this.makeRoom(0, Math.max(runs, 1), sum, Math.max(this.span, newest - oldest));
    this.advance(0, newest);
    this.setLastWrite(write.stampedAt, write.basis);
  }

  restoreRun(time: number, amount: number): void {
    this.appendRun(time, amount);
  }

  /** Empties the log and keeps its memory. */
  clear(): void {
    if (!this.isLive) return;
    this.advance(this.count, -Infinity);
    this.setLastWrite(0, 0);
  }

  /** Gives back the log's memory. */
  remove(): void {
    if (this.address !== 0) this.table.remove(this.address);
    this.enter(0);
  }

  /** Gives back the memory that a log no longer fills, and says whether it did. */
  shrink(): boolean {
    if (!this.isMostlyEmpty) return false;
    const wasRestoring = this.isRestoring;
    this.isRestoring = true; // At the cap, this is how memory comes back.
    this.repack(1, this.sumFrom(0), this.span);
    this.isRestoring = wasRestoring;
    return true;
  }

  protected override get bytes(): Bytes {
    return this.table.arena.pageOf(this.address).bytes;
  }

  protected override relocate(length: number, fill: Fill): void {
    const { table, key, address: old, stampedAt } = this;
    const basis = old === 0 ? 0 : this.basis;
    const purpose = this.isRestoring ? "restore" : old === 0 ? "new key" : "growth";
    let address = table.allocate(key, this.retention.label, this.hash, RING + length, purpose);
    const page = table.arena.pageOf(address);
    fill(page.bytes, offsetIn(page, address) + bodyOffset(key) + RING);
    if (old === 0) table.insert(address, purpose);
    else address = table.replace(old, address);
    this.enter(address);
    this.setLastWrite(stampedAt, basis);
  }

  private enter(address: Address): void {
    this.address = address;
    if (address === 0) {
      this.stampedAt = 0;
      return this.detach();
    }
    const page = this.table.arena.pageOf(address);
    const bodyStart = bodyOffset(this.key);
    this.body = offsetIn(page, address) + bodyStart;
    this.stampedAt = page.view.getUint32(this.body + STAMPED_AT, true);
    this.attach(page.view, this.body + RING, page.blockBytes - bodyStart - RING);
  }

  private setLastWrite(stampedAt: number, basis: number): void {
    this.stampedAt = stampedAt;
    this.view.setUint32(this.body + STAMPED_AT, stampedAt, true);
    this.view.setFloat64(this.body + BASIS, basis, true);
  }

  private hasExpired(nowMs: number): boolean {
    const { windowMs, floorMs } = this.retention;
    const activeMs =
      this.stampedAt === 0
        ? this.newest * this.unitMs
        : this.stampedAt * 1000 + STAMPED_GRACE_MS - CLOCK_SLACK_MS;
    return activeMs + CLOCK_SLACK_MS <= Math.max(nowMs - windowMs, floorMs);
  }
}
