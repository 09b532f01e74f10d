import { expect, it } from "vitest";
import { AllowRequest, ResetRequest } from "../../generated/weir/v1/rate_limiter.js";
import { Batcher } from "../../src/owner/batcher.js";
import type { Owner } from "../../src/owner/owner.js";
import { openLocal } from "../support/local.js";
import { seeded } from "../support/random.js";

it("answers calls that do not wait for each other as the owner behind it would, in fewer calls", async () => {
  const random = seeded(1);
  const [plain, behind] = await Promise.all([openLocal(), openLocal()]);
  let calls = 0;
  const batcher = new Batcher({ run: (...call) => (calls++, behind.owner.run(...call)) });
  const log = () => ({ key: `key ${random.below(20)}`, windowMs: 1000 });
  const steps = Array.from({ length: 600 }, () => {
    const reset = ResetRequest.create(log());
    const requests = Array.from({ length: random.pick([1, 40, 40, 40, 300]) }, () =>
      AllowRequest.create(random.chance(0.002) ? { key: "k", policy: "unknown" } : { ...log(), limit: 900 }),
    );
    const batch = { requests, allOrNothing: random.chance(0.3) };
    const context = { deadline: random.chance(0.05) ? performance.now() + 1e6 : Infinity };
    const isReset = random.chance(0.1);
    return (owner: Owner) =>
      isReset ? owner.run("reset", reset, context) : owner.run("allow", batch, context);
  });
  const repliesOf = (owner: Owner) => Promise.allSettled(steps.map((step) => step(owner)));
  expect(JSON.stringify(await repliesOf(batcher))).toBe(JSON.stringify(await repliesOf(plain.owner)));
  expect(calls).toBeLessThan(300);
});
