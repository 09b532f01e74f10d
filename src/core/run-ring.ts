import type { Bytes } from "./bytes.js";
import { distanceTo, readCell, widthFor, wrappingSum, writeCell, type Width } from "./cell.js";

//   0          8        12       16       17
//   | newest   | head   | count  | widths | total | time, before | time, before | ...
//     f64        u32      u32      u8       cell    a ring of runs, the oldest at `head`
//
// `before` is the running total ahead of a run and `total` the one after the last, so the sum of any
// stretch is one subtraction. Times are read as distances from `newest`: most runs take four bytes.
const HEAD = 8;
const COUNT = 12;
const WIDTHS = 16;
const TOTAL = 17;

const NOWHERE: DataView = new DataView(new ArrayBuffer(0));

/** Writes a ring into new memory, while the old is still there to read. */
export type Fill = (bytes: Bytes, at: number) => void;

/** A cursor on the bytes of one log: its runs by index, oldest first. A subclass finds it memory. */
export abstract class RunRing {
  /** The latest time ever recorded. No run is later. */
  newest = -Infinity;
  count = 0;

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
    const widths = view.getUint8(at + WIDTHS);
    const timeWidth = (widths >> 4) as Width;
    const sumWidth = (widths & 15) as Width;
    this.view = view;
    this.at = at;
    this.ring = at + TOTAL + sumWidth;
    this.stride = timeWidth + sumWidth;
    this.newest = view.getFloat64(at, true);
    this.head = view.getInt32(at + HEAD, true);
    this.count = view.getInt32(at + COUNT, true);
    this.timeWidth = timeWidth;
    this.sumWidth = sumWidth;
    this.capacity = ((length - TOTAL - sumWidth) / (timeWidth + sumWidth)) | 0;
  }

  /** Becomes an empty log that has no memory yet. */
  protected detach(): void {
    this.newest = -Infinity;
    this.head = this.count = this.capacity = 0;
    this.timeWidth = this.sumWidth = 2;
  }

  /** How long before `newest` a run is. */
  ageAt(index: number): number {
    return distanceTo(this.newest, this.view, this.offsetOf(index), this.timeWidth);
  }

  timeAt(index: number): number {
    return this.newest - this.ageAt(index);
  }

  /** The amount in the runs from `index` on. */
  sumFrom(index: number): number {
    if (index >= this.count) return 0;
    const { view } = this;
    const total = readCell(view, this.at + TOTAL, this.sumWidth);
    return distanceTo(total, view, this.offsetOf(index) + this.timeWidth, this.sumWidth);
  }

  /** Whether the memory can hold this many runs, with this sum, this far apart. */
  protected holds(runs: number, sum: number, span: number): boolean {
    return runs <= this.capacity && widthFor(sum) <= this.sumWidth && widthFor(span) <= this.timeWidth;
  }

  /** Never so just after `repack`: even rounding up the block of the longest key adds fewer than 64 runs. */
  protected get isMostlyEmpty(): boolean {
    return this.count * 4 + 64 < this.capacity;
  }

  /** Moves to memory that holds as much, with room to grow. */
  protected repack(runs: number, sum: number, span: number): void {
    const timeWidth = Math.max(this.timeWidth, widthFor(span)) as Width;
    const sumWidth = widthFor(sum);
    const stride = timeWidth + sumWidth;
    const room = this.count === 0 ? runs : Math.max(runs, this.count + (this.count >> 2) + 10);
    this.relocate(TOTAL + sumWidth + room * stride, (target, at) => {
      const { view } = target;
      const ring = at + TOTAL + sumWidth;
      view.setUint8(at + WIDTHS, (timeWidth << 4) | sumWidth);
      this.writeHeader(view, at, 0);
      if (this.count > 0 && timeWidth === this.timeWidth && sumWidth === this.sumWidth) {
        const { bytes } = this;
        const unwrapped = Math.min(this.count, this.capacity - this.head) * stride;
        bytes.copy(this.at + TOTAL, sumWidth, target, at + TOTAL);
        bytes.copy(this.offsetOf(0), unwrapped, target, ring);
        bytes.copy(this.ring, this.count * stride - unwrapped, target, ring + unwrapped);
        return;
      }
      const total = this.sumFrom(0);
      writeCell(view, at + TOTAL, sumWidth, total);
      for (let index = 0; index < this.count; index++) {
        writeCell(view, ring + index * stride, timeWidth, this.timeAt(index));
        writeCell(view, ring + index * stride + timeWidth, sumWidth, total - this.sumFrom(index));
      }
    });
  }

  /** Drops the oldest `dropped` runs and sets the newest time. */
  protected advance(dropped: number, newest: number): void {
    this.head += this.head + dropped >= this.capacity ? dropped - this.capacity : dropped;
    this.count -= dropped;
    this.newest = newest;
    this.writeHeader(this.view, this.at, this.head);
  }

  protected appendRun(time: number, amount: number): void {
    const { view, at, timeWidth, sumWidth } = this;
    const total = readCell(view, at + TOTAL, sumWidth);
    const offset = this.offsetOf(this.count);
    writeCell(view, offset, timeWidth, time);
    writeCell(view, offset + timeWidth, sumWidth, total);
    writeCell(view, at + TOTAL, sumWidth, wrappingSum(total, amount));
    view.setInt32(at + COUNT, ++this.count, true);
  }

  /** Puts a run at `index`. There must be room. */
  protected insertRun(index: number, time: number, amount: number): void {
    const { view } = this;
    const before = readCell(view, this.sumOffsetOf(index), this.sumWidth);
    for (let from = this.count - 1; from >= index; from--) this.moveRun(from, from + 1);
    const offset = this.offsetOf(index);
    writeCell(view, offset, this.timeWidth, time);
    writeCell(view, offset + this.timeWidth, this.sumWidth, before);
    view.setInt32(this.at + COUNT, ++this.count, true);
    this.changeRun(index, amount);
  }

  /** Takes out a run that is empty. */
  protected removeRun(index: number): void {
    for (let from = index + 1; from < this.count; from++) this.moveRun(from, from - 1);
    this.view.setInt32(this.at + COUNT, --this.count, true);
  }

  /** Changes a run's amount, in time that grows with the number of runs after it. */
  protected changeRun(index: number, change: number): void {
    const { view } = this;
    for (let later = index + 1; later <= this.count; later++) {
      const offset = this.sumOffsetOf(later);
      writeCell(view, offset, this.sumWidth, wrappingSum(readCell(view, offset, this.sumWidth), change));
    }
  }

  private writeHeader(view: DataView, at: number, head: number): void {
    view.setFloat64(at, this.newest, true);
    view.setInt32(at + HEAD, head, true);
    view.setInt32(at + COUNT, this.count, true);
  }

  private moveRun(from: number, to: number): void {
    this.bytes.copy(this.offsetOf(from), this.stride, this.bytes, this.offsetOf(to));
  }

  private offsetOf(index: number): number {
    const slot = this.head + index;
    return this.ring + Math.imul(slot >= this.capacity ? slot - this.capacity : slot, this.stride);
  }

  /** Where the running total ahead of `index` is, for any index up to `count`. */
  private sumOffsetOf(index: number): number {
    return index === this.count ? this.at + TOTAL : this.offsetOf(index) + this.timeWidth;
  }
}
