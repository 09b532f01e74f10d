import { expect, it } from "vitest";
import { Recent } from "../../src/adapters/recent.js";

it("keeps the newest entries, and forgets the oldest", () => {
  const recent = new Recent<number>();
  const keys = Array.from({ length: 32_000 }, (_, index) => String(index));
  for (const key of keys) recent.set(key, 1);
  expect(keys.filter((key) => recent.get(key))).toEqual(keys.slice(-7000));
});
