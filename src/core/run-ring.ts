import type { Bytes } from "./bytes.js";
import { distanceTo, readCell, widthFor, wrappingSum, writeCell, type Width } from "./cell.js";

//   0          8        12       16     17
//   | newest   | head   | count  | form | total | time, before | time, before | ... | correction | ...
//     f64        u32      u32      u8     cell    a ring of runs, the oldest at `head`   cells
//
// `before` is the running total ahead of a run and `total` the one after the last, so the sum of any
// stretch is one subtraction. Times are read as distances from `newest`: most runs take four bytes.
//
// Changing a run's amount changes `before` in every later run. So that this is quick in a long log, each
// stretch of 1,024 slots but the first has a correction, which is added to all of its `before` cells.
// A run that is refunded whole stays where it is, empty, until the ring is next repacked.
const HEAD = 8;
const COUNT = 12;
/** The width of a time in the high four bits, that of a sum in the low four, and PATCHED. */
const FORM = 16;
const TOTAL = 17;
/** A run before the last has been changed since the last repack, so there may be empty runs and corrections. */
const PATCHED = 1;

const STRETCH_BITS = 10;
const STRETCH_SLOTS = 1 << STRETCH_BITS;

const NOWHERE: DataView = new DataView(new ArrayBuffer(0));

/** Writes a ring into new memory, while the old is still there to read. */
export type Fill = (bytes: Bytes, at: number) => void;

/** A cursor on the bytes of one log: its runs by index, oldest first. A subclass finds it memory. */
export abstract class RunRing {
  /** The latest time ever recorded. No run is later. */
  newest = -Infinity;
  count = 0;
  /** Added to each stored time to give the one that is shown. Every time that passes in or out is of that kind. */
  shift = 0;

  /** `newest` as it is stored, and by how much `capAt` has brought it back. */
  protected storedNewest = -Infinity;
  private excess = 0;
  /** The view of `bytes`, which a cursor finds only when it must: in V8, each pointer stored takes time. */
  protected view = NOWHERE;
  private at = 0;
  private ring = 0;
  private stride = 0;
  private head = 0;
  private capacity = 0;
  private timeWidth: Width = 2;
  private sumWidth: Width = 2;

  /** The memory that is attached. */
  protected abstract readonly bytes: Bytes;

  /** Must call `fill` on at least `length` new bytes, then `attach` them; or throw and change nothing. */
  protected abstract relocate(length: number, fill: Fill): void;

  protected attach(view: DataView, at: number, length: number): void {
    const form = view.getUint8(at + FORM);
    const timeWidth = (form >> 4) as Width;
    const sumWidth = (form & 15 & ~PATCHED) as Width;
    const roomBytes = length - TOTAL - sumWidth;
    this.view = view;
    this.at = at;
    this.ring = at + TOTAL + sumWidth;
    this.stride = timeWidth + sumWidth;
    this.storedNewest = view.getFloat64(at, true);
    this.newest = this.storedNewest + this.shift;
    this.excess = 0;
    this.head = view.getInt32(at + HEAD, true);
    this.count = view.getInt32(at + COUNT, true);
    this.timeWidth = timeWidth;
    this.sumWidth = sumWidth;
    this.capacity = ((roomBytes - (roomBytes >> STRETCH_BITS)) / (timeWidth + sumWidth)) | 0;
  }

  /** Becomes an empty log that has no memory yet. */
  protected detach(): void {
    this.newest = this.storedNewest = -Infinity;
    this.head = this.count = this.capacity = this.excess = 0;
    this.timeWidth = this.sumWidth = 2;
  }

  /** How long before `newest` a run is. */
  ageAt(index: number): number {
    const age = distanceTo(this.storedNewest, this.view, this.offsetOf(this.slotOf(index)), this.timeWidth);
    return age > this.excess ? age - this.excess : 0;
  }

  timeAt(index: number): number {
    return this.newest - this.ageAt(index);
  }

  /** The amount in the runs from `index` on. */
  sumFrom(index: number): number {
    if (index >= this.count) return 0;
    const slot = this.slotOf(index);
    return distanceTo(this.totalFor(slot), this.view, this.offsetOf(slot) + this.timeWidth, this.sumWidth);
  }

