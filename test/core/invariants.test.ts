// What must hold whatever a model says, worked out from the replies alone.
import { expect, it } from "vitest";
import { Mode, Period } from "../../generated/weir/v1/rate_limiter.js";
import type { WeirError } from "../../src/core/errors.js";
import type { Rule } from "../../src/core/rule.js";
import { seeded } from "../support/random.js";
import { DAY_MS, HOUR_MS, MINUTE_MS, openLimits, policyOf } from "./limits.js";

interface Admission {
  time: number;
  cost: number;
  /** When it gave up its slot. */
  until: number;
}

/** The most by which the admissions up to and including the last exceed a rule. */
function excessOver(rule: Rule, admissions: Admission[]) {
  const { limit = 0, windowMs = 0, burst, period, leaseMs, perRequest } = rule;
  const now = admissions.at(-1)!.time;
  if (leaseMs) return admissions.filter(({ until }) => until > now).length - limit;
  let [sum, most] = [0, -Infinity];
  for (const { time, cost } of admissions.toReversed()) {
    sum += perRequest ? 1 : cost;
    if (burst) most = Math.max(most, (sum - burst) * windowMs - (now - time) * limit);
    else if (period ? time >= now - (now % MINUTE_MS) : time > now - windowMs) most = sum - limit;
  }
  return most;
}

it.each([1, 2, 3, 4])(
  "exceeds no rule, books in order, tells the shortest wait and gives its memory back: seed %i",
  async (seed) => {
    const { pick, chance } = seeded(seed);
    const hasLease = seed % 4 === 0;
    const rules: Rule[] = [
      { limit: pick([5, 9]), windowMs: pick([700, 9000]), lockoutMs: seed % 3 === 0 ? [300, 5000] : [] },
      { limit: pick([3, 7]), windowMs: pick([1001, 5000]), burst: pick([5, 8]) },
      { limit: pick([15, 40]), period: Period.PERIOD_MINUTE },
      { limit: 4, windowMs: 2000, perRequest: true },
      ...(hasLease ? [{ limit: 2, leaseMs: 3000 }] : []),
    ];
    const limits = await openLimits(seed % 2 === 0 ? { rules } : { policy: "p" }, {
      policies: policyOf(rules),
    });
    const { clock, allow, peek, refund, settle } = limits;
    const admissions: (Admission & { requestId: string })[] = [];
    let [waits, bookings] = [0, 0];

    for (let step = 0; step < 500; step++) {
      clock.ms += pick([0, 0, 1, 150, 900, 3000]);
      const [cost, requestId] = [pick([1, 1, 2, 5]), `r${step}`];
      const reply = await allow({ cost, requestId, maxWaitMs: hasLease ? 0 : pick([0, 2000, 90_000]) });
      const { timestampMs: time } = reply;
      if (reply.allowed) {
        expect(time).toBe(clock.ms + reply.waitMs);
        expect(time, `step ${step}`).toBeGreaterThanOrEqual(admissions.at(-1)?.time ?? 0);
        admissions.push({ time, cost, until: time + reply.leaseMs, requestId });
        for (const rule of rules) expect(excessOver(rule, admissions), `step ${step}`).toBeLessThanOrEqual(0);
        if (reply.waitMs > 0) bookings++;
      } else if (chance(0.5)) {
        clock.ms += reply.retryAfterMs - 1;
        expect(await peek({ cost }), `step ${step}`).toMatchObject({ allowed: false, retryAfterMs: 1 });
        clock.ms += 1;
        expect(await peek({ cost }), `step ${step}`).toMatchObject({ allowed: true });
        waits++;
      }

      const one = pick(admissions.slice(-3));
      if (one.time > clock.ms && chance(0.3)) {
        expect(await refund({ admittedAtMs: one.time, cost: one.cost })).toBe(one.cost);
        admissions.splice(admissions.indexOf(one), 1);
      } else if (one.until > clock.ms && hasLease && chance(0.5)) {
        await settle(one.requestId);
        one.until = clock.ms;
      }
      if (chance(0.03)) {
        const before = await peek({ detail: true });
        if (chance(0.5)) await limits.snapshot();
        await limits.restart();
        expect(await peek({ detail: true })).toEqual(before);
      }
    }
    expect(Math.min(waits, hasLease ? Infinity : bookings)).toBeGreaterThan(20);

    clock.ms += 15 * MINUTE_MS;
    limits.local.sweep();
    expect(limits.local.ledger.liveBytes).toBe(0);
  },
);

