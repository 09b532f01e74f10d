import type { Bytes } from "./bytes.js";
import { MAX_PAGE_BYTES, type Memory } from "./memory.js";

/** A page's number in the high bits and a slot in the low ten. Zero is no block. */
export type Address = number;

const SLOT_BITS = 10;
const SLOT_MASK = (1 << SLOT_BITS) - 1;
const MIN_BLOCK_BYTES = MAX_PAGE_BYTES >> SLOT_BITS;

export interface Page {
  readonly id: number;
  readonly bytes: Bytes;
  /** The view of `bytes`, one cache miss closer. */
  readonly view: DataView;
  readonly blockBytes: number;
  /** The pages with blocks of this size. All but the last are full. */
  readonly siblings: Page[];
  usedSlots: number;
}

/** Eight sizes for each doubling, so that rounding wastes an eighth at most. */
export function blockBytesFor(length: number): number {
  if (length <= MIN_BLOCK_BYTES) return MIN_BLOCK_BYTES;
  const step = 1 << (28 - Math.clz32(length));
  return (length + step - 1) & -step;
}

export function offsetIn(page: Page, address: Address): number {
  return (address & SLOT_MASK) * page.blockBytes;
}

/**
 * Blocks of many sizes, with no holes: freeing one moves the last of its size into the gap. Whole pages
 * therefore go back to `Memory` as keys leave, and any other size can have them.
 */
export class Arena {
  /** In blocks, not counting the unused ends of pages. */
  liveBytes = 0;

  private readonly pages: (Page | undefined)[] = [undefined];
  private readonly freeIds: number[] = [];
  private readonly pagesBySize = new Map<number, Page[]>();

  constructor(
    private readonly memory: Memory,
    /** Told just before a block moves. */
    private readonly onMove: (from: Address, to: Address) => void,
  ) {}

  pageOf(address: Address): Page {
    return this.pages[address >> SLOT_BITS]!;
  }

  /** Brings the first `count` of some blocks into the CPU's cache, all at once. Store the result, or V8 drops the reads. */
  touch(addresses: Int32Array, count: number): number {
    let bits = 0;
    for (let index = 0; index < count; index++) {
      const address = addresses[index]!;
      if (address !== 0) bits ^= this.pageOf(address).view.getUint8(offsetIn(this.pageOf(address), address));
    }
    return bits;
  }

  /** `blockBytes` comes from `blockBytesFor`. */
  allocate(blockBytes: number): Address {
    let siblings = this.pagesBySize.get(blockBytes);
    if (!siblings) this.pagesBySize.set(blockBytes, (siblings = []));
    let page = siblings.at(-1);
    if (!page || (page.usedSlots + 1) * blockBytes > page.bytes.array.length) {
      const { pageBytes } = this.memory;
      const bytes = this.memory.take(blockBytes > pageBytes / 8 ? blockBytes : pageBytes);
      const id = this.freeIds.pop() ?? this.pages.length;
      page = { id, bytes, view: bytes.view, blockBytes, siblings, usedSlots: 0 };
      this.pages[page.id] = page;
      siblings.push(page);
    }
    this.liveBytes += blockBytes;
    return (page.id << SLOT_BITS) | page.usedSlots++;
  }

  /** Returns the address of the block that took this one's place. */
  free(address: Address): Address {
    const page = this.pageOf(address);
    const lastPage = page.siblings.at(-1)!;
    const last = (lastPage.id << SLOT_BITS) | (lastPage.usedSlots - 1);
    if (last !== address) {
      this.onMove(last, address);
      lastPage.bytes.copy(offsetIn(lastPage, last), page.blockBytes, page.bytes, offsetIn(page, address));
    }
    this.liveBytes -= page.blockBytes;
    if (--lastPage.usedSlots === 0) {
      page.siblings.pop();
      this.pages[lastPage.id] = undefined;
      this.freeIds.push(lastPage.id);
      this.memory.give(lastPage.bytes);
    }
    return last;
  }

  /** Gives back every page. The arena is not used again. */
  release(): void {
    for (const page of this.pages.splice(0)) if (page) this.memory.give(page.bytes);
  }
}
