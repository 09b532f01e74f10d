import { describe, expect, it } from "vitest";
import { Mode, Period } from "../../generated/weir/v1/rate_limiter.js";
import { BUCKET, DAY_MS, HOUR_MS, KINDS, LEASE, MINUTE_MS, MONTHLY, openLimits, SLIDING } from "./limits.js";

const MONTH_MS = 31 * DAY_MS;

describe.each([MONTH_MS, -MONTH_MS])("a step of the wall clock by %i ms", (stepMs) => {
  it("neither fills nor drains a bucket, and leaves its admissions refundable", async () => {
    const { clock, allow, peek, refund, restart } = await openLimits({ rules: [BUCKET] });
    const { timestampMs } = await allow({ cost: 3 });
    clock.ms += 5000;
    clock.step(stepMs);
    expect(await allow()).toMatchObject({ allowed: false, retryAfterMs: 15_000, timestampMs: clock.ms });
    await restart();
    expect(await refund({ admittedAtMs: timestampMs })).toBe(1);
    clock.step(-stepMs);
    expect(await peek()).toMatchObject({ allowed: true, remaining: 1, resetAfterMs: 35_000 });
  });

  it.each([SLIDING, BUCKET])("keeps a booking's place, and lets it be cancelled whole: %o", async (rule) => {
    const calls = { limit: 9, windowMs: HOUR_MS, perRequest: true };
    const { clock, allow, peek, refund } = await openLimits({ rules: [rule, calls], detail: true });
    const first = await allow({ cost: 3 });
    const booked = await allow({ cost: 3, maxWaitMs: HOUR_MS });
    clock.ms += 5000;
    clock.step(stepMs);
    expect(await peek({ cost: 3, maxWaitMs: HOUR_MS })).toMatchObject({ waitMs: 115_000 });
    expect(await refund({ admittedAtMs: booked.timestampMs, cost: 3 })).toBe(3);
    expect(await peek({ cost: 3 })).toMatchObject({ retryAfterMs: 55_000, rules: [{}, { used: 1 }] });
    await refund({ admittedAtMs: first.timestampMs, cost: 3 });
    expect(await peek()).toMatchObject({ allowed: true, rules: [{ used: 0 }, { used: 1 }] });
  });

  it("leaves leases as long as they were, to be renewed and settled", async () => {
    const { clock, allow, peek, settle, renew } = await openLimits({ rules: [LEASE] });
    for (const requestId of ["a", "b", "c"]) await allow({ requestId });
    clock.ms += 5000;
    clock.step(stepMs);
    expect(await peek()).toMatchObject({ allowed: false, retryAfterMs: 55_000 });
    expect(await renew("a")).toMatchObject({ renewed: true });
    await settle("b");
    expect(await peek()).toMatchObject({ remaining: 1, replenishAfterMs: 55_000, resetAfterMs: MINUTE_MS });
    clock.step(-stepMs);
    await settle("a");
    expect(await peek()).toMatchObject({ remaining: 2, resetAfterMs: 55_000 });
    expect(await allow({ requestId: "c" })).toMatchObject({ replayed: true });
  });

  it("neither ends nor lengthens a lock-out, and remembers the breach", async () => {
    const { clock, allow } = await openLimits({ rules: [{ ...SLIDING, lockoutMs: [HOUR_MS, DAY_MS] }] });
    await allow({ cost: 4 });
    clock.step(stepMs);
    expect(await allow()).toMatchObject({ lockedOut: true, retryAfterMs: HOUR_MS });
    clock.ms += HOUR_MS;
    expect(await allow({ cost: 3 })).toMatchObject({ allowed: true });
    clock.step(-stepMs);
    expect(await allow()).toMatchObject({ lockedOut: true, retryAfterMs: DAY_MS });
  });

  it("loses no calendar usage if it is undone", async () => {
    const { clock, allow, peek, local } = await openLimits({ rules: [MONTHLY] });
    await allow({ cost: 2 });
    clock.step(stepMs);
    // A month ahead is a new period. A month back frees nothing.
    expect(await allow()).toMatchObject({ allowed: true, remaining: stepMs > 0 ? 2 : 0 });
    local.sweep();
    clock.step(-stepMs);
    expect(await allow()).toMatchObject({ allowed: false, retryAfterMs: 17 * DAY_MS });
    clock.ms += 17 * DAY_MS - 1;
    expect(await peek()).toMatchObject({ allowed: false, retryAfterMs: 1 });
    clock.ms += 1;
    expect(await allow()).toMatchObject({ allowed: true, remaining: 2 });
  });

  it("shows in Inspect what a calendar rule would answer", async () => {
    const { clock, allow, peek, inspect } = await openLimits({ rules: [MONTHLY] });
    await allow({ cost: 3 });
    clock.step(stepMs);
    const { allowed, remaining, retryAfterMs } = await peek();
    expect((await inspect()).logs).toMatchObject([{ throttled: !allowed, remaining, retryAfterMs }]);
  });
});

