import { expect, it } from "vitest";
import { AllowRequest } from "../../generated/weir/v1/rate_limiter.js";
import { NO_DEADLINE } from "../../src/api/context.js";
import type { OperationName } from "../../src/api/operations.js";
import { Router } from "../../src/cluster/router.js";
import { WeirError, type Reason } from "../../src/core/errors.js";
import { ALL_SHARDS, shardOf } from "../../src/core/shard-of.js";
import type { Owner } from "../../src/owner/owner.js";
import { PolicySet } from "../../src/policy/policy-set.js";
import { openLocal } from "../support/local.js";
import { ManualClock } from "../support/manual-clock.js";
import { seeded } from "../support/random.js";

const routerOver = (ownerOf: (shard: number) => Owner) =>
  new Router(ALL_SHARDS.map(ownerOf), { run: () => Promise.reject() });
const item = (key: string, fields = {}) => AllowRequest.create({ key, limit: 5, windowMs: 100, ...fields });

it.each([1, 2, 3, 4])("answers one call after another exactly as one owner does (seed %i)", async (seed) => {
  const random = seeded(seed);
  const clock = new ManualClock();
  const rules = [
    { limit: 4, windowMs: 50 },
    { limit: 7, windowMs: 200 },
  ];
  const policies = new PolicySet([
    { name: "api", shadow: false, rules, tiers: new Map([["free", []]]), overrides: new Map() },
  ]);
  const [whole, behind] = await Promise.all([openLocal({ clock, policies }), openLocal({ clock, policies })]);
  const router = routerOver(() => behind.owner);
  const anyItem = () =>
    item(`key ${random.below(5)}`, {
      ...(random.chance(0.4) && {
        policy: "api",
        tier: random.pick(["", "", "free"]),
        limit: undefined,
        windowMs: 0,
      }),
      cost: random.pick([undefined, 0, 1, 2, 6]),
      mode: random.pick([0, 0, 0, 1]),
      shadow: random.chance(0.2),
    });
  for (let step = 0; step < 1000; step++) {
    clock.ms += random.below(15);
    const batch = {
      requests: Array.from({ length: random.below(6) }, anyItem),
      allOrNothing: random.chance(0.7),
    };
    expect(await router.run("allow", batch, NO_DEADLINE), JSON.stringify(batch)).toEqual(
      await whole.owner.run("allow", batch),
    );
  }
});

/** A router on which the shard of the key "down" fails: every operation, or only the one named. */
async function withFailing(reason: Reason, only?: OperationName) {
  const { owner } = await openLocal();
  const down = shardOf({ namespace: "", key: "down" });
  const router = routerOver((shard) => ({
    run: (operation, request) =>
      shard === down && operation === (only ?? operation)
        ? Promise.reject(new WeirError(reason, ""))
        : owner.run(operation, request),
  }));
  return (keys: string[], allOrNothing = false) =>
    router.run("allow", { requests: keys.map((key) => item(key)), allOrNothing }, NO_DEADLINE);
}

it("fails only the items of a shard that is down", async () => {
  const allow = await withFailing("NOT_SERVING");
  expect(await allow(["up", "down", "up"])).toMatchObject({
    allowed: undefined,
    responses: [{ remaining: 4 }, { error: { reason: "NOT_SERVING" } }, { remaining: 3 }],
  });
});

it.each(["NOT_SERVING", "OUTCOME_UNKNOWN"] as const)(
  "applies nothing of an all-or-nothing batch whose vote meets %s, and says so",
  async (reason) => {
    const allow = await withFailing(reason);
    await expect(allow(["up", "down"], true)).rejects.toMatchObject({ reason: "NOT_SERVING" });
    expect((await allow(["up"])).responses).toMatchObject([{ remaining: 4 }]);
  },
);

it("does not say that nothing was applied if only a part was committed", async () => {
  const allow = await withFailing("NOT_SERVING", "finish");
  await expect(allow(["up", "down"], true)).rejects.toMatchObject({ reason: "OUTCOME_UNKNOWN" });
});

it("does not say that nothing was applied when a namespace is partly forgotten", async () => {
  const { owner, allow } = await openLocal();
  await allow([item("k")]);
  const stopped = { run: () => Promise.reject(new WeirError("NOT_SERVING", "nothing was applied")) };
  const router = routerOver((shard) => (shard === 0 ? owner : stopped));
  const forget = (dryRun: boolean) => router.run("forgetNamespace", { namespace: "", dryRun }, NO_DEADLINE);
  await expect(forget(true)).rejects.toMatchObject({ reason: "NOT_SERVING" });
  await expect(forget(false)).rejects.toMatchObject({ reason: "OUTCOME_UNKNOWN" });
});
