import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { WeirError } from "../core/errors.js";
import type { Memory } from "../core/memory.js";
import { Shard, type Entry } from "../core/shard.js";
import { AS_STORED, type Moment } from "../core/timeline.js";
import type { Clock } from "./clock.js";
import { ElapsedClock } from "./elapsed-clock.js";
import { GroupCommit } from "./group-commit.js";
import { UnusableJournal, WAYS_OUT, type Journal } from "./journal.js";
import { RecordWriter } from "./record-writer.js";
import { Replay } from "./replay.js";
import { fitsSnapshot, isSnapshotDue, spareBytesOf } from "./room.js";
import { inSlices } from "./slices.js";

const UPKEEP_INTERVAL_MS = 1000;
/** Between slices of a sweep, for one shard. Sixteen then take about 1% of the time, in one ledger or in many. */
const REST_MS = 800;
const TIGHT_REST_MS = 32;
/** Without it a snapshot takes all the time that calls leave, and a backlog is slow to clear. */
const SNAPSHOT_REST_MS = 1;

/** The longest window of each policy and, under the empty name, the counter's retention. */
export type Windows = ReadonlyMap<string, number>;

export interface LedgerOptions {
  readonly journal: Journal;
  readonly shardIds: readonly number[];
  readonly memory: Memory;
  readonly clock: Clock;
  readonly logger: Logger;
  /** Read now and then. A change that must count at once comes through `retain`. */
  readonly windows: () => Windows;
  /** The ledger has stopped for good. Close it, and open another to go on from what was committed. */
  readonly onFailure: (cause: unknown) => void;
}

/** Some shards and the journal that they share: it replays, commits, compacts and sweeps them. */
export class Ledger {
  /** By id, with gaps for the shards that are elsewhere. */
  readonly shards: (Shard | undefined)[] = [];
  /** Whether the journal takes callers' writes. */
  hasRoom = true;
  onRoomChange: (() => void) | undefined;
  private readonly own: Shard[];
  private readonly records = new RecordWriter();
  private readonly commits: GroupCommit;
  private stopped: WeirError | undefined;
  private snapshotting: Promise<void> | undefined;
  /** How much of the snapshot under way has been written. */
  private snapshotBytes = 0;
  private owesSnapshot = false;
  private checkedBytes = 0;
  private isOpen = false;
  /** Set once the replay has said where time stood. */
  private clock!: ElapsedClock;

  private constructor(private readonly options: LedgerOptions) {
    const { journal, memory } = options;
    this.own = options.shardIds.map((id) => (this.shards[id] = new Shard(id, memory, this.records)));
    this.commits = new GroupCommit(
      this.records,
      journal,
      () => this.now().elapsedMs,
      (cause) => this.fail(cause),
    );
  }

  /** Rebuilds the shards from the journal. If that fails, the journal is closed. */
  static async open(options: LedgerOptions): Promise<Ledger> {
    const ledger = new Ledger(options);
    try {
      await ledger.replay();
    } catch (error) {
      await ledger.close();
      throw error;
    }
    ledger.isOpen = true;
    ledger.retain(options.windows());
    ledger.inBackground(ledger.keepUp());
    return ledger;
  }

  readonly now = (): Moment => this.clock.now();

  get liveBytes(): number {
    return this.own.reduce((sum, shard) => sum + shard.liveBytes, 0);
  }

  /** Throws NOT_SERVING once the ledger has stopped. Call it before touching a shard. */
  checkServing(): void {
    if (this.stopped) throw this.stopped;
  }

  /** Settles once every change so far is committed. A reply waits for this, even one that changed nothing. */
  committed(): Promise<void> {
    this.manageRoom();
    return this.commits.committed();
  }

  retain(windows: Windows): void {
    if (this.stopped) return;
    const { elapsedMs } = this.now();
    for (const shard of this.own) {
      for (const [policy, windowMs] of windows) shard.retain(policy, windowMs, elapsedMs);
    }
    this.inBackground(this.committed());
  }

  /** Visits every live entry, at least once, in slices that stall nobody. */
  walk(
    visit: (entry: Entry, shard: Shard) => void,
    pause: () => Promise<unknown>,
    isWanted: (shard: Shard) => boolean = () => true,
  ): Promise<void> {
    this.checkServing();
    const steps = this.eachShard((shard) =>
      isWanted(shard) ? shard.walk(this.now, (entry) => visit(entry, shard)) : [],
    );
    return inSlices(steps, () => this.unlessStopped(pause()));
  }

  /** Writes the whole state into the journal and drops what came before, unless that is under way. */
  snapshot(): Promise<void> {
    return (this.snapshotting ??= this.writeSnapshot().finally(() => {
      this.snapshotting = undefined;
      this.manageRoom();
    }));
  }

  /** Takes a snapshot as soon as there is room for one. */
  rewrite(): void {
    this.owesSnapshot = true;
    this.checkedBytes = 0;
    this.manageRoom();
  }

  /** Stops taking calls, commits those taken, and gives back the memory. */
  async close(): Promise<void> {
    this.stop();
    await Promise.allSettled([this.committed(), this.snapshotting]);
    for (const shard of this.own.splice(0)) shard.release();
    await this.options.journal.close();
  }