it.each([1, 2, 3])(
  "answers alike with and without sweeps and restarts, whatever the clocks, zones and anchors do: seed %i",
  async (seed) => {
    const { pick, chance } = seeded(seed);
    const lockoutMs = [2000, HOUR_MS];
    const lists = (): Rule[][] => {
      const sliding = {
        limit: pick([2, 5]),
        windowMs: pick([900, 70_000]),
        lockoutMs: pick([[], lockoutMs]),
      };
      const bucket = { limit: pick([0, 1, 7]), windowMs: pick([900, 70_000]), burst: pick([2, 5]) };
      const period = pick([Period.PERIOD_MINUTE, Period.PERIOD_DAY]);
      const calendar = { limit: 6, period, timezone: pick(["", "Asia/Kathmandu"]), perRequest: chance(0.2) };
      const lease = { limit: 2, leaseMs: pick([500, 90_000]) };
      return [
        [sliding],
        [bucket],
        [calendar],
        [lease],
        [sliding, bucket, calendar],
        [calendar, lease, sliding],
      ];
    };
    const policies = policyOf(lists()[4]!, { pro: lists()[4]!, held: lists()[5]! });
    const [calm, shaken] = [
      await openLimits({ detail: true }, { policies }),
      await openLimits({ detail: true }, { policies }),
    ];
    const sent: { requestId: string; admittedAtMs: number }[] = [];

    for (let step = 0; step < 800; step++) {
      const both = async <Reply extends object | number | undefined>(
        call: (limits: typeof calm) => Promise<Reply>,
      ) => {
        const [one, other] = await Promise.all(
          [calm, shaken].map((limits) =>
            call(limits).catch((error: WeirError) => error.reason ?? Promise.reject(error)),
          ),
        );
        expect(other, `step ${step}`).toEqual(one);
        expect(JSON.stringify(one), `step ${step}`).not.toMatch(/:(-|null|\d+\.)/);
        return one as Reply;
      };
      const pauseMs = chance(0.03) ? pick([62_000, 2 * HOUR_MS]) : pick([0, 1, 300, 2500, 20_000]);
      const stepMs = chance(0.03) ? pick([-DAY_MS, -5000, 5000, DAY_MS]) : 0;
      for (const { clock, local } of [calm, shaken]) {
        clock.ms += pauseMs;
        clock.step(stepMs);
        local.ledger.now();
      }

      const now = calm.clock.ms;
      const usage = chance(0.4) ? { policy: "p", tier: pick(["", "pro", "held"]) } : { rules: pick(lists()) };
      const request = {
        ...usage,
        requestId: `r${step}`,
        cost: pick([0, 1, 1, 2]),
        timestampMs: chance(seed % 2 ? 0.3 : 0.95)
          ? now + pick([0, 0, 0, -30_000, 30_000, -DAY_MS, 100_000])
          : undefined,
        periodAnchorMs: chance(0.2) ? pick([0, 1_706_704_496_789]) : undefined,
        ...pick([{}, {}, { mode: Mode.MODE_RECORD }, { maxWaitMs: 5000 }, { maxWaitMs: 200_000 }]),
      };
      const reply = await both((limits) => limits.allow(request));
      sent.push({ ...usage, requestId: request.requestId, admittedAtMs: reply.timestampMs });
      const { requestId, ...earlier } = pick(sent.slice(-4));
      const [cost, isNewest] = [pick([undefined, 0, 1, 3]), chance(0.3)];
      if (chance(0.3)) {
        await both(({ refund }) =>
          refund({ ...earlier, cost, ...(isNewest && { admittedAtMs: undefined }) }),
        );
      }
      if (chance(0.2)) await both(({ renew }) => renew(requestId));
      if (chance(0.3)) await both(({ settle }) => settle(requestId, cost));
      if (chance(0.05)) await both(async ({ inspect }) => new Set((await inspect()).logs));
      if (chance(0.05)) await both(async ({ top }) => new Set(await top(100)));

      if (chance(0.3)) shaken.local.sweep();
      if (chance(0.02)) await shaken.snapshot();
      if (chance(0.05)) await shaken.restart();
    }
  },
);
