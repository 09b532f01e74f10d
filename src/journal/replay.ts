import { MAX_AMOUNT, MAX_NAME_BYTES, MAX_TOTAL, MAX_WAIT_MS, MAX_WINDOW_MS } from "../core/bounds.js";
import { KeyBytes, MAX_KEY_BYTES_LENGTH } from "../core/key-bytes.js";
import { isInline, MAX_LABEL } from "../core/label.js";
import type { Retention, Retentions } from "../core/retention.js";
import type { Entry, Shard } from "../core/shard.js";
import { BOOKED, StoredLog, type Header } from "../core/stored-log.js";
import { lengthOfValue, MIN_VALUE_BYTES, StoredValue } from "../core/stored-value.js";
import { AS_STORED, OWN_CLOCK, SERVER_CLOCK } from "../core/timeline.js";
import { FORMAT_1_ANCHOR, MAX_STEPS, type Anchor } from "./elapsed-clock.js";
import { RecordReader } from "./record-reader.js";
import * as type from "./record-types.js";

/** A booking or a lease puts a run this far past the latest timestamp. */
const MAX_AHEAD_MS = MAX_WAIT_MS + MAX_WINDOW_MS;
const MAX_TIME = MAX_AMOUNT + 2 * MAX_AHEAD_MS;
const MAX_STAMPED_AT = 0xffff_ffff;

/**
 * Rebuilds shards from their records, and judges nothing again.
 *
 * A snapshot is taken in slices while calls go on, so a log may have ordinary records on both sides of
 * its STATE. A STATE replaces the log, which makes that harmless: nothing counts twice. What comes
 * before the first snapshot is the remains of a compaction, and is passed over.
 */
export class Replay {
  groups = 0;
  /** At the last commit. */
  elapsedMs = 0;
  anchor = FORMAT_1_ANCHOR;
  private readonly key = new KeyBytes();
  private terms: type.Terms | undefined;
  protected hasBegun = false;
  hasEnded = false;

  constructor(private readonly shards: readonly (Shard | undefined)[]) {}

  /** Whether the groups so far make up the whole state. */
  get isWhole(): boolean {
    return this.groups === 0 || this.hasEnded;
  }

  /** Throws if the group holds anything that a RecordWriter would not have written. */
  apply(group: Uint8Array): void {
    for (const reader = this.begin(group); reader.remaining > 0;) this.applyNext(reader);
  }

  /** The same, a record at a time, for a replay that must not hold up callers. */
  *applyInSteps(group: Uint8Array): Generator<void> {
    for (const reader = this.begin(group); reader.remaining > 0;) yield this.applyNext(reader);
  }

  private begin(group: Uint8Array): RecordReader {
    this.groups++;
    this.terms = undefined;
    return new RecordReader(this.hasBegun || group[0] === type.SNAPSHOT_BEGIN ? group : new Uint8Array());
  }

  private applyNext(reader: RecordReader): void {
    const recordType = reader.varint(type.ADD, type.VALUE);
    switch (recordType) {
      case type.TERMS:
      case type.TERMS_1:
        this.terms = readTerms(reader, recordType === type.TERMS_1);
        return;
      case type.ADD:
      case type.ADD_FIRST:
        if (!this.terms) throw new RangeError("an ADD has no TERMS before it");
        return this.add(this.openLog(reader, this.terms.label), this.terms, recordType === type.ADD_FIRST);
      case type.TAKE_BACK:
        this.openLog(reader).takeBack(reader.float(0, MAX_TIME), reader.varint(1, MAX_AMOUNT));
        return;
      case type.TAKE_BACK_NEWEST:
        return this.openLog(reader).takeBackNewest(reader.varint(1, MAX_AMOUNT));
      case type.REMOVE:
        return this.open(reader).remove();
      case type.VALUE:
        return store(this.open(reader), reader);
      case type.STATE:
      case type.STATE_1:
        return restore(this.openLog(reader), reader, recordType === type.STATE_1);
      case type.RETENTION:
      case type.RETENTION_1:
        return this.retain(this.shardOf(reader), reader, recordType === type.RETENTION_1);
      case type.ANCHOR:
        this.anchor = readAnchor(reader);
        return;
      case type.CLOCK:
        this.elapsedMs = Math.max(this.elapsedMs, reader.float(0, MAX_AMOUNT));
        return;
      case type.SNAPSHOT_BEGIN:
        this.hasBegun = true;
        return;
      case type.SNAPSHOT_END:
        this.hasEnded = true;
    }
  }

  private shardOf(reader: RecordReader): Shard {
    const id = reader.varint(0, 0xff);
    const shard = this.shards[id];
    if (!shard) throw new RangeError(`shard ${id} is not one of this journal's`);
    return shard;
  }

