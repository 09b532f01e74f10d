import { blockBytesFor, offsetIn, type Address } from "./arena.js";
import { CLOCK_SLACK_MS, MAX_AMOUNT, SERVER_GRACE_MS, STAMPED_GRACE_MS } from "./bounds.js";
import { Bytes } from "./bytes.js";
import { FieldReader, FieldWriter } from "./fields.js";
import { KeyBytes } from "./key-bytes.js";
import { kindIn, LOCKOUT, RECEIPT } from "./label.js";
import { bodyOffset, type LogTable } from "./log-table.js";
import {
  AS_STORED,
  CALLERS_CLOCK,
  clockOf,
  MILLISECONDS,
  SERVER_CLOCK,
  type Moment,
  type Timeline,
} from "./timeline.js";

// A block's body, which the journal holds just as it is:
//
//   0       1        4           10
//   | clock | length | writtenAt | lifetime | stamp | basis | the kind's own fields ...
//     u8      u24      i48         varint     varint  varint
//
// `writtenAt` is elapsed time, which a restore can make negative. Only a value whose callers keep its time has a `stamp`. A kind stores its times
// as distances from the last write, so they follow a step of the wall clock, and can move to another server.
const WRITTEN_AT = 4;
const FIELDS = 10;
export const MIN_VALUE_BYTES = FIELDS + 2;

/** By clock: how long a value outlives its lifetime, since a call that is late may still need it. */
const GRACE_MS = [SERVER_GRACE_MS, CLOCK_SLACK_MS, STAMPED_GRACE_MS];

/** Where the next value is put together. Nothing awaits between `begin` and `save`. */
const DRAFT = new FieldWriter();

/**
 * A cursor on an entry that is small, and so is replaced whole at each change. What its fields mean is its kind's
 * business: expiry, the journal and backups need only the header. One that has expired reads as absent.
 */
export class StoredValue implements Timeline {
  key!: KeyBytes;
  label = NaN;
  isLive = false;
  /** The time of the last write, as callers see it. */
  newest = -Infinity;
  writtenAtMs = NaN;
  /** For how long after that write it matters. */
  lifetimeMs = NaN;
  /** The limit or the tier of the last write, which Inspect shows. */
  basis = NaN;
  /** At the kind's first field, once it is open and live. Good until the table next changes. */
  readonly fields = new FieldReader();

  private readonly qualified = new KeyBytes();
  private moment = AS_STORED;
  private address: Address = 0;
  private hash = 0;
  private clock = SERVER_CLOCK;

  constructor(private readonly table: LogTable) {}

  /** `key` must stay as it is while the value is open. */
  open(baseKey: KeyBytes, label: number, now: Moment, qualifier = ""): this {
    const key = qualifier === "" ? baseKey : this.qualified.qualify(baseKey, qualifier, false);
    const hash = this.table.hashOf(key, label);
    return this.openAt(this.table.find(key, label, hash), hash, key, label, now);
  }

  /** Finds the same entry again, after writes that may have moved it. */
  reopen(): this {
    const { key, label, hash } = this;
    return this.openAt(this.table.find(key, label, hash), hash, key, label, this.moment);
  }

  openAt(address: Address, hash: number, key: KeyBytes, label: number, now: Moment): this {
    if (this.key !== key) this.key = key;
    if (this.moment !== now) this.moment = now;
    this.label = label;
    this.hash = hash;
    this.address = address;
    if (address === 0 || !this.readHeader()) {
      this.isLive = false;
      this.newest = -Infinity;
    }
    return this;
  }

  get isOnServerClock(): boolean {
    return this.isLive && this.clock === SERVER_CLOCK;
  }

  /** The server's clock. */
  get now(): number {
    return this.moment.elapsedMs + this.moment.offsetMs;
  }

  /** The server's clock, unless callers keep the value's time. */
  get present(): number {
    return this.isOnServerClock ? this.now : this.newest;
  }

  /** The elapsed time since the last write. */
  get ageMs(): number {
    return this.moment.elapsedMs - this.writtenAtMs;
  }

  /** Shows the value as a call on the server's clock must see it. A stamp that was ahead counts as made when it came. */
  readAtServerClock(): void {
    if (!this.isLive || this.clock === SERVER_CLOCK) return;
    const cameAt = this.writtenAtMs + this.moment.offsetMs;
    // The stamp was near the server's clock when it came, so that clock must have stepped forward since.
    const hasStepped = this.clock === CALLERS_CLOCK && this.newest < cameAt - CLOCK_SLACK_MS;
    if (hasStepped || this.newest > cameAt) this.newest = cameAt;
  }

