import { KeyBytes, type Key } from "../core/key-bytes.js";
import { aim, MAX_AHEAD, prefetch } from "../core/prefetch.js";
import type { Retention } from "../core/retention.js";
import { shardOfBytes } from "../core/shard-of.js";
import type { Place, Shard } from "../core/shard.js";

class Slot implements Place {
  shard!: Shard;
  readonly key = new KeyBytes();
}

/** Shared by every locator: nothing awaits while it holds one. */
const SLOTS = Array.from({ length: MAX_AHEAD }, () => new Slot());

/** Finds keys' places among some shards. A place is good until the next call. */
export class Locator {
  constructor(private readonly shards: readonly (Shard | undefined)[]) {}

  locate(key: Key): Place {
    return this.fill(SLOTS[0]!, key);
  }

  /** Runs `work` on each item in order, having fetched the logs of the next few from memory together. */
  map<Item extends Key, Result>(
    items: readonly Item[],
    logOf: (shard: Shard, item: Item) => Retention | undefined,
    work: (place: Place, item: Item, nowMs: number) => Result,
    nowMs: number,
  ): Result[] {
    const results = new Array<Result>(items.length);
    for (let first = 0; first < items.length; first += MAX_AHEAD) {
      const count = Math.min(MAX_AHEAD, items.length - first);
      for (let index = 0; index < count; index++) {
        const item = items[first + index]!;
        const slot = this.fill(SLOTS[index]!, item);
        const { table } = slot.shard;
        if (count > 1) aim(index, table, table.hashOf(slot.key, logOf(slot.shard, item)?.label ?? 0));
      }
      if (count > 1) prefetch(count);
      for (let index = 0; index < count; index++) {
        results[first + index] = work(SLOTS[index]!, items[first + index]!, nowMs);
      }
    }
    return results;
  }

  private fill(slot: Slot, key: Key): Slot {
    slot.shard = this.shards[shardOfBytes(slot.key.encode(key))]!;
    return slot;
  }
}
