import * as fc from "fast-check";
import { expect, it } from "vitest";
import { longestPrefix, prefixTable } from "../../src/policy/prefix-table.js";

function prefixesOf(prefixes: string[], text: string) {
  const table = structuredClone(prefixTable(new Map(prefixes.map((prefix) => [prefix, prefix]))));
  const found = [];
  for (let prefix = longestPrefix(table, text); prefix; prefix = prefix.shorter) found.push(prefix.value);
  return found;
}

it("finds every prefix of a text, longest first", () => {
  const text = fc.string({ unit: fc.constantFrom("a", "b", "é", "😀"), maxLength: 5 });
  const property = fc.property(
    fc.uniqueArray(text, { maxLength: 60, size: "max" }),
    text,
    (prefixes, text) => {
      const wanted = prefixes.filter((prefix) => text.startsWith(prefix)).sort((a, b) => b.length - a.length);
      expect(prefixesOf(prefixes, text)).toEqual(wanted);
    },
  );
  fc.assert(property, { seed: 1, numRuns: 2000 });
});

it("checks the start that all prefixes share", () => {
  expect(prefixesOf(["user:1", "user:2"], "user:12")).toEqual(["user:1"]);
  expect(prefixesOf(["user:1", "user:2"], "team:12")).toEqual([]);
});

it("holds thousands of prefixes that each start with the last", () => {
  const nested = Array.from({ length: 3000 }, (_, n) => "a".repeat(n + 1));
  expect(prefixesOf(nested, `${"a".repeat(2999)}b`)).toHaveLength(2999);
});

it("tells apart texts with the same hash", () => {
  expect(prefixesOf(["851amdn4"], "6is9q6nn")).toEqual([]);
  expect(prefixesOf(["851amdn4", "6is9q6nn"], "6is9q6nn!")).toEqual(["6is9q6nn"]);
});
