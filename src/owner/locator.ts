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

type Places = (index: number, batchStart: number) => Place;
type LogOf<Item> = (shard: Shard, item: Item) => Retention | undefined;

export function logOf({ retentions }: Shard, name: LogName): Retention | undefined {
  return retentions.of(name);
}

/** Finds keys' places among some shards. A place is good until the next call. */
export class Locator {
  constructor(private readonly shards: readonly (Shard | undefined)[]) {}

  locate(key: Key): Place {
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
   * Gives any item's place, as often as it is asked, and fetches the next few with it. `batchStart` is the
   * first item that may be asked for again, which is kept at hand if it is near.
   */
  placesOf<Item extends Key>(items: readonly Item[], logOf: LogOf<Item>): Places {
    let first = 0;
    let end = 0;
    return (index, batchStart) => {
      if (index < first || index >= end) {
        first = index - batchStart < MAX_AHEAD ? batchStart : index;
        end = Math.min(first + MAX_AHEAD, items.length);
        this.fetch(items, first, end - first, logOf);
      }
      return SLOTS[index - first]!;
    };
  }

  /** The same for one batch of checks. */
  placesOfChecks(checks: readonly (Key & LogName)[]): (index: number) => Place {
    const places = this.placesOf(checks, logOf);
    return (index) => places(index, 0);
  }

  private fetch<Item extends Key>(
    items: readonly Item[],
    first: number,
    count: number,
    logOf: LogOf<Item>,
  ): void {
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
