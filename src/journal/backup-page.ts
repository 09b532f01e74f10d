// A page of a backup is a group of journal records that stands alone: a snapshot of some of one shard's entries,
// with the retentions and the clock that they need. So a backup has no encoding of its own.
import { CLOCK_SLACK_MS } from "../core/bounds.js";
import { Bytes } from "../core/bytes.js";
import { messageOf, WeirError } from "../core/errors.js";
import { isInline, kindIn, labelFor, nameIn } from "../core/label.js";
import { Memory } from "../core/memory.js";
import { Shard, type Entry } from "../core/shard.js";
import { StoredLog } from "../core/stored-log.js";
import { setWrittenAt, type StoredValue } from "../core/stored-value.js";
import { AS_STORED, SERVER_CLOCK, type Moment } from "../core/timeline.js";
import { RecordWriter } from "./record-writer.js";
import { Replay } from "./replay.js";

/** Reading a page of this size takes about a millisecond. A single long log can make a page far larger. */
const PAGE_BYTES = 96 * 1024;

/** About what a run takes in memory. */
const RUN_BYTES = 8;

/** Gathers one shard's entries into pages. */
export class PageWriter {
  private readonly records = new RecordWriter();
  /** Of the page's entries. They follow a head, whose length depends on the number of policies. */
  private bytes = 0;
  /** How many labels the page has told the meaning of. */
  private labels = 0;
  entries = 0;

  constructor(private readonly shard: Shard) {}

  get isFull(): boolean {
    return this.bytes >= PAGE_BYTES;
  }

  add(entry: Entry, now: Moment): void {
    const { records, shard } = this;
    if (this.labels !== shard.retentions.named.length) this.begin(now);
    this.bytes += records.copy(shard.id, entry);
    this.entries++;
  }

  /** Ends the page, and starts the next. */
  take(now: Moment): Buffer {
    // Again, in case the clock has stepped or a policy has changed since the page began.
    this.begin(now);
    this.records.snapshotEnded();
    this.bytes = this.labels = this.entries = 0;
    return Buffer.from(this.records.take(now.elapsedMs));
  }

  private begin({ offsetMs }: Moment): void {
    this.records.snapshotBegan({ bootId: "", bootMs: 0, steps: [{ atMs: 0, offsetMs }] }, [this.shard]);
    this.labels = this.shard.retentions.named.length;
  }
}

/** Holds the pages that are being restored. It is outside --max-memory, and each restore has one page in it. */
const SCRATCH_MEMORY = new Memory(Infinity);
/** A page's own shard is only ever replayed into, so it records nothing. */
const NO_RECORDS = new RecordWriter();

/** A page, read into a shard of its own, from which its entries can be copied to a real one. */
export class Page {
  private readonly source: Shard;
  private readonly replay: Replay;

  /** `release` must follow. */
  constructor(shardId: number) {
    this.source = new Shard(shardId, SCRATCH_MEMORY, NO_RECORDS);
    this.source.table.isUnbounded = true;
    this.replay = new Replay(Object.assign([], { [shardId]: this.source }));
  }

  /** Throws INVALID_FIELD if the bytes are no page of this shard. */
  *read(bytes: Uint8Array): Generator<void> {
    try {
      yield* this.replay.applyInSteps(bytes);
      if (!this.replay.hasEnded) throw new RangeError("the page has no end");
    } catch (error) {
      const message = `part is not a page of a backup of shard ${this.source.id}: ${messageOf(error)}`;
      throw new WeirError("INVALID_FIELD", message);
    }
  }

  release(): void {
    this.source.release();
  }

