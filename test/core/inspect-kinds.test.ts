import { describe, expect, it } from "vitest";
import { SetOverrideRequest } from "../../generated/weir/v1/admin.js";
import { PolicySet } from "../../src/policy/policy-set.js";
import { BUCKET, DAY_MS, HOUR_MS, KINDS, MONTHLY, openLimits, policyOf, SLIDING } from "./limits.js";

type Limits = Awaited<ReturnType<typeof openLimits>>;

async function spend({ allow }: Limits, times: number, key = "k") {
  for (let n = 0; n < times; n++) await allow({ key, requestId: `r${n}` });
}

describe.each(Object.entries(KINDS))("the usage of a %s rule", (kind, unnamed) => {
  const rule = { ...unnamed, name: "mine" };
  const policies = policyOf([{ ...rule, limit: 1 }], { pro: [rule] });
  const PRO = { policy: "p", tier: "pro" };

  it.each([
    { rules: [rule] },
    PRO,
    { rules: [rule], timestampMs: 5000 },
    { ...PRO, timestampMs: 5000 },
    { ...PRO, periodAnchorMs: 1_706_704_496_789 },
  ])("is shown by Inspect as a peek finds it: %j", async (usual) => {
    const limits = await openLimits({ ...usual, detail: true }, { policies });
    await spend(limits, 3);
    const { retryAfterMs, resetAfterMs, windowMs, timestampMs, rules } = await limits.peek();
    expect((await limits.inspect()).logs).toMatchObject([
      {
        ...{
          rule: "mine",
          tier: "tier" in usual ? "pro" : "",
          limit: 3,
          used: 3,
          remaining: 0,
          throttled: true,
        },
        ...{ retryAfterMs, resetAfterMs, windowMs, timestampMs, rules },
      },
    ]);
  });

  it.each([{ rules: [rule] }, PRO])("is ranked by TopKeys: %j", async (usual) => {
    const limits = await openLimits(usual, { policies });
    for (const [key, times] of Object.entries({ a: 1, b: 3, c: 1, d: 2, e: 1, f: 1 })) {
      await spend(limits, times, key);
    }
    expect(await limits.top(2)).toMatchObject([
      { key: "b", used: 3, throttled: true, rules: [{ kind }] },
      { key: "d", used: 2, throttled: false },
    ]);
    limits.clock.ms += 17 * DAY_MS;
    expect(await limits.top()).toEqual([]);
  });

  it("is ranked at the server's clock if it was stamped", async () => {
    const limits = await openLimits({ rules: [rule] });
    await limits.allow({ key: "now", requestId: "a", timestampMs: limits.clock.ms });
    await limits.allow({ key: "long ago", requestId: "a", timestampMs: 0 });
    expect(await limits.top()).toMatchObject([{ key: "now", used: 1 }]);
  });

  it.each(["gone", "unlimited"])("is still shown, with no limit, when its policy is %s", async (state) => {
    const limits = await openLimits(PRO, { policies });
    await spend(limits, 2);
    const { windowMs } = await limits.peek();
    const override = SetOverrideRequest.create({ key: "k", policy: "p", unlimited: true });
    if (state === "gone") limits.local.reload(new PolicySet());
    else await limits.local.owner.run("setOverride", override);
    const usage = { policy: "p", used: 2, windowMs, limit: undefined, throttled: false };
    expect((await limits.inspect()).logs).toMatchObject([usage]);
    expect(await limits.top()).toMatchObject([usage]);
  });

  it.each(["inline", "in a policy"])("shows a lock-out that outlives it, %s", async (where) => {
    const rules = [{ ...rule, lockoutMs: [40 * DAY_MS] }];
    const usual = where === "inline" ? { rules } : PRO;
    const limits = await openLimits({ ...usual, detail: true }, { policies: policyOf([], { pro: rules }) });
    await spend(limits, 4);
    limits.clock.ms += 17 * DAY_MS + HOUR_MS;
    limits.local.sweep();
    expect(limits.local.keys()).toBe(1);
    const peeked = await limits.peek();
    expect(peeked).toMatchObject({ lockedOut: true, retryAfterMs: 23 * DAY_MS - HOUR_MS });
    expect((await limits.inspect()).logs).toMatchObject([
      { lockedOut: true, throttled: true, rules: peeked.rules },
    ]);
  });
});

it.each([SLIDING, BUCKET, MONTHLY])("shows the queue behind a booking: %o", async (rule) => {
  for (const timestampMs of [undefined, Date.parse("2026-01-31T23:59Z")]) {
    const limits = await openLimits({ rules: [rule], timestampMs }, { at: "2027-01-31T23:59Z" });
    await limits.allow({ cost: 3 });
    await limits.allow({ cost: 3, maxWaitMs: HOUR_MS });
    const { retryAfterMs } = await limits.peek();
    expect((await limits.inspect()).logs).toMatchObject([{ throttled: true, used: 3, retryAfterMs }]);
  }
});

it("lists a policy once, with every rule of its tier", async () => {
  const limits = await openLimits({ policy: "p" }, { policies: policyOf(Object.values(KINDS)) });
  await spend(limits, 2);
  const usage = { rules: Object.keys(KINDS).map((kind) => ({ kind, used: 2 })) };
  expect(await limits.inspect()).toMatchObject({ logs: [usage], receipts: [{ leaseLeftMs: 60_000 }, {}] });
  expect(await limits.top()).toMatchObject([usage]);
});
