import { offsetIn, type Address } from "./arena.js";
import { HASH, NEXT, type LogTable } from "./log-table.js";

class Lookup {
  table!: LogTable;
  hash = 0;
  view!: DataView;
  at = 0;
  /** Where the newest runs mostly are. */
  nearEnd = 0;

  /** Returns how many blocks that makes: one, or none at the end of a chain. */
  aim(table: LogTable, hash: number, address: Address): number {
    if (address === 0) return 0;
    const page = table.arena.pageOf(address);
    this.table = table;
    this.hash = hash;
    this.view = page.view;
    this.at = offsetIn(page, address);
    this.nearEnd = this.at + page.blockBytes - (page.blockBytes >> 3) - 1;
    return 1;
  }
}

/**
 * Brings logs into the CPU's cache before they are opened, and changes nothing. Finding a log is mostly
 * waiting for memory, and only in a loop as short as `run`'s does the CPU wait for many at once.
 */
export class Prefetch {
  /** What was read, kept so that the compiler cannot drop the reads. */
  bits = 0;
  private readonly lookups: Lookup[];
  private count = 0;

  constructor(most: number) {
    this.lookups = Array.from({ length: most }, () => new Lookup());
  }

  add(table: LogTable, hash: number): void {
    const lookup = this.lookups[this.count++]!;
    lookup.table = table;
    lookup.hash = hash;
    lookup.view = table.buckets.view;
    lookup.at = lookup.nearEnd = table.buckets.offsetOf(hash);
  }

  run(): void {
    const { lookups } = this;
    for (let { count } = this, isBucket = true; count > 0; isBucket = false) {
      let bits = 0;
      for (let index = 0; index < count; index++) {
        const { view, at, nearEnd } = lookups[index]!;
        bits ^= view.getUint8(at) ^ view.getUint8(nearEnd);
        if (!isBucket) bits ^= view.getUint8(at + 63);
      }
      this.bits = bits;
      // Those short of their log go on. A bucket, like a block, starts with the address of the next.
      let unfinished = 0;
      for (let index = 0; index < count; index++) {
        const { table, hash, view, at } = lookups[index]!;
        if (!isBucket && view.getInt32(at + HASH, true) === hash) continue;
        unfinished += lookups[unfinished]!.aim(table, hash, view.getInt32(at + NEXT, true));
      }
      count = unfinished;
    }
    this.count = 0;
  }
}
