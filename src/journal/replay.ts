import { MAX_AMOUNT, MAX_NAME_BYTES, MAX_TOTAL, MAX_WINDOW_MS } from "../core/bounds.js";
import { KeyBytes, MAX_KEY_BYTES_LENGTH } from "../core/key-bytes.js";
import type { Shard } from "../core/shard.js";
import type { StoredLog } from "../core/stored-log.js";
import { RecordReader } from "./record-reader.js";
import * as type from "./record-types.js";

const MAX_LABEL = 2 * MAX_WINDOW_MS;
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
  /** The owner's clock at the last commit. */
  clockMs = 0;
  private readonly key = new KeyBytes();
  private terms: type.Terms | undefined;
  private hasBegun = false;
  private hasEnded = false;

  constructor(private readonly shards: readonly (Shard | undefined)[]) {}

  /** Whether the groups so far make up the whole state. */
  get isWhole(): boolean {
    return this.groups === 0 || this.hasEnded;
  }

  /** Throws if the group holds anything that a RecordWriter would not have written. */
  apply(group: Uint8Array): void {
    this.groups++;
    if (!this.hasBegun && group[0] !== type.SNAPSHOT_BEGIN) return;
    const reader = new RecordReader(group);
    this.terms = undefined;
    while (reader.remaining > 0) this.applyRecord(reader.varint(type.ADD, type.TAKE_BACK_NEWEST), reader);
  }

  private applyRecord(recordType: number, reader: RecordReader): void {
    switch (recordType) {
      case type.TERMS:
        this.terms = readTerms(reader);
        return;
      case type.ADD:
      case type.ADD_FIRST:
        if (!this.terms) throw new RangeError("an ADD has no TERMS before it");
        return add(this.openLog(reader, this.terms.label), this.terms, recordType === type.ADD_FIRST);
      case type.TAKE_BACK:
        this.openLog(reader).takeBack(reader.float(0, MAX_AMOUNT), reader.varint(1, MAX_AMOUNT));
        return;
      case type.TAKE_BACK_NEWEST:
        return this.openLog(reader).takeBackNewest(reader.varint(1, MAX_AMOUNT));
      case type.REMOVE:
        return this.openLog(reader).remove();
      case type.STATE:
        return restore(this.openLog(reader), reader);
      case type.RETENTION:
        return retain(this.shardOf(reader), reader);
      case type.CLOCK:
        this.clockMs = Math.max(this.clockMs, reader.float(0, MAX_AMOUNT));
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

  private openLog(reader: RecordReader, label = reader.varint(1, MAX_LABEL)): StoredLog {
    const { log, retentions } = this.shardOf(reader);
    const retention = retentions.ofLabel(label);
    if (!retention) throw new RangeError(`label ${label} has no retention`);
    const length = reader.varint(2, MAX_KEY_BYTES_LENGTH);
    const key = this.key.load(reader.bytes, reader.skip(length), length);
    // The records say when a log starts afresh, so no time is late enough to expire one here.
    return log.open(key, retention, 0);
  }
}

function readTerms(reader: RecordReader): type.Terms {
  return {
    label: reader.varint(1, MAX_LABEL),
    time: reader.float(0, MAX_AMOUNT),
    amount: reader.varint(1, MAX_AMOUNT),
    stampedAt: reader.varint(0, MAX_STAMPED_AT),
    basis: reader.varint(0, MAX_AMOUNT),
  };
}

function add(log: StoredLog, { time, amount, stampedAt, basis }: type.Terms, isFirst: boolean): void {
  if (isFirst) log.clear();
  if (time <= log.newest - log.span) throw new RangeError(`time ${time} is older than its log keeps`);
  log.record(time, amount, stampedAt, basis);
}

function restore(log: StoredLog, reader: RecordReader): void {
  const newest = reader.float(0, MAX_AMOUNT);
  const lastWrite = { stampedAt: reader.varint(0, MAX_STAMPED_AT), basis: reader.varint(0, MAX_AMOUNT) };
  let rest = reader.varint(0, MAX_TOTAL);
  const runs = reader.varint(0, reader.remaining / 2);
  let time = newest - reader.varint(0, newest);
  log.restore(newest, runs, rest, time, lastWrite);
  for (let index = 0; index < runs; index++) {
    time += reader.varint(Math.min(index, 1), newest - time);
    const amount = reader.varint(1, rest);
    log.restoreRun(time, amount);
    rest -= amount;
  }
}

function retain({ retentions }: Shard, reader: RecordReader): void {
  const label = reader.varint(1, Math.max(1, retentions.named.length) * 2 + 1);
  if (label % 2 === 0) throw new RangeError(`label ${label} is an inline window's`);
  const windowMs = reader.varint(1, MAX_WINDOW_MS);
  const floorMs = reader.float(-1, MAX_AMOUNT);
  retentions.set({ label, policy: reader.text(MAX_NAME_BYTES), windowMs, floorMs });
}