  amountAt(index: number): number {
    return this.sumFrom(index) - this.sumFrom(index + 1);
  }

  /** `count`, less the runs that are empty. */
  countFilled(): number {
    if (!this.isPatched) return this.count;
    let filled = 0;
    for (let index = 0; index < this.count; index++) if (this.amountAt(index) > 0) filled++;
    return filled;
  }

  get isCapped(): boolean {
    return this.excess > 0;
  }

  /** Shows the runs after `time` as at that time, and changes no byte. Nothing may be added until `restate`. */
  protected capAt(time: number): void {
    if (this.newest <= time) return;
    this.excess += this.newest - time;
    this.newest = time;
  }

  /** Shows every run as so much later that the newest is at `time`, and changes no byte. */
  protected moveUpTo(time: number): void {
    this.shift += time - this.newest;
    this.newest = time;
  }

  /** Stores the times as they are shown, under another shift, and drops the oldest `dropped` runs. */
  protected restate(dropped: number, shift: number): void {
    let index = dropped;
    // The first run at `newest` becomes the last, and so takes in any that were capped.
    for (let age = Infinity; index < this.count && age > 0; index++) {
      age = this.ageAt(index);
      writeCell(this.view, this.offsetOf(this.slotOf(index)), this.timeWidth, this.newest - age - shift);
    }
    this.count = index;
    this.shift = shift;
    this.excess = 0;
    this.advance(dropped, this.newest);
  }

  /** Whether the memory can hold this many runs, with this sum, this far apart. */
  protected holds(runs: number, sum: number, span: number): boolean {
    return runs <= this.capacity && widthFor(sum) <= this.sumWidth && widthFor(span) <= this.timeWidth;
  }

  /** Never so just after `repack`: even rounding up the block of the longest key adds fewer than 64 runs. */
  protected get isMostlyEmpty(): boolean {
    return this.count * 4 + 64 < this.capacity;
  }

  /** Moves to memory that holds `more` runs besides these, with room to grow. Empty runs are left behind. */
  protected repack(more: number, sum: number, span: number): void {
    const timeWidth = Math.max(this.timeWidth, widthFor(span)) as Width;
    const sumWidth = widthFor(sum);
    const stride = timeWidth + sumWidth;
    const count = this.countFilled();
    const ringBytes = stride * (count === 0 ? more : count + Math.max(more, (count >> 2) + 10));
    this.relocate(TOTAL + sumWidth + ringBytes + (ringBytes >> (STRETCH_BITS - 1)), (target, at) => {
      target.view.setUint8(at + FORM, (timeWidth << 4) | sumWidth);
      this.writeHeader(target.view, at, 0, count);
      const isSameForm = count > 0 && !this.isPatched && stride === this.stride && sumWidth === this.sumWidth;
      if (isSameForm) this.copyRuns(target, at + TOTAL);
      else this.rewriteRuns(target.view, at + TOTAL, timeWidth, sumWidth);
    });
    for (let slot = STRETCH_SLOTS; slot < this.capacity; slot += STRETCH_SLOTS) {
      writeCell(this.view, this.correctionOf(slot), sumWidth, 0);
    }
  }

  /** Drops the oldest `dropped` runs and sets the newest time. */
  protected advance(dropped: number, newest: number): void {
    this.head += this.head + dropped >= this.capacity ? dropped - this.capacity : dropped;
    this.count -= dropped;
    this.newest = newest;
    this.storedNewest = newest - this.shift;
    this.writeHeader(this.view, this.at, this.head, this.count);
  }

  protected appendRun(time: number, amount: number): void {
    const { view, timeWidth, sumWidth } = this;
    const slot = this.slotOf(this.count);
    const offset = this.offsetOf(slot);
    writeCell(view, offset, timeWidth, time - this.shift);
    writeCell(view, offset + timeWidth, sumWidth, this.totalFor(slot));
    this.setEnd(this.count + 1, amount);
  }

  /** Puts a run at `index`. There must be room. */
  protected insertRun(index: number, time: number, amount: number): void {
    const later = this.sumFrom(index);
    for (let from = this.count - 1; from >= index; from--) {
      this.setRun(from + 1, this.timeAt(from), this.sumFrom(from));
    }
    this.setRun(index, time, later);
    this.setEnd(this.count + 1, 0);
    this.changeRun(index, amount);
  }

