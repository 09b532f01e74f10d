import fc from "fast-check";
import { expect, it } from "vitest";
import { PrefixFilter } from "../../src/policy/prefix-filter.js";

it("never turns away a key that has one of the prefixes", () => {
  const text = fc.string({ unit: fc.constantFrom("a", "b", "é", "😀"), maxLength: 6 });
  const property = fc.property(fc.array(text, { minLength: 1 }), text, (prefixes, rest) => {
    const filter = new PrefixFilter(prefixes);
    expect(prefixes.filter((prefix) => !filter.mayMatch(prefix + rest))).toEqual([]);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

it("turns away nearly all other keys", () => {
  const filter = new PrefixFilter(Array.from({ length: 10_000 }, (_, n) => `user:${100_000 + n}`));
  const others = Array.from({ length: 10_000 }, (_, n) => `user:${200_000 + n}`);
  expect(others.filter((key) => filter.mayMatch(key)).length).toBeLessThan(300);
  expect(new PrefixFilter([]).mayMatch("")).toBe(false);
});
