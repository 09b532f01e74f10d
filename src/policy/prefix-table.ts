export interface Prefix<Value> {
  readonly text: string;
  readonly value: Value;
  /** The longest other prefix in the table that this one starts with. */
  readonly shorter: Prefix<Value> | undefined;
}

/**
 * An open-addressed hash table, as plain data so that it can go to another thread. One pass over a text
 * hashes each of its prefixes on the way, and most texts then touch nothing but `tags`.
 */
export interface PrefixTable<Value> {
  /** Shortest first, so that copying the table never recurses down `shorter`. */
  readonly prefixes: readonly Prefix<Value>[];
  /** Each length that a prefix has, in ascending order. */
  readonly lengths: readonly number[];
  /** The length of the start that all share, such as "tenant:". It tells none apart, and is not hashed. */
  readonly shared: number;
  /** By slot: a byte of a prefix's hash, or zero if the slot is empty; and that prefix's index. */
  readonly tags: Uint8Array;
  readonly indexes: Int32Array;
}

export function prefixTable<Value>(values: ReadonlyMap<string, Value>): PrefixTable<Value> {
  const texts = [...values.keys()].sort((a, b) => a.length - b.length);
  const slots = 2 ** (32 - Math.clz32(2 * texts.length));
  const prefixes: Prefix<Value>[] = [];
  const table = {
    prefixes,
    lengths: [...new Set(texts.map(({ length }) => length))],
    shared: sharedLength(texts),
    tags: new Uint8Array(slots),
    indexes: new Int32Array(slots),
  };
  for (const text of texts) {
    const prefix = { text, value: values.get(text)!, shorter: longestPrefix(table, text) };
    const hash = hashOn(1, text, table.shared, text.length);
    let slot = slotOf(hash, slots);
    while (table.tags[slot] !== 0) slot = (slot + 1) & (slots - 1);
    table.tags[slot] = tagOf(hash);
    table.indexes[slot] = prefixes.push(prefix) - 1;
  }
  return table;
}

export function longestPrefix<Value>(table: PrefixTable<Value>, text: string): Prefix<Value> | undefined {
  const { prefixes, lengths, tags, indexes } = table;
  let longest: Prefix<Value> | undefined;
  let hash = 1;
  let hashed = table.shared;
  for (const length of lengths) {
    if (length > text.length) break;
    hash = hashOn(hash, text, hashed, length);
    hashed = length;
    for (let slot = slotOf(hash, tags.length); tags[slot] !== 0; slot = (slot + 1) & (tags.length - 1)) {
      const prefix = tags[slot] === tagOf(hash) ? prefixes[indexes[slot]!] : undefined;
      if (prefix?.text.length === length && prefix.shorter === longest && goesOnTo(text, prefix)) {
        longest = prefix;
      }
    }
  }
  return longest;
}

/** Whether a text that starts with `shorter` has the rest of the prefix too. */
function goesOnTo(text: string, prefix: Prefix<unknown>): boolean {
  for (let at = prefix.shorter?.text.length ?? 0; at < prefix.text.length; at++) {
    if (text.charCodeAt(at) !== prefix.text.charCodeAt(at)) return false;
  }
  return true;
}

function sharedLength(texts: readonly string[]): number {
  let shared = texts[0] ?? "";
  for (const text of texts) while (!text.startsWith(shared)) shared = shared.slice(0, -1);
  return shared.length;
}

/** FNV-1a. It needs no secret seed, since callers only look up what the operator put in. */
function hashOn(from: number, text: string, start: number, end: number): number {
  let hash = from;
  for (let at = start; at < end; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
  return hash;
}

function tagOf(hash: number): number {
  return (hash >>> 24) | 1;
}

function slotOf(hash: number, slots: number): number {
  return (Math.imul(hash, 0x2c1b3c6d) >>> 8) & (slots - 1);
}
