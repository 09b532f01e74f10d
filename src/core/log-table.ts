import { Arena, blockBytesFor, offsetIn, type Address, type Page } from "./arena.js";
import { Buckets } from "./buckets.js";
import { KeyBytes } from "./key-bytes.js";
import { SEED_0 } from "./keyed-hash.js";
import { isInline, KIND_COUNT, kindIn } from "./label.js";
import type { Memory, Purpose } from "./memory.js";
import { namespaceHash, NamespaceSizes } from "./namespace-sizes.js";

// One block for each entry, so that a lookup's cache misses also fetch the runs:
//
//   0      4      8        14           16
//   | next | hash | label  | key length | key bytes, padded | body ...
//     i32    i32    u48      u16
export const NEXT = 0;
export const HASH = 4;
const LABEL_LOW = 8;
const LABEL_HIGH = 12;
const KEY_LENGTH = 14;
const KEY = 16;

/**
 * An entry's hash is its key's plus one of this many offsets, picked by its label and its name. All of a key's
 * entries can then be found by trying each offset, and yet a key with very many makes no long chain.
 */
const SPREAD_BITS = 10;

const SPLITS_AT_ONCE = 64;
/** The chains of the buckets that are being split, and a place for what `touch` has read. */
const SPLITS = new Int32Array(SPLITS_AT_ONCE + 1);

/** Where a block's body starts, from the start of the block. */
export function bodyOffset(key: KeyBytes): number {
  return KEY + key.paddedLength;
}

/** A hash table from a key and a label to a block. Any `remove` or `replace` may move other blocks. */
export class LogTable {
  size = 0;
  /** Set for writes that must not fail for want of memory or of room in the journal, such as those of a replay. */
  isUnbounded = false;
  readonly arena: Arena;
  readonly buckets: Buckets;
  private readonly namespaces = new NamespaceSizes();
  private readonly sizeByKind = new Int32Array(KIND_COUNT);

  constructor(private readonly memory: Memory) {
    memory.tables.add(this.namespaces);
    this.arena = new Arena(memory, (from, to) => this.redirect(from, to));
    this.buckets = new Buckets(memory);
  }

  /** Of the entries in memory, the expired but unswept included. */
  countOf(kind: number): number {
    return this.sizeByKind[kind]!;
  }

  unbounded<Result>(work: () => Result): Result {
    const { isUnbounded } = this;
    this.isUnbounded = true;
    try {
      return work();
    } finally {
      this.isUnbounded = isUnbounded;
    }
  }

  /** A policy's entries for one key are few, and are all in one chain, so that they can be fetched together. */
  hashOf(key: KeyBytes, label: number): number {
    const offset =
      Math.imul(isInline(label) ? label ^ key.nameHash : label, SEED_0 | 1) >>> (32 - SPREAD_BITS);
    return (key.hash + offset) | 0;
  }

  chainOf(hash: number): Address {
    return this.buckets.get(this.buckets.indexOf(hash));
  }

  find(key: KeyBytes, label: number, hash: number): Address {
    let address = this.chainOf(hash);
    while (address !== 0) {
      const page = this.arena.pageOf(address);
      const at = offsetIn(page, address);
      if (hasKey(page, at, key, hash) && labelAt(page, at) === label) break;
      address = page.view.getInt32(at + NEXT, true);
    }
    return address;
  }

  /** The label and qualifier of each of a key's entries, but for its receipts: all of them, or just over `most`. */
  entriesOf(key: KeyBytes, most: number): { label: number; qualifier: string }[] {
    const entries = [];
    const found = new KeyBytes();
    for (let offset = 0; offset < 1 << SPREAD_BITS && entries.length <= most; offset++) {
      const hash = (key.hash + offset) | 0;
      for (let address = this.chainOf(hash); address; address = this.next(address)) {
        if (this.hashAt(address) !== hash) continue;
        const label = this.read(address, found);
        if (found.isOf(key)) entries.push({ label, qualifier: found.qualifier });
      }
    }
    return entries;
  }

  /** Loads a block's key into `key`, and returns its label. */
  read(address: Address, key: KeyBytes): number {
    const page = this.arena.pageOf(address);
    const at = offsetIn(page, address);
    key.load(page.bytes, at + KEY, page.view.getUint16(at + KEY_LENGTH, true));
    return labelAt(page, at);
  }

  /** Throws if `allocate` would. */
  checkRoom(key: KeyBytes, bodyBytes: number, purpose: Purpose): void {
    if (this.isUnbounded) return;
    this.memory.checkRoom(
      blockBytesFor(bodyOffset(key) + bodyBytes),
      purpose,
      namespaceHash(key.bytes.view, 0),
    );
  }

