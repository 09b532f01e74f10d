import { expect, it } from "vitest";
import { RefundRequest } from "../../generated/weir/v1/rate_limiter.js";
import { FakeDisk } from "../support/fake-disk.js";
import { openLocal } from "../support/local.js";
import { seeded } from "../support/random.js";

// Costs of each size, so that running totals are kept in 16, 32 and 53 bits.
it.each([1, 1000, 1e10])(
  "stays exact through refunds anywhere in a long log, at costs near %d",
  async (scale) => {
    const random = seeded(scale % 997);
    let disk = new FakeDisk();
    let local = await openLocal({ disk });
    const log = { key: "k", windowMs: 12_000 };
    let runs: { time: number; amount: number }[] = [];
    let now = 0;
    const refund = async (fields: Partial<RefundRequest>) =>
      (await local.owner.run("refund", RefundRequest.create({ ...log, ...fields }))).refunded;

    for (let step = 0; step < 150; step++) {
      const added = Array.from({ length: random.below(900) }, () => ({
        time: (now += 1 + random.below(3)),
        amount: scale * (1 + random.below(3)),
      }));
      await local.allow(
        added.map(({ time, amount }) => ({ ...log, limit: 1e15, cost: amount, timestampMs: time })),
      );
      runs = [...runs, ...added].filter(({ time }) => time > now - log.windowMs);

      for (let count = random.below(30); count > 0 && runs.length > 0; count--) {
        const run = random.pick(runs);
        const cost = scale * (1 + random.below(3));
        const taken = Math.min(cost, run.amount);
        run.amount -= taken;
        expect(await refund({ admittedAtMs: run.time, cost }), `step ${step}`).toBe(taken);
      }
      if (random.chance(0.2)) {
        let rest = scale * random.below(200);
        await refund({ newest: true, cost: rest });
        for (const run of runs.toReversed()) {
          [run.amount, rest] = [Math.max(0, run.amount - rest), Math.max(0, rest - run.amount)];
        }
      }
      if (random.chance(0.1)) await local.ledger.snapshot();
      if (random.chance(0.1)) {
        await local.ledger.close();
        local = await openLocal({ disk: (disk = new FakeDisk(disk.contents())) });
      }

      const held = runs.filter(({ amount }) => amount > 0);
      const used = held.reduce((sum, { amount }) => sum + amount, 0);
      const leaving = random.below(held.length);
      const cost = 1 + held.slice(0, leaving).reduce((sum, { amount }) => sum + amount, 0);
      expect(
        await local.allow([{ ...log, limit: used, cost, mode: 1, timestampMs: now }]),
        `step ${step}`,
      ).toMatchObject([
        {
          remaining: 0,
          retryAfterMs: held[leaving]!.time + log.windowMs - now,
          resetAfterMs: held.at(-1)!.time + log.windowMs - now,
        },
      ]);
    }
    await local.ledger.close();
  },
);

it("does not grow while each admission is refunded after the next", async () => {
  const local = await openLocal();
  const log = { key: "k", windowMs: 86_400_000 };
  for (let time = 1; time <= 3000; time++) {
    await local.allow([{ ...log, limit: 2, timestampMs: time }]);
    await local.owner.run("refund", RefundRequest.create({ ...log, admittedAtMs: time - 1 }));
  }
  expect(await local.allow([{ ...log, limit: 2, timestampMs: 3000 }])).toMatchObject([{ remaining: 0 }]);
  expect(local.ledger.liveBytes).toBeLessThan(256);
});
