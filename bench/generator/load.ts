/** What each check asks, but for its key. */
export interface Rule {
  readonly limit: number;
  readonly windowMs: number;
  readonly keyBytes: number;
}

/** A fixed sequence of keys, the same for every system. No two of its ids are equal modulo `keys`. */
export interface Load extends Rule {
  readonly keys: number;
  readonly idAt: (index: number) => number;
}

export const ID_DIGITS = 8;
/** Ids from here up are in no load: they are for warming up and probing. */
export const SPARE_ID = 99_000_000;

export function keyOf(id: number | string, { keyBytes }: Rule): string {
  return `user:${String(id).padStart(keyBytes - "user:".length, "0")}`;
}

export function uniform(keys: number): Pick<Load, "keys" | "idAt"> {
  return { keys, idAt: (index) => scramble(index) % keys };
}

export function inTurn(keys: number): Pick<Load, "keys" | "idAt"> {
  return { keys, idAt: (index) => index % keys };
}

/** The key of rank r comes with a probability in proportion to 1/r. */
export function zipf(keys: number): Pick<Load, "keys" | "idAt"> {
  const weights = Array.from({ length: keys }, (_, id) => 1 / (id + 1));
  const total = weights.reduce((sum, weight) => sum + weight);
  const ids = new Uint32Array(2 ** 22).fill(keys - 1);
  let end = 0;
  weights.forEach((weight, id) => ids.fill(id, end, (end += (weight / total) * ids.length)));
  return { keys, idAt: (index) => ids[scramble(index) % ids.length]! };
}

export const STANDARD: Load = { limit: 100, windowMs: 60_000, keyBytes: 17, ...uniform(100_000) };

/** MurmurHash3's finalizer: a random-looking sequence that needs no state. */
function scramble(index: number): number {
  let bits = Math.imul(index ^ (index >>> 16), 0x85ebca6b);
  bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
  return (bits ^ (bits >>> 16)) >>> 1;
}
