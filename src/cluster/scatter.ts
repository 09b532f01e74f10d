import type { Key } from "../core/key-bytes.js";
import { SHARD_COUNT, shardOf } from "../core/shard-of.js";

/** The items of a batch that belong to one shard, in order. */
export interface Part<Item> {
  readonly shard: number;
  readonly items: Item[];
  /** Each item's place in the batch. */
  readonly places: number[];
}

export function split<Item extends Key>(items: readonly Item[]): Part<Item>[] {
  const parts: Part<Item>[] = [];
  const byShard = new Array<Part<Item> | undefined>(SHARD_COUNT);
  for (let place = 0; place < items.length; place++) {
    const item = items[place]!;
    const shard = shardOf(item);
    const part = byShard[shard];
    if (part) {
      part.items.push(item);
      part.places.push(place);
    } else {
      // An empty array that is pushed to takes room for 17, and most parts of a small batch have one item.
      parts.push((byShard[shard] = { shard, items: [item], places: [place] }));
    }
  }
  return parts;
}

/** Puts each part's answers back in the batch's order. */
export function join<Answer>(
  parts: readonly Part<unknown>[],
  answersTo: (index: number) => readonly Answer[],
): Answer[] {
  const joined = new Array<Answer>(parts.reduce((sum, { places }) => sum + places.length, 0));
  parts.forEach(({ places }, index) => {
    const answers = answersTo(index);
    for (let at = 0; at < places.length; at++) joined[places[at]!] = answers[at]!;
  });
  return joined;
}
