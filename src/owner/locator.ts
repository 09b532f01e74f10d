import type { PlaceOf } from "../core/all-or-nothing.js";
import { KeyBytes, type Key } from "../core/key-bytes.js";
import { RECEIPT_LABEL } from "../core/kinds/receipt.js";
import { aim, MAX_AHEAD, prefetch } from "../core/prefetch.js";
import type { UsageName } from "../core/request-ids.js";
import { spanOf } from "../core/rule.js";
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

/** Picks the entry to fetch for an item. A wrong guess only loses time. */
type LabelOf<Item> = (shard: Shard, item: Item) => number;

const NO_KEY = new KeyBytes().encode({ namespace: "", key: "" });
const named = { name: "", key: new KeyBytes() };

/** Of a check's first rule. A name moves an entry's hash just as a change of label would. */
export function firstLabelOf({ retentions }: Shard, { policy, windowMs, rules }: UsageName): number {
  if (policy !== "") return retentions.ofPolicy(policy)?.label ?? 0;
  if (windowMs !== 0) return 2 * windowMs;
  const { name = "" } = rules[0]!;
  if (name !== "" && name !== named.name) named.key.qualify(NO_KEY, (named.name = name), false);
  return (2 * spanOf(rules[0]!)) ^ (name === "" ? 0 : named.key.nameHash);
}

/** Finds keys' places among some shards. A place is good until the next call. */
export class Locator {
  constructor(private readonly shards: readonly (Shard | undefined)[]) {}

  locate(key: Key): Place {
    fills = (fills + 1) | 0;
    return this.fill(SLOTS[0]!, key);
  }

  /** Runs `work` on each item in order, having fetched the entries of the next few from memory together. */
  map<Item extends Key, Result>(
    items: readonly Item[],
    labelOf: LabelOf<Item>,
    work: (place: Place, item: Item, now: Moment) => Result,
    now: Moment,
  ): Result[] {
    const results = new Array<Result>(items.length);
    for (let first = 0; first < items.length; first += MAX_AHEAD) {
      const count = Math.min(MAX_AHEAD, items.length - first);
      this.fetch(items, first, count, labelOf);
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
  mapBatches<Batch extends { readonly requests: readonly (Key & UsageName)[] }, Result>(
    batches: readonly Batch[],
    work: (batch: Batch, placeOf: PlaceOf) => Result,
  ): Result[] {
    const checks: (Key & UsageName)[] = [];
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
  placesOf(checks: readonly (Key & UsageName)[]): (index: number, batchStart?: number) => Place {
    let first = 0;
    let end = 0;
    let ownFills = 0;
    return (index, batchStart = 0) => {
      if (index < first || index >= end || fills !== ownFills) {
        first = index - batchStart < MAX_AHEAD ? batchStart : index;
        end = Math.min(first + MAX_AHEAD, checks.length);
        this.fetch(checks, first, end - first, firstLabelOf);
        ownFills = fills;
      }
      return SLOTS[index - first]!;
    };
  }

  private fetch<Item extends Key & { readonly policy?: string; readonly requestId?: string }>(
    items: readonly Item[],
    first: number,
    count: number,
    labelOf: LabelOf<Item>,
  ): void {
    fills = (fills + 1) | 0;
    let lookups = 0;
    for (let index = 0; index < count; index++) {
      const item = items[first + index]!;
      const slot = this.fill(SLOTS[index]!, item);
      const { table } = slot.shard;
      if (count === 1) return;
      const { policy, requestId } = item;
      aim(lookups++, table, table.hashOf(slot.key, labelOf(slot.shard, item)), Boolean(policy));
      if (requestId) aim(lookups++, table, table.hashOf(slot.key.withId(requestId), RECEIPT_LABEL), false);
    }
    prefetch(lookups);
  }

  private fill(slot: Slot, key: Key): Slot {
    slot.shard = this.shards[shardOfBytes(slot.key.encode(key))]!;
    return slot;
  }
}
