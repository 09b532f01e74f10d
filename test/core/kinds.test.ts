import { describe, expect, it } from "vitest";
import { AllowRequest, Mode, Period, RefundRequest } from "../../generated/weir/v1/rate_limiter.js";
import { SetOverrideRequest } from "../../generated/weir/v1/admin.js";
import { MAX_BUCKET_BOOKINGS } from "../../src/core/bounds.js";
import { decide } from "../../src/core/limiter.js";
import { inlinePlan } from "../../src/core/plan.js";
import { Locator } from "../../src/owner/locator.js";
import { openLocal } from "../support/local.js";
import { BUCKET, DAY_MS, HOUR_MS, KINDS, LEASE, MONTHLY, openLimits, policyOf, SLIDING } from "./limits.js";

describe("a bucket", () => {
  it.each([
    { limit: 7, windowMs: 13, cost: 1, calls: 2_000_000 },
    { limit: 999_999_999_999_989, windowMs: 366 * DAY_MS - 1, cost: 40_009, calls: 200_000 },
  ])("does not drift when it is asked every millisecond: %o", async ({ limit, windowMs, cost, calls }) => {
    const { ledger } = await openLocal();
    const check = AllowRequest.create({ key: "k", cost, rules: [{ limit, windowMs, burst: 3 * cost }] });
    const [plan, place, start] = [
      inlinePlan(check.rules),
      new Locator(ledger.shards).locate(check),
      ledger.now(),
    ];
    let admitted = 0;
    for (let ms = 0; ms <= calls; ms++) {
      if (decide(place, check, plan, { ...start, elapsedMs: start.elapsedMs + ms }).allowed) admitted++;
      if (ms % 10_000 === 0) await ledger.committed();
    }
    expect(admitted).toBe(3 + Number((BigInt(calls) * BigInt(limit)) / BigInt(windowMs) / BigInt(cost)));
    await ledger.close();
  });

  it("takes bookings for 1,000 times, and another as each passes or is cancelled", async () => {
    const rules = [{ limit: 1, windowMs: 1000, burst: 1 }];
    const { clock, allow, refund, restart } = await openLimits({ rules, maxWaitMs: HOUR_MS });
    for (let n = 0; n <= MAX_BUCKET_BOOKINGS; n++) expect((await allow()).waitMs).toBe(n * 1000);
    await restart();
    expect(await allow()).toMatchObject({ allowed: false, remaining: 0, retryAfterMs: 1_001_000 });
    expect(await refund({ admittedAtMs: clock.ms + 500_000 })).toBe(1);
    expect(await allow()).toMatchObject({ allowed: true, waitMs: 1_001_000 });
    expect(await allow()).toMatchObject({ allowed: false });
    clock.ms += 1000;
    expect(await allow()).toMatchObject({ allowed: true, waitMs: 1_001_000 });
  });

  it("with 1,000 bookings takes more for the last of their times, and stays that size", async () => {
    const [roomy, slow] = [
      { limit: 1, windowMs: 1000, burst: 1e6 },
      { limit: 1, windowMs: 1000 },
    ];
    const { allow, peek, local } = await openLimits({ rules: [roomy, slow], maxWaitMs: HOUR_MS });
    for (let n = 0; n <= MAX_BUCKET_BOOKINGS; n++) await allow();
    expect(await allow({ rules: [roomy] })).toMatchObject({ allowed: true, waitMs: 1_000_000 });
    const bytes = local.ledger.liveBytes;
    for (let n = 0; n < 200; n++) {
      await allow({ rules: [slow] });
      await allow({ mode: Mode.MODE_RECORD, maxWaitMs: 0 });
    }
    expect(await peek({ rules: [roomy], cost: 0 })).toMatchObject({
      waitMs: 1_000_000,
      remaining: 1e6 - 202,
    });
    expect(local.ledger.liveBytes - bytes).toBeLessThan(3000);
  });

  it("takes no more bookings once memory is full, and still charges what fits now", async () => {
    const { allow, local } = await openLimits({
      rules: [BUCKET, { ...BUCKET, name: "twin" }],
      maxWaitMs: HOUR_MS,
    });
    await allow({ key: "calm" });
    await allow({ cost: 3 });
    await allow();
    local.memory.usedBytes += local.memory.maxBytes;
    expect(await allow()).toMatchObject({ error: { reason: "MEMORY_FULL" } });
    expect(await allow({ key: "calm" })).toMatchObject({ allowed: true, remaining: 1 });
  });

  it("whose bookings would pass the greatest total charges no other rule", async () => {
    const rules = [
      { ...SLIDING, limit: 9, perRequest: true },
      { limit: 1e15, windowMs: 1000, burst: 1e15 },
    ];
    const { allow, peek } = await openLimits({ rules: [rules[1]!], cost: 1e15, maxWaitMs: HOUR_MS });
    for (let n = 0; n < 9; n++) await allow();
    expect(await allow({ rules })).toMatchObject({ error: { reason: "TOTAL_TOO_LARGE" } });
    expect(await peek({ rules: [rules[0]!] })).toMatchObject({ remaining: 9, waitMs: 0 });
  });
});

