import { Bytes, writeVarint } from "../core/bytes.js";
import { WeirError } from "../core/errors.js";
import { MAX_KEY_BYTES_LENGTH, type KeyBytes } from "../core/key-bytes.js";
import type { Retention } from "../core/retention.js";
import type { Entry, Recorder, Shard } from "../core/shard.js";
import { BOOKED, StoredLog, type Header } from "../core/stored-log.js";
import type { StoredValue } from "../core/stored-value.js";
import type { Anchor } from "./elapsed-clock.js";
import * as type from "./record-types.js";

const BUFFER_BYTES = 256 * 1024;
const MAX_NUMBER_BYTES = 8;
/** Any record but for a STATE's runs or a VALUE's body. */
const MAX_RECORD_BYTES = MAX_KEY_BYTES_LENGTH + 12 * MAX_NUMBER_BYTES;
/** What a write takes, in its own record and again in the next snapshot, apart from its key. */
const WRITE_BYTES = 96;
const NO_ROOM = new WeirError(
  "JOURNAL_FAILED",
  "the journal's storage is nearly full, so writes wait for keys to expire or for more room; nothing was applied",
);

/** Gathers the records of the next group. */
export class RecordWriter implements Recorder {
  /** What `claimRoom` has left to give. */
  spareBytes = Infinity;
  private bytes = Bytes.zeroed(BUFFER_BYTES);
  private spare = Bytes.zeroed(BUFFER_BYTES);
  length = 0;
  private terms: type.Terms | undefined;

  get isEmpty(): boolean {
    return this.length === 0;
  }

  /** Ends the group. Its bytes are good until the next one ends. */
  take(elapsedMs: number): Uint8Array {
    this.begin(type.CLOCK);
    this.float(elapsedMs);
    const { bytes, spare } = this;
    const group = bytes.array.subarray(0, this.length);
    // One huge group should not keep its buffer for ever.
    const isOversized = spare.array.length > 8 * Math.max(BUFFER_BYTES, this.length);
    this.bytes = isOversized ? Bytes.zeroed(BUFFER_BYTES) : spare;
    this.spare = bytes;
    this.length = 0;
    this.terms = undefined;
    return group;
  }

  claimRoom(key: KeyBytes, contentBytes: number): void {
    if (this.spareBytes <= 2 * contentBytes) throw NO_ROOM;
    this.spareBytes -= 2 * key.length + WRITE_BYTES;
  }

  added(
    shard: number,
    log: StoredLog,
    shownTime: number,
    amount: number,
    aheadMs: number,
    isFirst: boolean,
  ): void {
    const { terms } = this;
    const { clock, stampedAt, basis } = log;
    const { label } = log.retention;
    const time = shownTime - log.shift;
    if (
      // With `terms?.time`, V8 would no longer compare these as numbers.
      !terms ||
      terms.time !== time ||
      terms.label !== label ||
      terms.amount !== amount ||
      terms.aheadMs !== aheadMs ||
      terms.clock !== clock ||
      terms.stampedAt !== stampedAt ||
      terms.basis !== basis
    ) {
      this.setTerms({ label, time, amount, aheadMs, clock, isBooked: aheadMs > 0, stampedAt, basis });
    }
    this.begin(isFirst ? type.ADD_FIRST : type.ADD);
    this.key(shard, log.key);
  }

  tookBack(shard: number, log: StoredLog, storedTime: number, amount: number): void {
    this.beginEntry(type.TAKE_BACK, shard, log);
    this.float(storedTime);
    this.varint(amount);
  }

  tookBackNewest(shard: number, log: StoredLog, amount: number): void {
    this.beginEntry(type.TAKE_BACK_NEWEST, shard, log);
    this.varint(amount);
  }

  removed(shard: number, entry: Entry): void {
    this.beginEntry(type.REMOVE, shard, entry);
  }

  retained(shard: number, retention: Retention): void {
    this.begin(type.RETENTION);
    this.varint(shard);
    this.varint(retention.label);
    this.varint(retention.windowMs);
    this.float(retention.floorMs);
    this.text(retention.policy);
    this.varint(retention.wantedMs);
    this.float(retention.shortenAtMs);
  }