  protected changeRun(index: number, change: number): void {
    const { view, at } = this;
    this.changeCell(at + TOTAL, change);
    if (index === this.count - 1) return;
    const first = this.slotOf(index + 1);
    const end = first + this.count - index - 1;
    this.changeSlots(first, Math.min(end, this.capacity), change);
    this.changeSlots(0, end - this.capacity, change);
    view.setUint8(at + FORM, view.getUint8(at + FORM) | PATCHED);
  }

  /** Makes the log end after `count` runs, and changes the sum of all of them. */
  protected setEnd(count: number, change: number): void {
    this.changeCell(this.at + TOTAL, change);
    this.view.setInt32(this.at + COUNT, (this.count = count), true);
  }

  protected get isPatched(): boolean {
    return this.count > 0 && (this.view.getUint8(this.at + FORM) & PATCHED) !== 0;
  }

  private changeSlots(first: number, end: number, change: number): void {
    for (let slot = first; slot < end;) {
      const isWholeStretch = slot > 0 && slot % STRETCH_SLOTS === 0 && slot + STRETCH_SLOTS <= end;
      this.changeCell(
        isWholeStretch ? this.correctionOf(slot) : this.offsetOf(slot) + this.timeWidth,
        change,
      );
      slot += isWholeStretch ? STRETCH_SLOTS : 1;
    }
  }

  private changeCell(at: number, change: number): void {
    const { view, sumWidth } = this;
    writeCell(view, at, sumWidth, wrappingSum(readCell(view, at, sumWidth), change));
  }

  private setRun(index: number, time: number, sumFrom: number): void {
    const slot = this.slotOf(index);
    const offset = this.offsetOf(slot);
    writeCell(this.view, offset, this.timeWidth, time - this.shift);
    writeCell(this.view, offset + this.timeWidth, this.sumWidth, wrappingSum(this.totalFor(slot), -sumFrom));
  }

  /** Copies the total and the runs, so that the oldest is in the first slot. */
  private copyRuns(target: Bytes, at: number): void {
    const { bytes, stride, sumWidth } = this;
    const unwrapped = Math.min(this.count, this.capacity - this.head) * stride;
    bytes.copy(this.at + TOTAL, sumWidth, target, at);
    bytes.copy(this.offsetOf(this.head), unwrapped, target, at + sumWidth);
    bytes.copy(this.ring, this.count * stride - unwrapped, target, at + sumWidth + unwrapped);
  }

  /** The same in other widths, one run at a time. */
  private rewriteRuns(view: DataView, start: number, timeWidth: Width, sumWidth: Width): void {
    let total = 0;
    for (let index = 0, at = start + sumWidth; index < this.count; index++) {
      const amount = this.amountAt(index);
      if (amount === 0) continue;
      writeCell(view, at, timeWidth, this.timeAt(index) - this.shift);
      writeCell(view, at + timeWidth, sumWidth, total);
      at += timeWidth + sumWidth;
      total += amount;
    }
    writeCell(view, start, sumWidth, total);
  }

  private writeHeader(view: DataView, at: number, head: number, count: number): void {
    view.setFloat64(at, this.storedNewest, true);
    view.setInt32(at + HEAD, head, true);
    view.setInt32(at + COUNT, count, true);
  }

  /** The running total, less the correction of a slot: what that slot's `before` is measured against. */
  private totalFor(slot: number): number {
    const { view, sumWidth } = this;
    const total = readCell(view, this.at + TOTAL, sumWidth);
    return slot < STRETCH_SLOTS
      ? total
      : wrappingSum(total, -readCell(view, this.correctionOf(slot), sumWidth));
  }

  private slotOf(index: number): number {
    const slot = this.head + index;
    return slot >= this.capacity ? slot - this.capacity : slot;
  }

  private offsetOf(slot: number): number {
    return this.ring + Math.imul(slot, this.stride);
  }

  private correctionOf(slot: number): number {
    return this.offsetOf(this.capacity) + ((slot >> STRETCH_BITS) - 1) * this.sumWidth;
  }
}