  /** A named block with room for a body, for `insert` or `replace` to put in the table. */
  allocate(key: KeyBytes, label: number, hash: number, bodyBytes: number, purpose: Purpose): Address {
    const blockBytes = blockBytesFor(bodyOffset(key) + bodyBytes);
    const namespace = namespaceHash(key.bytes.view, 0);
    this.memory.checkRoom(blockBytes, purpose, namespace);
    this.namespaces.add(namespace, blockBytes);
    const address = this.arena.allocate(blockBytes);
    const page = this.arena.pageOf(address);
    const at = offsetIn(page, address);
    const { view } = page;
    view.setInt32(at + HASH, hash, true);
    view.setUint32(at + LABEL_LOW, label, true);
    view.setUint16(at + LABEL_HIGH, label / 2 ** 32, true);
    view.setUint16(at + KEY_LENGTH, key.length, true);
    key.bytes.copy(0, key.paddedLength, page.bytes, at + KEY);
    return address;
  }

  insert(address: Address, purpose: Purpose): void {
    this.link(address);
    this.size++;
    this.sizeByKind[this.kindAt(address)]!++;
    // Two buckets for each entry: a second block in a chain is a second wait for memory.
    if (this.size * 2 > this.buckets.count) this.grow(purpose);
  }

  /** Returns where the new block then is. */
  replace(old: Address, block: Address): Address {
    this.setNext(block, this.next(old));
    this.redirect(old, block);
    return this.free(old) === block ? old : block;
  }

  remove(address: Address): void {
    this.sizeByKind[this.kindAt(address)]!--;
    this.redirect(address, this.next(address));
    this.free(address);
    this.size--;
  }

  /** Gives up a bucket, if there are far too many. A walk by bucket under way could then miss blocks. */
  shrink(): boolean {
    if (!this.buckets.canShrink || this.size * 4 >= this.buckets.count) return false;
    this.linkAll(this.buckets.shrink());
    return true;
  }

  next(address: Address): Address {
    return this.field(address, NEXT);
  }

  hashAt(address: Address): number {
    return this.field(address, HASH);
  }

  release(): void {
    this.arena.release();
    this.buckets.release();
    this.memory.tables.delete(this.namespaces);
  }

  /** Splits several buckets at once, so that the waits for their blocks overlap. */
  private grow(purpose: Purpose): void {
    const { buckets } = this;
    let count = 0;
    for (let parent; count < SPLITS_AT_ONCE && (parent = buckets.grow(purpose)) >= 0; count++) {
      SPLITS[count] = buckets.get(parent);
      buckets.set(parent, 0);
    }
    SPLITS[count] = this.arena.touch(SPLITS, count);
    for (let index = 0; index < count; index++) this.linkAll(SPLITS[index]!);
  }

  private kindAt(address: Address): number {
    const page = this.arena.pageOf(address);
    return kindIn(labelAt(page, offsetIn(page, address)));
  }

  private free(address: Address): Address {
    const page = this.arena.pageOf(address);
    this.namespaces.add(namespaceHash(page.view, offsetIn(page, address) + KEY), -page.blockBytes);
    return this.arena.free(address);
  }

  private link(address: Address): void {
    const bucket = this.buckets.indexOf(this.hashAt(address));
    this.setNext(address, this.buckets.get(bucket));
    this.buckets.set(bucket, address);
  }

  private linkAll(chain: Address): void {
    for (let address = chain; address !== 0;) {
      const next = this.next(address);
      this.link(address);
      address = next;
    }
  }

  /** Makes the one pointer to `from` point to `to`. */
  private redirect(from: Address, to: Address): void {
    const bucket = this.buckets.indexOf(this.hashAt(from));
    let previous = this.buckets.get(bucket);
    if (previous === from) return this.buckets.set(bucket, to);
    for (let next; (next = this.next(previous)) !== from;) previous = next;
    this.setNext(previous, to);
  }

  private field(address: Address, field: number): number {
    const page = this.arena.pageOf(address);
    return page.view.getInt32(offsetIn(page, address) + field, true);
  }

  private setNext(address: Address, next: Address): void {
    const page = this.arena.pageOf(address);
    page.view.setInt32(offsetIn(page, address) + NEXT, next, true);
  }
}

function hasKey({ view }: Page, at: number, key: KeyBytes, hash: number): boolean {
  return (
    view.getInt32(at + HASH, true) === hash &&
    view.getUint16(at + KEY_LENGTH, true) === key.length &&
    key.matches(view, at + KEY)
  );
}

function labelAt({ view }: Page, at: number): number {
  const high = view.getUint16(at + LABEL_HIGH, true);
  return view.getUint32(at + LABEL_LOW, true) + (high === 0 ? 0 : high * 2 ** 32);
}