describe("a calendar quota", () => {
  const LAST_SECOND = "2027-01-31T23:59:59Z";

  it("starts afresh when a step carries the clock past the period's end", async () => {
    const { clock, allow, refund } = await openLimits({ rules: [MONTHLY] }, { at: "2027-01-31T23:59:56Z" });
    const { timestampMs } = await allow({ cost: 3 });
    clock.step(5000);
    expect(await refund({ admittedAtMs: timestampMs })).toBe(0);
    expect(await allow()).toMatchObject({ allowed: true, remaining: 2, windowMs: 28 * DAY_MS });
  });

  it("counts a new period's usage in the old one while a step has brought that back", async () => {
    const { clock, allow } = await openLimits({ rules: [MONTHLY] }, { at: LAST_SECOND });
    clock.ms += 2000;
    await allow({ cost: 3 });
    clock.step(-5000);
    expect(await allow()).toMatchObject({ allowed: false, retryAfterMs: 4000 });
    clock.ms += 4000;
    expect(await allow()).toMatchObject({ allowed: true });
  });

  it("holds a spent key to the end of a period that a step back has lengthened", async () => {
    const { clock, allow, restart } = await openLimits({ rules: [MONTHLY] }, { at: LAST_SECOND });
    await allow({ cost: 3 });
    clock.step(-MINUTE_MS);
    expect(await allow()).toMatchObject({ allowed: false, retryAfterMs: 61_000 });
    await restart();
    clock.ms += 60_999;
    expect(await allow()).toMatchObject({ allowed: false, retryAfterMs: 1 });
    clock.ms += 1;
    expect(await allow()).toMatchObject({ allowed: true, remaining: 2 });
  });

  it("lasts out its period after a charge under a clock that was days ahead", async () => {
    const { clock, allow, peek } = await openLimits({ rules: [MONTHLY] });
    await allow();
    clock.step(10 * DAY_MS);
    await allow({ cost: 2 });
    clock.step(-10 * DAY_MS);
    clock.ms += 16 * DAY_MS;
    expect(await peek()).toMatchObject({ allowed: false, retryAfterMs: DAY_MS });
  });

  it.each([5000, -5000])(
    "counts a booking in the period in which its wait ends, after a step of %i ms",
    async (stepMs) => {
      const { clock, allow, peek } = await openLimits({ rules: [MONTHLY] }, { at: "2027-01-31T23:59Z" });
      await allow({ cost: 3 });
      expect(await allow({ cost: 2, maxWaitMs: HOUR_MS })).toMatchObject({ waitMs: MINUTE_MS });
      clock.step(stepMs);
      clock.ms += MINUTE_MS;
      expect(await peek()).toMatchObject({ remaining: stepMs > 0 ? 1 : 0 });
      clock.ms += MINUTE_MS;
      expect(await peek()).toMatchObject({ remaining: stepMs > 0 ? 1 : 3 });
    },
  );

  it("goes on counting under a new zone or anchor, until the new period ends", async () => {
    const daily = { limit: 3, period: Period.PERIOD_DAY };
    const { clock, allow } = await openLimits({ rules: [daily] }, { at: "2027-01-15T23:00Z" });
    await allow({ cost: 3 });
    const newYork = { rules: [{ ...daily, timezone: "America/New_York" }] };
    expect(await allow(newYork)).toMatchObject({ allowed: false, retryAfterMs: 6 * HOUR_MS });
    clock.ms += 5 * HOUR_MS;
    expect(await allow(newYork)).toMatchObject({ allowed: false, retryAfterMs: HOUR_MS });
    clock.ms += HOUR_MS;
    expect(await allow({ ...newYork, cost: 3 })).toMatchObject({ allowed: true });
    clock.ms += HOUR_MS;
    expect(await allow({ periodAnchorMs: clock.ms - HOUR_MS })).toMatchObject({ allowed: false });
    expect(await allow({ periodAnchorMs: clock.ms })).toMatchObject({ allowed: true, remaining: 2 });
  });
});

describe.each(Object.entries(KINDS))("a %s rule", (_, rule) => {
  const spend = async ({ allow }: Awaited<ReturnType<typeof openLimits>>, timestampMs?: number) => {
    for (const requestId of ["a", "b", "c"]) await allow({ requestId, timestampMs });
  };

  it.each([30_000, 400 * DAY_MS])(
    "keeps its promise to the server's clock after stamps %i ms ahead",
    async (aheadMs) => {
      const limits = await openLimits({ rules: [rule], requestId: "d" });
      const { clock, allow, restart } = limits;
      await spend(limits, clock.ms + aheadMs);
      const { allowed, retryAfterMs } = await allow();
      expect(allowed).toBe(false);
      expect(retryAfterMs).toBeLessThanOrEqual(rule === MONTHLY ? 17 * DAY_MS : 61_000);
      await restart();
      clock.ms += retryAfterMs - 1;
      expect(await allow()).toMatchObject({ allowed: false, retryAfterMs: 1 });
      clock.ms += 1;
      expect(await allow()).toMatchObject({ allowed: true });
    },
  );

  it("on the server's clock cannot be wiped by a timestamp", async () => {
    const limits = await openLimits({ rules: [rule], requestId: "d" });
    const { clock, allow } = limits;
    await spend(limits);
    const now = { allowed: false, timestampMs: clock.ms };
    expect(await allow({ timestampMs: clock.ms + MINUTE_MS })).toMatchObject(now);
    expect(await allow({ timestampMs: clock.ms - MINUTE_MS })).toMatchObject(now);
    expect(await allow({ timestampMs: clock.ms + 40 * DAY_MS, mode: Mode.MODE_RECORD })).toMatchObject({
      error: { reason: "TIMESTAMP_TOO_NEW" },
    });
  });
});