it.each([
  { limit: 100, windowMs: 1000, burst: 200 },
  { limit: 20_000, windowMs: 60_000, burst: 50_000 },
  { limit: 20_000, windowMs: DAY_MS, burst: 50_000 },
  { limit: 100, period: Period.PERIOD_MINUTE },
  { limit: 1e6, period: Period.PERIOD_MONTH, timezone: "Europe/Berlin" },
  { limit: 1e6, period: Period.PERIOD_YEAR },
])("a busy key takes no more memory than a log with one entry: %o", async (rule) => {
  const log = { limit: 100, windowMs: 1000 };
  const bytesUnder = async (own: typeof rule, usage: object, key: string, calls: number) => {
    const { clock, local, allow } = await openLimits(
      { ...usage, key },
      { policies: policyOf([], { pro: [own] }) },
    );
    for (let call = 0; call < calls; call++, clock.ms += 7) await allow();
    const { liveBytes } = local.ledger;
    await local.ledger.close();
    return liveBytes;
  };
  for (const length of [1, 8, 11, 12, 19, 24, 36, 100]) {
    const key = "k".repeat(length);
    const most = await bytesUnder(log as typeof rule, log, key, 1);
    expect(await bytesUnder(rule, { rules: [rule] }, key, 20), `${length}`).toBeLessThanOrEqual(most);
    expect(await bytesUnder(rule, { policy: "p", tier: "pro" }, key, 20), `${length}`).toBeLessThanOrEqual(
      most,
    );
  }
});

it("keeps everything under the longest key, names and ids, through a restart and a snapshot", async () => {
  const long = (start: string) => start + "é".repeat(63) + "x".repeat(2 - start.length);
  const kinds = [...Array.from({ length: 99 }, (_, n) => [SLIDING, BUCKET, MONTHLY][n % 3]!), LEASE];
  const rules = kinds.map((rule, n) => ({ ...rule, name: long(`${n}`), lockoutMs: Array(16).fill(DAY_MS) }));
  const usual = { namespace: long("n"), key: "€".repeat(341) + "k", detail: true };
  const policy = long("p");
  const { allow, inspect, settle, ...rest } = await openLimits(usual, {
    policies: policyOf([], { [long("t")]: rules }, policy),
  });
  const requests = [
    { rules, cost: 2, requestId: long("a") },
    { policy, tier: long("t"), cost: 2, requestId: long("b") },
  ];
  const firsts = [];
  for (const request of requests) {
    firsts.push(await allow(request));
    expect(await allow({ ...request, requestId: long("c") })).toMatchObject({ lockedOut: true });
  }
  const override = SetOverrideRequest.create({
    ...usual,
    policy,
    limits: { [long("0")]: 9 },
    reason: "r".repeat(1024),
  });
  await rest.local.owner.run("setOverride", override);
  const before = await inspect();
  expect([before.logs.length, before.receipts.length, before.overrides.length]).toEqual([101, 2, 1]);

  for (const snapshots of [false, true]) {
    if (snapshots) await rest.snapshot();
    await rest.restart();
    const after = await inspect();
    for (const list of ["logs", "receipts", "overrides"] as const) {
      expect(new Set<object>(after[list])).toEqual(new Set<object>(before[list]));
    }
    for (const [at, request] of requests.entries()) {
      const { rules, remaining, timestampMs } = firsts[at]!;
      expect(await allow(request)).toMatchObject({
        replayed: true,
        rules: JSON.parse(JSON.stringify(rules)),
        remaining,
        timestampMs,
      });
    }
  }
  expect(await settle(long("a"), 0)).toMatchObject({ settled: true });
  expect((await allow({ rules, mode: Mode.MODE_PEEK })).rules.map(({ used }) => used)).toEqual(
    rules.map(() => 0),
  );
});

