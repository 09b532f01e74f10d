import { KeyBytes } from "./key-bytes.js";
import { Bucket } from "./kinds/bucket.js";
import { Calendar } from "./kinds/calendar.js";
import type { LimitKind } from "./kinds/kind.js";
import { Leases } from "./kinds/leases.js";
import { Lockout } from "./kinds/lockout.js";
import { Receipts } from "./kinds/receipt.js";
import { SlidingLog } from "./kinds/sliding-log.js";
import { isLog, labelFor } from "./label.js";
import { LogTable } from "./log-table.js";
import type { Memory } from "./memory.js";
import type { EntryName } from "./plan.js";
import { Retentions, type Retention } from "./retention.js";
import { StoredLog } from "./stored-log.js";
import { StoredValue } from "./stored-value.js";
import type { Moment } from "./timeline.js";

/** A cursor on one piece of a key's state, in either of its two forms. */
export type Entry = StoredLog | StoredValue;

/** Told of each change just after it is made, with the entry open. */
export interface Recorder {
  /** Asked before a caller's write, which it refuses by throwing. */
  claimRoom(key: KeyBytes, contentBytes: number): void;
  /** `isFirst`: the log was absent or had expired, so nothing recorded earlier belongs to it. */
  added(shard: number, log: StoredLog, time: number, amount: number, aheadMs: number, isFirst: boolean): void;
  tookBack(shard: number, log: StoredLog, storedTime: number, amount: number): void;
  tookBackNewest(shard: number, log: StoredLog, amount: number): void;
  removed(shard: number, entry: Entry): void;
  /** The entry is now wholly as it stands. */
  state(shard: number, entry: Entry): void;
  retained(shard: number, retention: Retention): void;
}

/** A key, encoded, and the shard that it belongs to. */
export interface Place {
  readonly shard: Shard;
  readonly key: KeyBytes;
}

/** Some keys' entries. Every change that an answer could show goes through here. */
export class Shard {
  readonly retentions = new Retentions();
  readonly table: LogTable;
  /** Each `open`, and each step of a walk, moves these two. */
  readonly log: StoredLog;
  readonly value: StoredValue;
  /** The kinds that limit, by their numbers. */
  readonly limits: readonly LimitKind[];
  readonly leases: Leases;
  readonly lockout: Lockout;
  readonly receipts: Receipts;
  private readonly visitedKey = new KeyBytes();
  private walks = 0;

  constructor(
    readonly id: number,
    memory: Memory,
    private readonly recorder: Recorder,
  ) {
    this.table = new LogTable(memory);
    this.log = new StoredLog(this.table);
    this.value = new StoredValue(this.table);
    this.leases = new Leases(this);
    this.limits = [new SlidingLog(this), this.leases, new Bucket(this), new Calendar(this)];
    this.lockout = new Lockout(this);
    this.receipts = new Receipts(this);
  }

  /** Entries in memory, the expired but unswept included. */
  get size(): number {
    return this.table.size;
  }

  get liveBytes(): number {
    return this.table.arena.liveBytes;
  }

  /** Its policy, if it has one, is loaded. */
  labelOf({ kind, policy, windowMs }: EntryName): number {
    return labelFor(kind, policy === "" ? 2 * windowMs : this.retentions.ofPolicy(policy)!.label);
  }

  /** Throws if the journal has no room for a write to one of this key's entries. `contentBytes` are still to be written with it. */
  claimRoom(key: KeyBytes, contentBytes = 0): void {
    if (!this.table.isUnbounded) this.recorder.claimRoom(key, contentBytes);
  }

  /** Runs writes that must not fail for want of room: it has been found already, or they are part of a change begun. */
  unbounded<Result>(work: () => Result): Result {
    return this.table.unbounded(work);
  }

  /** Stores what has been written since the value's `begin`. */
  save(value: StoredValue): void {
    value.save();
    this.replaced(value);
  }

  /** Records an open entry whose whole content has just been replaced. */
  replaced(entry: Entry): void {
    this.recorder.state(this.id, entry);
  }

