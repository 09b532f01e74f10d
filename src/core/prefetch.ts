// Brings logs into the CPU's cache before they are opened, and changes nothing. Finding a log is mostly
// waiting for memory, and the CPU waits for as many at once as fit in a few hundred instructions. So the
// loops that wait do nothing else, and their scratch arrays are the module's, which V8 indexes directly.
import { offsetIn } from "./arena.js";
import { HASH, NEXT, type LogTable } from "./log-table.js";

/** Of the checks that are fetched together. Each may seek a receipt as well as its first entry. */
export const MAX_AHEAD = 64;
const MAX_LOOKUPS = 2 * MAX_AHEAD;
const CACHE_LINE_BYTES = 64;

// What each lookup seeks.
const TABLES: LogTable[] = [];
const HASHES = new Int32Array(MAX_LOOKUPS);
// For those still under way: which they are, and the bucket or block that each has reached.
const LOOKUPS = new Int32Array(MAX_LOOKUPS);
const VIEWS: DataView[] = [];
const STARTS = new Int32Array(MAX_LOOKUPS);
/** Where a block's newest runs mostly are. */
const NEAR_ENDS = new Int32Array(MAX_LOOKUPS);
/** What was read, kept so that the compiler cannot drop the reads. */
const READ = new Int32Array(1);

/** Sets what the lookup at `index` seeks: the first entry with this hash, or its whole chain. */
export function aim(index: number, table: LogTable, hash: number, isWholeChain: boolean): void {
  const bucket = table.buckets.indexOf(hash);
  TABLES[index] = table;
  HASHES[index] = isWholeChain ? ~hash : hash;
  LOOKUPS[index] = index;
  VIEWS[index] = table.buckets.viewOf(bucket);
  STARTS[index] = table.buckets.offsetOf(bucket);
}

/** Runs the first `count` lookups. */
export function prefetch(count: number): void {
  touchBuckets(count);
  for (let left = follow(count, true); left > 0; left = follow(left, false)) touchBlocks(left);
}

function touchBuckets(count: number): void {
  let bits = 0;
  for (let index = 0; index < count; index++) bits ^= VIEWS[index]!.getUint8(STARTS[index]!);
  READ[0] = bits;
}

function touchBlocks(count: number): void {
  let bits = 0;
  for (let index = 0; index < count; index++) {
    const view = VIEWS[index]!;
    const at = STARTS[index]!;
    const nearEnd = NEAR_ENDS[index]!;
    bits ^= view.getUint8(at) ^ view.getUint8(at + CACHE_LINE_BYTES - 1) ^ view.getUint8(nearEnd);
    bits ^= view.getUint8(Math.min(at + 2 * CACHE_LINE_BYTES - 1, nearEnd));
  }
  READ[0] = bits;
}

/** Moves the lookups that are short of their log along their chains, and returns how many those are. */
function follow(count: number, isAtBucket: boolean): number {
  let left = 0;
  for (let index = 0; index < count; index++) {
    const view = VIEWS[index]!;
    const at = STARTS[index]!;
    const lookup = LOOKUPS[index]!;
    // A bucket, like a block, starts with the address of the next.
    const address = view.getInt32(at + NEXT, true);
    if (address === 0 || (!isAtBucket && view.getInt32(at + HASH, true) === HASHES[lookup])) continue;
    const page = TABLES[lookup]!.arena.pageOf(address);
    const start = offsetIn(page, address);
    LOOKUPS[left] = lookup;
    VIEWS[left] = page.view;
    STARTS[left] = start;
    NEAR_ENDS[left++] = start + page.blockBytes - (page.blockBytes >> 3) - 1;
  }
  return left;
}