  private async replay(): Promise<void> {
    const { journal, clock, memory, windows } = this.options;
    const replay = new Replay(this.shards);
    for (const { table } of this.own) table.isUnbounded = true;
    let sweptBytes = 0;
    await journal.open((group) => {
      replay.apply(group);
      // Keys that came and went must not pile up here. This frees only what had expired by that commit.
      if (!memory.isTight || memory.usedBytes < sweptBytes + memory.maxBytes / 8) return;
      const then = { ...AS_STORED, elapsedMs: replay.elapsedMs };
      for (const steps = this.sweep(() => then); !steps.next().done;);
      sweptBytes = memory.usedBytes;
    });
    for (const { table } of this.own) table.isUnbounded = false;
    if (!replay.isWhole) {
      throw new UnusableJournal(`the journal's oldest part is missing. ${WAYS_OUT}`);
    }
    const { elapsedMs, anchor } = replay;
    const stored = replay.groups === 0 ? undefined : { elapsedMs, anchor, ageMs: journal.ageMs };
    this.clock = new ElapsedClock(clock, stored, () => this.recordAnchor());

    if (stored) {
      this.recordAnchor();
    } else {
      await this.commits.beginSnapshot(() => this.records.snapshotBegan(this.clock.anchor, this.own));
      this.records.snapshotEnded();
    }
    this.retain(windows());
    if (memory.isTight) await inSlices(this.sweep(), () => nextTurn());
    await this.committed();
  }

  private recordAnchor(): void {
    this.records.anchored(this.clock.anchor);
    this.inBackground(this.commits.committed());
  }

  /** Works out what writes may still take, and starts a snapshot if one is due and fits. */
  private manageRoom(): void {
    const { records, options } = this;
    const { journal, logger } = options;
    if (!this.isOpen || (journal.bytes === this.checkedBytes && records.spareBytes > 0)) return;
    this.checkedBytes = journal.bytes;
    const { liveBytes } = this;
    const keptBytes = records.length + Math.max(0, liveBytes - this.snapshotBytes);
    records.spareBytes = spareBytesOf(journal, keptBytes, !this.hasRoom);
    const isDue = this.owesSnapshot || isSnapshotDue(journal, liveBytes, this.own.length);
    if (isDue && !this.snapshotting && fitsSnapshot(journal, liveBytes)) this.inBackground(this.snapshot());

    if (this.hasRoom === records.spareBytes > 0) return;
    this.hasRoom = !this.hasRoom;
    const sizes = { journalBytes: journal.bytes, freeBytes: journal.freeBytes, liveBytes };
    if (this.hasRoom) logger.info(sizes, "the journal has room for writes again");
    else logger.error(sizes, "the journal is nearly out of room; writes get UNAVAILABLE until it has more");
    this.onRoomChange?.();
  }

  private async writeSnapshot(): Promise<void> {
    const { journal, logger } = this.options;
    this.checkServing();
    this.owesSnapshot = false;
    await this.unlessStopped(
      this.commits.beginSnapshot(() => this.records.snapshotBegan(this.clock.anchor, this.own)),
    );
    await this.walk(
      (entry, shard) => {
        this.snapshotBytes += this.records.copy(shard.id, entry);
      },
      () => Promise.all([this.committed(), sleep(SNAPSHOT_REST_MS)]),
    );
    this.records.snapshotEnded();
    await this.committed();
    await journal.dropBeforeSnapshot();
    this.snapshotBytes = 0;
    logger.debug({ journalBytes: journal.bytes }, "compacted the journal");
  }

  /** Sweeps at leisure; faster if memory or disk is tight, and without rest while it is finding much to free. */
  private async keepUp(): Promise<never> {
    const rest = (ms: number): Promise<void> =>
      this.unlessStopped(ms === 0 ? nextTurn() : sleep(ms, undefined, { ref: false }));
    for (;;) {
      await rest(UPKEEP_INTERVAL_MS);
      await inSlices(this.sweep(), (steps, freed) => {
        const isTight = this.options.memory.isTight || !this.hasRoom;
        return rest(freed * 10 > steps ? 0 : (isTight ? TIGHT_REST_MS : REST_MS) / this.own.length);
      });
      this.checkedBytes = 0; // The state may have shrunk under an idle journal.
      this.retain(this.options.windows()); // A shortened window's hour may be up.
    }
  }

  private sweep(now = this.now): Generator<boolean> {
    return this.eachShard((shard) => shard.sweep(now));
  }

  private *eachShard<Step>(work: (shard: Shard) => Iterable<Step>): Generator<Step> {
    for (const shard of this.own) yield* work(shard);
  }

  private async unlessStopped(wait: Promise<unknown>): Promise<void> {
    await wait;
    this.checkServing();
  }

  private inBackground(work: Promise<unknown>): void {
    work.catch((cause: unknown) => this.fail(cause));
  }

  /** Stops the ledger as a failed commit does. */
  fail(cause: unknown): void {
    const { isOpen } = this;
    this.stop();
    if (isOpen) this.options.onFailure(cause);
  }

  private stop(): void {
    this.isOpen = false;
    this.stopped = new WeirError("NOT_SERVING", "the key's shard has stopped; nothing was applied");
  }
}