it("changes nothing and leaves no receipt while the journal is full", async () => {
  const rules = Object.values(KINDS);
  const { local, allow, peek, refund, settle, renew } = await openLimits(
    { rules, detail: true },
    { capacity: 2 ** 21 },
  );
  const { timestampMs } = await allow({ requestId: "a" });
  const before = await peek();
  const filler = (n: number) => ({ key: `${n}`.padEnd(1000), ...SLIDING });
  for (let n = 0; !(await local.allow([filler(n)]))[0]!.error; n++);

  const full = { reason: "JOURNAL_FAILED" };
  expect(await allow({ requestId: "b" })).toMatchObject({ error: full });
  expect(await allow({ requestId: "b", mode: Mode.MODE_RECORD })).toMatchObject({ error: full });
  await expect(refund({ admittedAtMs: timestampMs, requestId: "c" })).rejects.toMatchObject(full);
  await expect(settle("a", 0)).rejects.toMatchObject(full);
  await expect(renew("a")).rejects.toMatchObject(full);
  expect(await peek()).toEqual(before);
  expect(await settle("b")).toMatchObject({ settled: false });
  expect(await allow({ requestId: "a" })).toMatchObject({ replayed: true });
  expect(await allow({ requestId: "b", cost: 3 })).toMatchObject({ allowed: false });
});

it("settles a request whose tier a reload has removed, under the policy's own rules", async () => {
  const policies = policyOf([SLIDING, LEASE], { pro: [{ ...SLIDING, limit: 9 }, LEASE] });
  const { local, allow, peek, settle } = await openLimits({ policy: "p", detail: true }, { policies });
  await allow({ tier: "pro", requestId: "a" });
  local.reload(policyOf([SLIDING, LEASE]));
  expect(await settle("a", 2)).toMatchObject({ settled: true });
  expect(await peek()).toMatchObject({ rules: [{ used: 2 }, { used: 0 }] });
});

it("needs memory for a receipt and for each new meter, and charges nothing without it", async () => {
  const { local, allow, peek, settle } = await openLimits({ rules: [BUCKET] });
  await allow();
  local.memory.usedBytes += local.memory.maxBytes;
  const full = { error: { reason: "MEMORY_FULL" } };
  expect(await allow({ requestId: "a" })).toMatchObject(full);
  for (const rule of [SLIDING, MONTHLY, { ...BUCKET, name: "new" }]) {
    expect(await allow({ rules: [BUCKET, rule] })).toMatchObject(full);
  }
  expect(await peek()).toMatchObject({ remaining: 2 });
  expect(await settle("a")).toMatchObject({ settled: false });
});

it("cancels a booking in a calendar's present period after the next has been booked", async () => {
  const rules = [MONTHLY, { limit: 2, windowMs: 1000 }];
  const { allow, peek, refund } = await openLimits(
    { rules, maxWaitMs: HOUR_MS },
    { at: "2027-01-31T23:59Z" },
  );
  await allow({ cost: 2 });
  const [soon, nextMonth] = [await allow(), await allow()];
  expect([soon.waitMs, nextMonth.waitMs]).toEqual([1000, 60_000]);
  for (const { timestampMs } of [soon, nextMonth]) await refund({ admittedAtMs: timestampMs });
  expect(await peek({ rules: [MONTHLY] })).toMatchObject({ waitMs: 0, remaining: 1 });
});

it("keeps a late request within the limit after a booking is cancelled", async () => {
  const local = await openLocal();
  const check = { key: "k", limit: 2, windowMs: 10_000 };
  await local.allow([0, 9000].map((timestampMs) => ({ ...check, timestampMs })));
  const [booked] = await local.allow([{ ...check, timestampMs: 12_000, cost: 2, maxWaitMs: 60_000 }]);
  await local.owner.run(
    "refund",
    RefundRequest.create({ ...check, cost: 2, admittedAtMs: booked!.timestampMs }),
  );
  expect(await local.allow([{ ...check, timestampMs: 9500 }])).toMatchObject([{ allowed: false }]);
});
