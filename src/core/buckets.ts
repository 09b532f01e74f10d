import type { Address } from "./arena.js";
import type { Bytes } from "./bytes.js";
import type { Memory, Purpose } from "./memory.js";

const MIN_BUCKETS = 256;

/**
 * The chain heads of a table that grows and shrinks by one bucket at a time (linear hashing), so that
 * no insert ever waits for a rehash. A new bucket takes its entries from one below it, its `parent`.
 */
export class Buckets {
  count = MIN_BUCKETS;
  /** One less than the least power of two that is at least `count`. */
  private mask = MIN_BUCKETS - 1;
  private heads: Bytes;

  constructor(private readonly memory: Memory) {
    this.heads = memory.take(MIN_BUCKETS * 4, "restore");
    this.heads.array.fill(0);
  }

  indexOf(hash: number): number {
    const index = hash & this.mask;
    return index < this.count ? index : index & (this.mask >> 1);
  }

  get view(): DataView {
    return this.heads.view;
  }

  /** Where in `view` the head of a hash's chain is. */
  offsetOf(hash: number): number {
    return this.indexOf(hash) * 4;
  }

  get(index: number): Address {
    return this.heads.view.getInt32(index * 4, true);
  }

  set(index: number, address: Address): void {
    this.heads.view.setInt32(index * 4, address, true);
  }

  /** Adds an empty bucket and returns its parent; or -1 if memory is short, and chains get longer. */
  grow(purpose: Purpose): number {
    if (this.count > this.mask) {
      if (!this.memory.hasRoom(this.count * 8, purpose)) return -1;
      this.resize(this.count * 2, purpose);
    }
    this.set(this.count, 0);
    return this.count++ & (this.mask >> 1);
  }

  get canShrink(): boolean {
    return this.count > MIN_BUCKETS;
  }

  /** Removes the last bucket and returns its chain. */
  shrink(): Address {
    const chain = this.get(--this.count);
    if (this.count * 2 === this.mask + 1) this.resize(this.count, "restore");
    return chain;
  }

  release(): void {
    this.memory.give(this.heads);
  }

  private resize(capacity: number, purpose: Purpose): void {
    const heads = this.memory.take(capacity * 4, purpose);
    this.heads.copy(0, this.count * 4, heads, 0);
    this.memory.give(this.heads);
    this.heads = heads;
    this.mask = capacity - 1;
  }
}