  /** Starts the value that `save` will store, as written at `time`. The kind adds its fields. */
  begin(time: number, isStamped: boolean, lifetimeMs: number, basis: number): FieldWriter {
    const clock = isStamped && !this.isOnServerClock ? clockOf(time, this.now, MILLISECONDS) : SERVER_CLOCK;
    const { view } = DRAFT.restart(FIELDS).bytes;
    view.setUint8(0, clock);
    setWrittenAt(view, 0, clock === SERVER_CLOCK ? time - this.moment.offsetMs : this.moment.elapsedMs);
    DRAFT.number(Math.min(Math.max(lifetimeMs, 0), MAX_AMOUNT));
    if (clock !== SERVER_CLOCK) DRAFT.number(time);
    return DRAFT.number(basis);
  }

  /** Throws and changes nothing if there is no memory for it. Open the value again before reading it. */
  save(): void {
    const { bytes, length } = DRAFT;
    bytes.view.setInt32(0, (length << 8) | bytes.view.getUint8(0), true);
    this.store(bytes, 0, length);
  }

  /** Throws unless there is memory for a small value here. */
  checkRoom(): void {
    if (this.address === 0) this.table.checkRoom(this.key, MIN_VALUE_BYTES, "new key");
  }

  /** Replaces the value with a body from `save` or `copyTo`. */
  store(source: Bytes, at: number, length: number): void {
    const { table, key, address: old } = this;
    const oldBytes = old === 0 ? 0 : table.arena.pageOf(old).blockBytes;
    const newBytes = blockBytesFor(bodyOffset(key) + length);
    if (newBytes !== oldBytes) {
      // A lock-out belongs to a known key, so a flood of new ones cannot keep it from starting.
      const isNew = old === 0 && (kindIn(this.label) < LOCKOUT || kindIn(this.label) >= RECEIPT);
      const purpose = table.isUnbounded || newBytes < oldBytes ? "restore" : isNew ? "new key" : "growth";
      const block = table.allocate(key, this.label, this.hash, length, purpose);
      if (old === 0) table.insert(block, purpose);
      this.address = old === 0 ? block : table.replace(old, block);
    }
    const page = table.arena.pageOf(this.address);
    source.copy(at, length, page.bytes, offsetIn(page, this.address) + bodyOffset(key));
    this.isLive = true;
  }

  /** Of the body. */
  get length(): number {
    const page = this.table.arena.pageOf(this.address);
    return lengthOfValue(page.view, offsetIn(page, this.address) + bodyOffset(this.key));
  }

  copyTo(target: Bytes, to: number): void {
    const page = this.table.arena.pageOf(this.address);
    page.bytes.copy(offsetIn(page, this.address) + bodyOffset(this.key), this.length, target, to);
  }

  /** Gives back the value's memory. */
  remove(): void {
    if (this.address !== 0) this.table.remove(this.address);
    this.address = 0;
    this.isLive = false;
  }

  /** Returns whether the value is live. */
  private readHeader(): boolean {
    const page = this.table.arena.pageOf(this.address);
    const { view } = page;
    const body = offsetIn(page, this.address) + bodyOffset(this.key);
    const fields = this.fields.aim(view, body + FIELDS, body + lengthOfValue(view, body));
    const clock = (this.clock = view.getUint8(body));
    this.writtenAtMs = getWrittenAt(view, body);
    this.lifetimeMs = fields.number();
    this.newest = clock === SERVER_CLOCK ? this.writtenAtMs + this.moment.offsetMs : fields.number();
    this.basis = fields.number();
    return (this.isLive = this.ageMs < this.lifetimeMs + GRACE_MS[clock]!);
  }
}

/** Of the body that starts at `body`. */
export function lengthOfValue(view: DataView, body: number): number {
  return view.getUint32(body, true) >>> 8;
}

function getWrittenAt(view: DataView, body: number): number {
  return view.getUint32(body + WRITTEN_AT, true) + view.getInt16(body + WRITTEN_AT + 4, true) * 2 ** 32;
}

export function setWrittenAt(view: DataView, body: number, elapsedMs: number): void {
  view.setUint32(body + WRITTEN_AT, elapsedMs, true);
  view.setInt16(body + WRITTEN_AT + 4, Math.floor(elapsedMs / 2 ** 32), true);
}
