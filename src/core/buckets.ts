import type { Address } from "./arena.js";
import type { Bytes } from "./bytes.js";
import type { Memory, Purpose } from "./memory.js";

const MIN_BUCKETS = 256;

/**
 * The chain heads of a table that grows and shrinks by one bucket at a time (linear hashing), in pages,
 * so that no insert ever waits for a rehash or a copy. A new bucket takes its entries from one below it,
 * its `parent`.
 */
export class Buckets {
  count = MIN_BUCKETS;
  /** One less than the least power of two that is at least `count`. */
  private mask = MIN_BUCKETS - 1;
  private readonly pages: Bytes[];
  /** An index has its page above this many bits. */
  private readonly pageBits: number;

  constructor(private readonly memory: Memory) {
    const first = memory.take(memory.pageBytes);
    first.array.fill(0, 0, MIN_BUCKETS * 4);
    this.pages = [first];
    this.pageBits = 31 - Math.clz32(memory.pageBytes / 4);
  }

  indexOf(hash: number): number {
    const index = hash & this.mask;
    return index < this.count ? index : index & (this.mask >> 1);
  }

  viewOf(index: number): DataView {
    return this.pages[index >> this.pageBits]!.view;
  }

  /** Where a bucket is in its view. */
  offsetOf(index: number): number {
    return (index & ((1 << this.pageBits) - 1)) << 2;
  }

  get(index: number): Address {
    return this.viewOf(index).getInt32(this.offsetOf(index), true);
  }

  set(index: number, address: Address): void {
    this.viewOf(index).setInt32(this.offsetOf(index), address, true);
  }

  /** Adds an empty bucket and returns its parent; or -1 if memory is short, and chains get longer. */
  grow(purpose: Purpose): number {
    const { memory } = this;
    if (this.offsetOf(this.count) === 0) {
      if (purpose !== "restore" && !memory.hasRoomForAll(memory.pageBytes)) return -1;
      this.pages.push(memory.take(memory.pageBytes));
    }
    if (this.count > this.mask) this.mask = this.count * 2 - 1;
    this.set(this.count, 0);
    return this.count++ & (this.mask >> 1);
  }

  get canShrink(): boolean {
    return this.count > MIN_BUCKETS;
  }

  /** Removes the last bucket and returns its chain. */
  shrink(): Address {
    const chain = this.get(--this.count);
    if (this.count * 2 === this.mask + 1) this.mask >>= 1;
    if (this.offsetOf(this.count) === 0) this.memory.give(this.pages.pop()!);
    return chain;
  }

  release(): void {
    for (const page of this.pages.splice(0)) this.memory.give(page);
  }
}