  /** Opens an entry of any kind. `key` has its qualifier, if there is one. */
  open(key: KeyBytes, label: number, now: Moment): Entry {
    return isLog(label)
      ? this.log.open(key, this.retentions.ofLabel(label)!, now)
      : this.value.open(key, label, now);
  }

  /** Adds to the open log, at a time that is `aheadMs` after the call. `isStamped`: the caller gave the time. */
  add(time: number, amount: number, isStamped: boolean, basis: number, aheadMs: number): void {
    const { log } = this;
    if (log.mustAdopt(isStamped)) this.adoptServerClock();
    const isFirst = !log.isLive;
    log.record(time, amount, isStamped, basis, aheadMs);
    this.recorder.added(this.id, log, time, amount, aheadMs, isFirst);
  }

  /** Puts the open log on the server's clock, as `readAtServerClock` has shown it. */
  adoptServerClock(): void {
    const { id, log, recorder } = this;
    log.adoptServerClock();
    if (log.isLive) recorder.state(id, log);
    else recorder.removed(id, log);
  }

  /** Takes up to `amount` from the open log's run at `time`, and returns how much that was. */
  takeBack(time: number, amount: number): number {
    const storedTime = time - this.log.shift;
    const taken = this.log.takeBack(time, amount);
    if (taken > 0) this.recorder.tookBack(this.id, this.log, storedTime, taken);
    return taken;
  }

  takeBackNewest(amount: number): void {
    this.log.takeBackNewest(amount);
    this.recorder.tookBackNewest(this.id, this.log, amount);
  }

  /** Forgets an open entry, and says whether there was one. */
  remove(entry: Entry): boolean {
    const { isLive } = entry;
    entry.remove();
    if (isLive) this.recorder.removed(this.id, entry);
    return isLive;
  }

  /** Says how long a policy's logs, or with no name the counters, need their runs from now on. */
  retain(policy: string, windowMs: number, elapsedMs: number): void {
    const retention = this.retentions.changed(policy, windowMs, elapsedMs);
    if (!retention) return;
    this.retentions.set(retention);
    this.recorder.retained(this.id, retention);
  }

  /**
   * Visits every entry that is live throughout, pausing after each bucket so that the caller can let other
   * work in. An entry may be visited twice if the table grows meanwhile, or if `visit` removes one, as it may.
   */
  *walk(now: () => Moment, visit: (entry: Entry) => void): Generator<void> {
    const { table } = this;
    this.walks++;
    try {
      for (let bucket = 0; bucket < table.buckets.count; bucket++) {
        for (let address = table.buckets.get(bucket); address;) {
          const { size } = table;
          const entry = this.openAt(address, now());
          if (entry.isLive) visit(entry);
          address = table.size === size ? table.next(address) : table.buckets.get(bucket);
        }
        yield;
      }
    } finally {
      this.walks--;
    }
  }

  /** Frees expired entries and unused room. Pauses after each bucket, with whether it freed anything. */
  *sweep(now: () => Moment): Generator<boolean> {
    for (let bucket = 0; bucket < this.table.buckets.count; bucket++) {
      let hasFreed = false;
      for (let address = this.table.buckets.get(bucket); address;) {
        const entry = this.openAt(address, now());
        if (entry.isLive && !(entry instanceof StoredLog && entry.shrink())) {
          address = this.table.next(address);
          continue;
        }
        if (!entry.isLive) entry.remove();
        hasFreed = true;
        address = this.table.buckets.get(bucket); // Freeing may have moved the rest of the chain.
      }
      yield hasFreed;
    }
    while (this.walks === 0 && this.table.shrink()) yield true;
  }

  /** Gives back all memory. The shard is not used again. */
  release(): void {
    this.table.release();
  }

  private openAt(address: number, now: Moment): Entry {
    const { table, visitedKey } = this;
    const label = table.read(address, visitedKey);
    const hash = table.hashAt(address);
    if (!isLog(label)) return this.value.openAt(address, hash, visitedKey, label, now);
    return this.log.openAt(address, hash, visitedKey, this.retentions.ofLabel(label)!, now);
  }
}
