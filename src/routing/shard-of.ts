import type { Key } from "../core/key-bytes.js";

export const SHARD_COUNT = 16;
export const ALL_SHARDS: readonly number[] = Array.from({ length: SHARD_COUNT }, (_, id) => id);

function fold(hash: number, text: string): number {
  let folded = hash;
  for (let at = 0; at < text.length; at++) folded = Math.imul(folded ^ text.charCodeAt(at), 0x01000193);
  return folded;
}

/** FNV-1a over the UTF-16 units of namespace and key, then mixed. Stored records depend on it: it cannot change. */
export function shardOf({ namespace, key }: Key): number {
  const hash = fold(fold(0x811c9dc5 | 0, namespace), key);
  return Math.imul(hash ^ (hash >>> 15), 0x2c1b3c6d) >>> 28;
}
