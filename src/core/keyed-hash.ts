/** Random for each process. Nothing that is stored or answered depends on it. */
export const [SEED_0 = 0, SEED_1 = 0] = crypto.getRandomValues(new Int32Array(2));

const rotate = (word: number, bits: number): number => (word << bits) | (word >>> (32 - bits));

/**
 * Hashes whole 32-bit words with HalfSipHash's round: one for each word and three to finish. Callers
 * choose the keys, and unlike Murmur or FNV this has no known collisions that hold for every seed.
 */
export function keyedHash(view: DataView, length: number): number {
  let v0 = SEED_0 | 0;
  let v1 = SEED_1 | 0;
  let v2 = v0 ^ 0x6c796765;
  let v3 = v1 ^ 0x74656462;
  const words = (length + 3) >> 2;
  for (let round = 0; round < words + 3; round++) {
    const word = round < words ? view.getInt32(round * 4, true) : 0;
    if (round === words) v2 ^= (length << 8) | 0xff;
    v3 ^= word;
    v0 = (v0 + v1) | 0;
    v1 = rotate(v1, 5) ^ v0;
    v0 = rotate(v0, 16);
    v2 = (v2 + v3) | 0;
    v3 = rotate(v3, 8) ^ v2;
    v0 = (v0 + v3) | 0;
    v3 = rotate(v3, 7) ^ v0;
    v2 = (v2 + v1) | 0;
    v1 = rotate(v1, 13) ^ v2;
    v2 = rotate(v2, 16);
    v0 ^= word;
  }
  return v1 ^ v3;
}