  /**
   * Visits each entry that still matters, given the time since the backup by the wall clocks. `exists` says whether
   * `target` has it already, and `copy` puts it there, or throws and changes nothing.
   */
  walk(
    target: Shard,
    now: () => Moment,
    visit: (exists: boolean, copy: () => void) => void,
  ): Generator<void> {
    const { elapsedMs, offsetMs } = now();
    const { elapsedMs: takenAtMs, anchor } = this.replay;
    const sinceMs = Math.max(0, elapsedMs + offsetMs - (takenAtMs + anchor.steps[0]!.offsetMs));
    /** From the source's elapsed time to the target's. */
    const shiftMs = elapsedMs - sinceMs - takenAtMs;
    const then = { elapsedMs: elapsedMs - shiftMs, offsetMs: offsetMs + shiftMs, steps: [] };
    return this.source.walk(
      () => then,
      (entry) => {
        const label = this.labelIn(target, entry.label);
        const exists = label !== undefined && target.open(entry.key, label, now()).isLive;
        visit(exists, () => {
          const bytes = entry instanceof StoredLog ? entry.count * RUN_BYTES : entry.length;
          target.claimRoom(entry.key, bytes);
          target.table.checkRoom(entry.key, bytes, "new key");
          const copy = target.open(
            entry.key,
            label ?? this.addLabel(target, entry.label, elapsedMs),
            AS_STORED,
          );
          target.unbounded(() => {
            if (entry instanceof StoredLog) copyLog(entry, copy as StoredLog, offsetMs, shiftMs);
            else copyValue(entry, copy as StoredValue, shiftMs);
          });
          target.replaced(copy);
        });
      },
    );
  }

  /** Each shard numbers its policies in its own way. There is none for a policy that it has never had. */
  private labelIn({ retentions }: Shard, label: number): number | undefined {
    if (isInline(label)) return label;
    const own = retentions.ofPolicy(this.source.retentions.ofLabel(label)!.policy);
    return own && labelFor(kindIn(label), own.label);
  }

  /** The usage is kept for a policy that the target has not loaded yet. */
  private addLabel(target: Shard, label: number, elapsedMs: number): number {
    const { policy, windowMs } = this.source.retentions.ofLabel(nameIn(label))!;
    target.retain(policy, windowMs, elapsedMs);
    return this.labelIn(target, label)!;
  }
}

function copyValue(value: StoredValue, copy: StoredValue, shiftMs: number): void {
  const { length } = value;
  const body = new Bytes(Buffer.allocUnsafe(length));
  value.copyTo(body, 0);
  setWrittenAt(body.view, 0, value.writtenAtMs + shiftMs);
  copy.store(body, 0, length);
}

/** `copy` is open as it is stored, and `log` shows its times as callers will see them. */
function copyLog(log: StoredLog, copy: StoredLog, offsetMs: number, shiftMs: number): void {
  const { clock, isBooked, isCounter, count } = log;
  const isElapsed = clock === SERVER_CLOCK;
  const shift = isElapsed ? Math.floor(offsetMs / (isCounter ? 1000 : 1)) : 0;
  // Runs that had left their window stay gone, whatever the window is here.
  const first = isElapsed ? log.indexAfter(Math.max(log.floor, log.now - log.span, shift - 1)) : 0;
  const stampedAt = log.stampedAt && Math.max(1, log.stampedAt + Math.ceil(shiftMs / 1000));
  const basis = isCounter ? Math.max(0, oldestSecondOf(log) - shift) : log.basis;
  const newest = Math.max(0, log.newest - shift);
  const oldest = first < count ? log.timeAt(first) - shift : newest;
  copy.restore(newest, count - first, log.sumFrom(first), oldest, { clock, isBooked, stampedAt, basis });
  for (let index = first; index < count; index++) {
    const amount = log.amountAt(index);
    if (amount > 0) copy.restoreRun(log.timeAt(index) - shift, amount);
  }
}

/** The first second that the copy is sure to have all the hits of. */
function oldestSecondOf(log: StoredLog): number {
  if (!log.isOnServerClock) return log.oldestSecond;
  const byExpiry = log.unixOf(log.retention.floorMs - CLOCK_SLACK_MS);
  return Math.max(log.oldestSecond, byExpiry + 1, log.now - log.span + 1);
}
