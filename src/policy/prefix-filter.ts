const FNV_PRIME = 0x01000193;
/** About one lookup in this many is let through wrongly, for each length that the prefixes have. */
const BITS_PER_PREFIX = 64;

/** Tells in one pass over a key that it starts with none of some prefixes, as most keys do. It errs only by saying "maybe". */
export class PrefixFilter {
  /** 1 at each length that a prefix has. */
  private readonly lengths: Uint8Array;
  private readonly bits: Int32Array;
  private readonly shift: number;

  constructor(prefixes: readonly string[]) {
    this.lengths = new Uint8Array(prefixes.reduce((most, { length }) => Math.max(most, length + 1), 0));
    this.shift = Math.clz32((prefixes.length + 1) * BITS_PER_PREFIX);
    this.bits = new Int32Array(2 ** (32 - this.shift) / 32);
    for (const prefix of prefixes) {
      let hash = 1;
      for (let at = 0; at < prefix.length; at++) hash = mix(hash, prefix.charCodeAt(at));
      const bit = this.bitOf(hash);
      this.lengths[prefix.length] = 1;
      this.bits[bit >>> 5]! |= 1 << bit;
    }
  }

  mayMatch(key: string): boolean {
    const { lengths, bits } = this;
    const end = Math.min(key.length + 1, lengths.length);
    for (let length = 0, hash = 1; length < end; length++) {
      if (length > 0) hash = mix(hash, key.charCodeAt(length - 1));
      if (lengths[length] === 0) continue;
      const bit = this.bitOf(hash);
      if (bits[bit >>> 5]! & (1 << bit)) return true;
    }
    return false;
  }

  private bitOf(hash: number): number {
    return Math.imul(hash, 0x2c1b3c6d) >>> this.shift;
  }
}

function mix(hash: number, unit: number): number {
  return Math.imul(hash ^ unit, FNV_PRIME);
}