  /** The records say when an entry starts afresh, so none expires here. */
  private open(reader: RecordReader, label = reader.varint(1, MAX_LABEL)): Entry {
    const shard = this.shardOf(reader);
    this.retentionOf(shard.retentions, label);
    const length = reader.varint(2, MAX_KEY_BYTES_LENGTH);
    const key = this.key.load(reader.bytes, reader.skip(length), length);
    return shard.open(key, label, AS_STORED);
  }

  private openLog(reader: RecordReader, label?: number): StoredLog {
    const entry = this.open(reader, label);
    if (entry instanceof StoredLog) return entry;
    throw new RangeError(`label ${entry.label} is not a log's`);
  }

  private add(log: StoredLog, terms: type.Terms, isFirst: boolean): void {
    const { time, amount, clock, stampedAt, basis, aheadMs } = terms;
    if (isFirst) log.clear();
    if (aheadMs === 0 && time <= log.newest - log.span) this.meetOldTime(log, time);
    log.write(time, amount, clock, stampedAt, basis, aheadMs);
  }

  private retain({ retentions }: Shard, reader: RecordReader, isFormat1: boolean): void {
    const label = reader.varint(1, 2 * MAX_WINDOW_MS);
    if (isInline(label)) throw new RangeError(`label ${label} is an inline window's`);
    if (label > retentions.nextLabel) this.retentionOf(retentions, label - 2);
    const windowMs = reader.varint(1, MAX_WINDOW_MS);
    const floorMs = reader.float(-1, MAX_AMOUNT);
    const policy = reader.text(MAX_NAME_BYTES);
    const wantedMs = isFormat1 ? windowMs : reader.varint(1, windowMs);
    const shortenAtMs = isFormat1 ? 0 : reader.float(0, MAX_AMOUNT);
    retentions.set({ label, policy, windowMs, wantedMs, shortenAtMs, floorMs });
  }

  // These two fail only if earlier records are missing, which a salvage has to live with.

  protected retentionOf(retentions: Retentions, label: number): Retention {
    const retention = retentions.ofLabel(label);
    if (!retention) throw new RangeError(`label ${label} has no retention`);
    return retention;
  }

  protected meetOldTime(log: StoredLog, time: number): void {
    throw new RangeError(`time ${time} is older than its log keeps, whose newest is ${log.newest}`);
  }
}

function readTerms(reader: RecordReader, isFormat1: boolean): type.Terms {
  const label = reader.varint(1, MAX_LABEL);
  const time = reader.float(0, MAX_TIME);
  const amount = reader.varint(1, MAX_AMOUNT);
  const header = readHeader(reader, isFormat1);
  return { label, time, amount, ...header, aheadMs: header.isBooked ? reader.varint(1, MAX_AHEAD_MS) : 0 };
}

function readHeader(reader: RecordReader, isFormat1: boolean): Header {
  const stated = isFormat1 ? undefined : reader.varint(SERVER_CLOCK, OWN_CLOCK + BOOKED);
  const stampedAt = reader.varint(0, MAX_STAMPED_AT);
  const flags = stated ?? (stampedAt === 0 ? SERVER_CLOCK : OWN_CLOCK);
  const clock = reader.within(flags & ~BOOKED, SERVER_CLOCK, OWN_CLOCK);
  return { clock, isBooked: flags >= BOOKED, stampedAt, basis: reader.varint(0, MAX_AMOUNT) };
}

function store(entry: Entry, reader: RecordReader): void {
  if (!(entry instanceof StoredValue)) throw new RangeError(`label ${entry.label} is not a value's`);
  const { bytes } = reader;
  const at = reader.skip(MIN_VALUE_BYTES);
  const length = lengthOfValue(bytes.view, at);
  reader.within(bytes.view.getUint8(at), SERVER_CLOCK, OWN_CLOCK);
  reader.skip(length - MIN_VALUE_BYTES);
  entry.store(bytes, at, length);
}

function readAnchor(reader: RecordReader): Anchor {
  const signed = (): number => reader.float(-Number.MAX_SAFE_INTEGER, Number.MAX_SAFE_INTEGER);
  return {
    bootId: reader.text(MAX_NAME_BYTES),
    bootMs: signed(),
    steps: Array.from({ length: reader.varint(1, MAX_STEPS) }, () => ({
      atMs: signed(),
      offsetMs: signed(),
    })),
  };
}

function restore(log: StoredLog, reader: RecordReader, isFormat1: boolean): void {
  const newest = reader.float(0, MAX_TIME);
  const header = readHeader(reader, isFormat1);
  let rest = reader.varint(0, MAX_TOTAL);
  const runs = reader.varint(0, reader.remaining / 2);
  let time = newest - reader.varint(0, newest);
  log.restore(newest, runs, rest, time, header);
  for (let index = 0; index < runs; index++) {
    time += reader.varint(Math.min(index, 1), newest - time);
    const amount = reader.varint(1, rest);
    log.restoreRun(time, amount);
    rest -= amount;
  }
}