  anchored({ bootId, bootMs, steps }: Anchor): void {
    this.begin(type.ANCHOR);
    this.text(bootId);
    this.float(bootMs);
    this.varint(steps.length);
    for (const { atMs, offsetMs } of steps) {
      this.float(atMs);
      this.float(offsetMs);
    }
  }

  /** The entry's real size is taken from the room: once for this record, and once for the next snapshot. */
  state(shard: number, entry: Entry): void {
    this.spareBytes -= 2 * this.copy(shard, entry);
  }

  /** Writes an entry as it stands, for a snapshot or a backup, and returns how many bytes that took. */
  copy(shard: number, entry: Entry): number {
    const { length } = this;
    if (entry instanceof StoredLog) this.log(shard, entry);
    else this.value(shard, entry);
    return this.length - length;
  }

  private value(shard: number, value: StoredValue): void {
    const { length } = value;
    this.beginEntry(type.VALUE, shard, value);
    this.makeRoom(length);
    value.copyTo(this.bytes, this.length);
    this.length += length;
  }

  private log(shard: number, log: StoredLog): void {
    const runs = log.countFilled();
    let time = log.count === 0 ? log.newest : log.timeAt(0);
    let rest = log.sumFrom(0);
    this.beginEntry(type.STATE, shard, log);
    this.float(log.newest - log.shift);
    this.header(log);
    this.varint(rest);
    this.varint(runs);
    this.varint(log.newest - time);
    this.makeRoom(runs * 2 * MAX_NUMBER_BYTES);
    for (let index = 0; index < log.count; index++) {
      const after = log.sumFrom(index + 1);
      if (after === rest) continue;
      const runTime = log.timeAt(index);
      this.varint(runTime - time);
      this.varint(rest - after);
      time = runTime;
      rest = after;
    }
  }

  /** With all that the logs' records need in order to be read. */
  snapshotBegan(anchor: Anchor, shards: readonly Shard[]): void {
    this.begin(type.SNAPSHOT_BEGIN);
    this.anchored(anchor);
    for (const { id, retentions } of shards) {
      for (const retention of retentions.named) this.retained(id, retention);
    }
  }

  snapshotEnded(): void {
    this.begin(type.SNAPSHOT_END);
  }

  private begin(recordType: number): void {
    this.makeRoom(MAX_RECORD_BYTES);
    this.bytes.array[this.length++] = recordType;
  }

  private setTerms(terms: type.Terms): void {
    this.terms = terms;
    this.begin(type.TERMS);
    this.varint(terms.label);
    this.float(terms.time);
    this.varint(terms.amount);
    this.header(terms);
    if (terms.isBooked) this.varint(terms.aheadMs);
  }

  private header({ clock, isBooked, stampedAt, basis }: Header): void {
    this.varint(isBooked ? clock + BOOKED : clock);
    this.varint(stampedAt);
    this.varint(basis);
  }

  private beginEntry(recordType: number, shard: number, { key, label }: Entry): void {
    this.begin(recordType);
    this.varint(label);
    this.key(shard, key);
  }

  private key(shard: number, key: KeyBytes): void {
    const { bytes, length: at } = this;
    bytes.array[at] = shard;
    const start = writeVarint(key.length, bytes.array, at + 1);
    key.bytes.copy(0, key.paddedLength, bytes, start);
    this.length = start + key.length;
  }

  private text(text: string): void {
    const bytes = Buffer.from(text);
    this.varint(bytes.length);
    this.bytes.array.set(bytes, this.length);
    this.length += bytes.length;
  }

  private float(value: number): void {
    this.bytes.view.setFloat64(this.length, value, true);
    this.length += 8;
  }

  private varint(value: number): void {
    this.length = writeVarint(value, this.bytes.array, this.length);
  }

  private makeRoom(needed: number): void {
    if (this.length + needed > this.bytes.array.length) this.grow(needed);
  }

  private grow(needed: number): void {
    const larger = Bytes.zeroed(2 * this.length + needed);
    this.bytes.copy(0, this.length, larger, 0);
    this.bytes = larger;
  }
}
