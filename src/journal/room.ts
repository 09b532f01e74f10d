// When to compact a journal, and when to stop filling it. A journal can shrink only by writing a snapshot
// first, so room for one is always kept: writes are refused before they would eat into it. Keys then expire,
// the snapshot gets smaller, and writing it gives the room back.
import type { Journal } from "./journal.js";

/** A journal may outgrow twice its shards' memory by this much, for each shard, before a snapshot. */
const SLACK_BYTES = 512 * 1024;
/** The least that a snapshot must gain when room is short. */
const LEAST_GAIN_BYTES = 32 * 1024;
const MIN_MARGIN_BYTES = 128 * 1024;
const MAX_MARGIN_BYTES = 16 * 1024 * 1024;

type Sizes = Pick<Journal, "bytes" | "freeBytes">;

/** For the records that are never refused, and for error in the estimates. */
function marginOf({ bytes, freeBytes }: Sizes): number {
  return Math.min(Math.max((bytes + freeBytes) / 8, MIN_MARGIN_BYTES), MAX_MARGIN_BYTES);
}

/** What callers' writes may still take, if `keptBytes` are to be left. Once stopped, they wait for real room. */
export function spareBytesOf(journal: Sizes, keptBytes: number, isStopped = false): number {
  return journal.freeBytes - keptBytes - (isStopped ? 1.5 : 1) * marginOf(journal);
}

/** A log takes less in a snapshot than it does in memory, so `liveBytes` stands for a snapshot's size. */
export function fitsSnapshot({ freeBytes }: Sizes, liveBytes: number): boolean {
  return freeBytes > liveBytes + LEAST_GAIN_BYTES;
}

export function isSnapshotDue(journal: Sizes, liveBytes: number, shards: number): boolean {
  const isNearlyFull = spareBytesOf(journal, liveBytes) < marginOf(journal);
  const mostBytes = isNearlyFull ? LEAST_GAIN_BYTES + 1.25 * liveBytes : SLACK_BYTES * shards + 2 * liveBytes;
  return journal.bytes > mostBytes;
}
