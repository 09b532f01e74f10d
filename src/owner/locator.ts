import type { PlaceOf } from "../core/all-or-nothing.js";
import { KeyBytes, type Key } from "../core/key-bytes.js";
import { aim, MAX_AHEAD, prefetch } from "../core/prefetch.js";
import type { LogName, Retention } from "../core/retention.js";
import { shardOfBytes } from "../core/shard-of.js";
import type { Place, Shard } from "../core/shard.js";
import type { Moment } from "../core/timeline.js";

class Slot implements Place {
  shard!: Shard;
  readonly key = new KeyBytes();
}

/** Shared by every locator: nothing awaits while it holds one. */
const SLOTS = Array.from({ length: MAX_AHEAD }, () => new Slot());
/** Changes whenever the slots are filled, so that `placesOf` can tell if they are still its own. */
let fills = 0;

type LogOf<Item> = (shard: Shard, item: Item) => Retention | undefined;

export function logOf({ retentions }: Shard, name: LogName): Retention | undefined {
  return retentions.of(name);
}

/** Finds keys' places among some shards. A place is good until the next call. */
export class Locator {
  constructor(private readonly shards: readonly (Shard | undefined)[]) {}

  locate(key: Key): Place {
    fills = (fills + 1) | 0;
    return this.fill(SLOTS[0]!, key);
  }

  /** Runs `work` on each item in order, having fetched the logs of the next few from memory together. */
  map<Item extends Key, Result>(
    items: readonly Item[],
    logOf: LogOf<Item>,
    work: (place: Place, item: Item, now: Moment) => Result,
    now: Moment,
  ): Result[] {
    const results = new Array<Result>(items.length);
    for (let first = 0; first < items.length; first += MAX_AHEAD) {
      const count = Math.min(MAX_AHEAD, items.length - first);
      this.fetch(items, first, count, logOf);
      for (let index = 0; index < count; index++) {
        results[first + index] = work(SLOTS[index]!, items[first + index]!, now);
      }
    }
    return results;
  }

  /**
   * Calls `work` for each batch of checks in order. `placeOf` gives any of that batch's places, as often as it
   * is asked, and fetches the next few with it, from the following batches too.
   */
  mapBatches<Batch extends { readonly requests: readonly (Key & LogName)[] }, Result>(
    batches: readonly Batch[],
    work: (batch: Batch, placeOf: PlaceOf) => Result,
  ): Result[] {
    const checks: (Key & LogName)[] = [];
    for (const { requests } of batches) for (const check of requests) checks.push(check);
    const placeAt = this.placesOf(checks);
    let start = 0;
    const placeOf: PlaceOf = (index) => placeAt(start + index, start);
    return batches.map((batch) => {
      const result = work(batch, placeOf);
      start += batch.requests.length;
      return result;
    });
  }

  /** `batchStart` is the first check that may be asked for again, which is kept at hand if it is near. */
  placesOf(checks: readonly (Key & LogName)[]): (index: number, batchStart?: number) => Place {
    let first = 0;
    let end = 0;
    let ownFills = 0;
    return (index, batchStart = 0) => {
      if (index < first || index >= end || fills !== ownFills) {
        first = index - batchStart < MAX_AHEAD ? batchStart : index;
        end = Math.min(first + MAX_AHEAD, checks.length);
        this.fetch(checks, first, end - first, logOf);
        ownFills = fills;
      }
      return SLOTS[index - first]!;
    };
  }

  private fetch<Item extends Key>(
    items: readonly Item[],
    first: number,
    count: number,
    logOf: LogOf<Item>,
  ): void {
    fills = (fills + 1) | 0;
    for (let index = 0; index < count; index++) {
      const item = items[first + index]!;
      const slot = this.fill(SLOTS[index]!, item);
      const { table } = slot.shard;
      if (count > 1) aim(index, table, table.hashOf(slot.key, logOf(slot.shard, item)?.label ?? 0));
    }
    if (count > 1) prefetch(count);
  }

  private fill(slot: Slot, key: Key): Slot {
    slot.shard = this.shards[shardOfBytes(slot.key.encode(key))]!;
    return slot;
  }
}
