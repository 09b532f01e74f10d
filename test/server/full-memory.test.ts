import { expect, it } from "vitest";
import { Rule } from "../../generated/weir/v1/rate_limiter.js";
import { openLocal } from "../support/local.js";

it("locks out a known key though a flood of new ones has filled the memory", async () => {
  const local = await openLocal({ maxBytes: 1024 * 1024 });
  const rules = [Rule.create({ limit: 1, windowMs: 60_000, lockoutMs: [3_600_000] })];
  await local.allow([{ key: "victim", rules }]);
  const flood = await local.allow(Array.from({ length: 20_000 }, (_, n) => ({ key: `k${n}`, rules })));
  expect(flood.at(-1)).toMatchObject({ error: { reason: "MEMORY_FULL" } });
  expect(await local.allow([{ key: "victim", rules }])).toMatchObject([
    { lockedOut: true, retryAfterMs: 3_600_000 },
  ]);
});
