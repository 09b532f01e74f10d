export interface Prefix<Value> {
  readonly text: string;
  readonly value: Value;
  /** The longest other prefix in the table that this one starts with. */
  readonly shorter: Prefix<Value> | undefined;
}

/** Sorted by text. Unlike a trie it takes one small object for each prefix, however long. */
export type PrefixTable<Value> = readonly Prefix<Value>[];

export function prefixTable<Value>(values: ReadonlyMap<string, Value>): PrefixTable<Value> {
  let previous: Prefix<Value> | undefined;
  return [...values.keys()]
    .sort()
    .map((text) => (previous = { text, value: values.get(text)!, shorter: climb(previous, text) }));
}

/** Every prefix of a text sorts before it, and is also a prefix of whatever sorts between the two. */
export function longestPrefix<Value>(table: PrefixTable<Value>, text: string): Prefix<Value> | undefined {
  let low = 0;
  for (let high = table.length; low < high;) {
    const middle = (low + high) >>> 1;
    if (table[middle]!.text <= text) low = middle + 1;
    else high = middle;
  }
  return low === 0 ? undefined : climb(table[low - 1], text);
}

function climb<Value>(from: Prefix<Value> | undefined, text: string): Prefix<Value> | undefined {
  let prefix = from;
  while (prefix && !text.startsWith(prefix.text)) prefix = prefix.shorter;
  return prefix;
}
