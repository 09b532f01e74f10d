import { KeyBytes, type Key } from "./key-bytes.js";

export const SHARD_COUNT = 16;
export const ALL_SHARDS: readonly number[] = Array.from({ length: SHARD_COUNT }, (_, id) => id);

const scratch = new KeyBytes();

export function shardOf(key: Key): number {
  return shardOfBytes(scratch.encode(key));
}

/** A plain multiplicative hash of the key's words. Stored records depend on it: it cannot change. */
export function shardOfBytes({ bytes: { view }, length }: KeyBytes): number {
  let hash = length;
  for (let at = 0; at < length; at += 4) {
    hash = Math.imul(hash ^ view.getInt32(at, true), 0x2c1b3c6d);
    hash ^= hash >>> 15;
  }
  return Math.imul(hash, 0x297a2d39) >>> 28;
}
