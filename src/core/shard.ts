import { KeyBytes } from "./key-bytes.js";
import { LogTable } from "./log-table.js";
import type { Memory } from "./memory.js";
import { Retentions, type Retention } from "./retention.js";
import { StoredLog } from "./stored-log.js";
import type { Moment } from "./timeline.js";

/** Told of each change just after it is made, with the log open. */
export interface Recorder {
  /** Asked before a caller's write, which it refuses by throwing. */
  claimRoom(key: KeyBytes): void;
  /** `isFirst`: the log was absent or had expired, so nothing recorded earlier belongs to it. */
  added(shard: number, log: StoredLog, time: number, amount: number, isFirst: boolean): void;
  tookBack(shard: number, log: StoredLog, time: number, amount: number): void;
  tookBackNewest(shard: number, log: StoredLog, amount: number): void;
  removed(shard: number, log: StoredLog): void;
  /** The log is now wholly as it stands. */
  state(shard: number, log: StoredLog): void;
  retained(shard: number, retention: Retention): void;
}

/** A key, encoded, and the shard that it belongs to. */
export interface Place {
  readonly shard: Shard;
  readonly key: KeyBytes;
}

/** Some keys' counters and logs. Every change that an answer could show goes through here. */
export class Shard {
  readonly retentions = new Retentions();
  /** The open log: each `open`, and each step of a walk, moves it. */
  readonly log: StoredLog;
  readonly table: LogTable;
  private readonly visitedKey = new KeyBytes();
  private walks = 0;

  constructor(
    readonly id: number,
    memory: Memory,
    private readonly recorder: Recorder,
  ) {
    this.table = new LogTable(memory);
    this.log = new StoredLog(this.table);
  }

  /** Counters and logs in memory, the expired but unswept included. */
  get size(): number {
    return this.table.size;
  }

  get liveBytes(): number {
    return this.table.arena.liveBytes;
  }

  /** The retention of each log that a key has: all of them, or just over `most`. */
  retentionsOf(key: KeyBytes, most: number): Retention[] {
    return this.table.labelsOf(key, most).map((label) => this.retentions.ofLabel(label)!);
  }

  /** Throws if the journal has no room for a write to the open log. */
  claimRoom(): void {
    if (!this.log.isUnbounded) this.recorder.claimRoom(this.log.key);
  }

  /** Adds to the open log. `isStamped`: the caller gave the time. */
  add(time: number, amount: number, isStamped: boolean, basis: number): void {
    const { log } = this;
    if (log.mustAdopt(isStamped)) this.adoptServerClock();
    const isFirst = !log.isLive;
    log.record(time, amount, isStamped, basis);
    this.recorder.added(this.id, log, time, amount, isFirst);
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
    this.claimRoom();
    const taken = this.log.takeBack(time, amount);
    if (taken > 0) this.recorder.tookBack(this.id, this.log, time, taken);
    return taken;
  }

  takeBackNewest(amount: number): void {
    this.claimRoom();
    this.log.takeBackNewest(amount);
    this.recorder.tookBackNewest(this.id, this.log, amount);
  }

  /** Forgets the open log, and says whether there was one. */
  remove(): boolean {
    const { isLive } = this.log;
    this.log.remove();
    if (isLive) this.recorder.removed(this.id, this.log);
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
   * Visits every log that is live throughout, pausing after each bucket so that the caller can let
   * other work in. A log may be visited twice if the table grows meanwhile.
   */
  *walk(now: () => Moment, visit: (log: StoredLog) => void): Generator<void> {
    this.walks++;
    try {
      for (let bucket = 0; bucket < this.table.buckets.count; bucket++) {
        for (let address = this.table.buckets.get(bucket); address; address = this.table.next(address)) {
          if (this.openAt(address, now()).isLive) visit(this.log);
        }
        yield;
      }
    } finally {
      this.walks--;
    }
  }

  /** Frees expired logs and unused room. Pauses after each bucket, with whether it freed anything. */
  *sweep(now: () => Moment): Generator<boolean> {
    for (let bucket = 0; bucket < this.table.buckets.count; bucket++) {
      let hasFreed = false;
      for (let address = this.table.buckets.get(bucket); address;) {
        const log = this.openAt(address, now());
        if (log.isLive && !log.shrink()) {
          address = this.table.next(address);
          continue;
        }
        if (!log.isLive) log.remove();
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

  private openAt(address: number, now: Moment): StoredLog {
    const { table, visitedKey } = this;
    const retention = this.retentions.ofLabel(table.read(address, visitedKey))!;
    return this.log.openAt(address, table.hashAt(address), visitedKey, retention, now);
  }
}
