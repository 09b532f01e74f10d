import { expect, it } from "vitest";
import { HitRequest } from "../../generated/weir/v1/hit_counter.js";
import { AllowRequest, Mode, RefundRequest, ResetRequest } from "../../generated/weir/v1/rate_limiter.js";
import { PolicySet } from "../../src/policy/policy-set.js";
import { FakeDisk } from "../support/fake-disk.js";
import { openLocal } from "../support/local.js";
import { ManualClock } from "../support/manual-clock.js";
import { seeded } from "../support/random.js";
import { NaiveModel } from "./naive-model.js";

const RULES = [
  { limit: 4, windowMs: 500 },
  { limit: 40, windowMs: 90_000 },
];
const policies = new PolicySet([
  { name: "p", shadow: false, rules: RULES, tiers: new Map(), overrides: new Map() },
]);

// Few keys make long logs; many make the table grow, and turn over as time jumps.
it.each([
  { seed: 1, keys: 1, jumps: 0, stamps: 0.15 },
  { seed: 2, keys: 3, jumps: 0.01, stamps: 0.15 },
  { seed: 3, keys: 40, jumps: 0.03, stamps: 0.15 },
  { seed: 4, keys: 20_000, jumps: 0.002, stamps: 0.15 },
  { seed: 5, keys: 5, jumps: 0.02, stamps: 0.9 },
  { seed: 6, keys: 100, jumps: 0.002, stamps: 0.7 },
])(
  "agrees with a naive model through sweeps, snapshots, crashes and steps of the clock: %o",
  async ({ seed, keys, jumps, stamps }) => {
    const random = seeded(seed);
    const clock = new ManualClock();
    const model = new NaiveModel(clock, { p: RULES });
    let disk = new FakeDisk();
    let local = await openLocal({ disk, clock, policies });
    let admittedAt = [0];

    const key = () => {
      const n = random.below(keys);
      return { namespace: ["", "é"][n % 2]!, key: `${n}${"x".repeat(n % 50)}` };
    };
    const logName = () => ({
      ...key(),
      ...random.pick([
        { policy: "p" },
        { windowMs: 700 },
        { windowMs: 65_535 },
        { windowMs: 65_536 },
        { windowMs: 2 ** 33 },
      ]),
    });
    const amount = () =>
      random.chance(0.9) ? random.pick([undefined, 0, 1, 2, 3]) : random.pick([70_000, 2 ** 32]);
    const timestamp = () =>
      random.chance(stamps)
        ? clock.ms + random.pick([-70_000, -500, 0, 900, 70_000]) * random.pick([0.1, 0.1, 0.1, 1, 1e5])
        : undefined;
    const check = () => {
      const name = logName();
      const limit = "policy" in name ? undefined : random.pick([0, 3, 30, 100_000, 2 ** 34]);
      return AllowRequest.create({
        ...name,
        limit,
        cost: amount(),
        timestampMs: timestamp(),
        mode: random.pick([0, 0, 0, 0, 1, 2]),
      });
    };
    const some = <Item>(make: () => Item) =>
      Array.from({ length: 1 + random.below(keys > 100 ? 40 : 5) }, make);

    for (let step = 0; step < 1500; step++) {
      clock.ms += random.chance(jumps)
        ? random.pick([61_000, 360_000, 3_700_000])
        : random.pick([0, 1, 20, 400]);
      if (random.chance(0.01)) {
        const stepMs = random.pick([-86_400_000, -2000, 1000, 7_200_000]);
        clock.step(stepMs);
        model.step(stepMs);
        admittedAt = []; // The model does not know what the times of earlier replies now mean.
        clock.ms += 2001;
      }

      const requests = some(check);
      const responses = await local.allow(requests);
      expect(responses, `step ${step}`).toMatchObject(requests.map((request) => model.allow(request)));
      admittedAt.push(responses[0]!.timestampMs);

      const hits = some(() => {
        const ms = timestamp();
        return HitRequest.create({
          ...key(),
          count: amount(),
          timestampSeconds: ms && Math.floor(ms / 1000),
        });
      });
      expect(await local.hit(hits), `step ${step}`).toMatchObject(hits.map((hit) => model.hit(hit)));

      if (random.chance(0.4)) {
        const when = random.chance(0.2)
          ? { newest: true }
          : { admittedAtMs: random.pick(admittedAt.slice(-random.pick([1, 30]))) };
        const refund = RefundRequest.create({ ...requests[0], cost: amount(), ...when });
        expect(await local.owner.run("refund", refund)).toEqual(model.refund(refund));
      }
      if (random.chance(0.01)) {
        const reset = ResetRequest.create(logName());
        expect(await local.owner.run("reset", reset)).toEqual(model.reset(reset));
      }
      if (random.chance(0.02)) local.sweep();
      if (random.chance(0.02)) local.ledger.snapshot().catch(() => undefined);
      if (random.chance(0.01)) {
        disk = new FakeDisk(disk.contents());
        await local.ledger.close();
        local = await openLocal({ disk, clock, policies });
      }
    }
    await local.ledger.close();
    expect(local.memory.usedBytes).toBe(0);
  },
);

it("decides an all-or-nothing batch as it would the same items one by one, or changes nothing", async () => {
  const random = seeded(5);
  const local = await openLocal({ policies });
  let model = new NaiveModel(local.clock, { p: RULES });
  const verdicts = new Set<boolean | undefined>();
  for (let step = 0; step < 1500; step++) {
    local.clock.ms += random.pick([0, 50, 300]);
    const requests = Array.from({ length: 1 + random.below(5) }, () =>
      AllowRequest.create({
        key: `k${random.below(4)}`,
        cost: random.below(3),
        ...random.pick([{ policy: "p" }, { limit: 9, windowMs: 2000 }]),
      }),
    );
    const responses = await local.allow(requests, true);
    const trial = model.copy();
    const oneByOne = requests.map((request) => trial.allow(request));
    const allowed = oneByOne.every((decision) => "allowed" in decision && decision.allowed);
    verdicts.add(allowed);
    if (allowed) {
      expect(responses, `step ${step}`).toMatchObject(oneByOne);
      model = trial;
      continue;
    }
    // Nothing was charged, so each item is told what a peek would be, at the batch's cost so far on its log.
    const peeks = requests.map((request, index) => {
      const onLog = requests
        .slice(0, index + 1)
        .filter(({ key, policy }) => key === request.key && policy === request.policy);
      return { ...request, mode: Mode.MODE_PEEK, cost: onLog.reduce((sum, { cost }) => sum + cost!, 0) };
    });
    const expected = peeks.map((peek) => model.allow(peek));
    expect(responses, `step ${step}`).toMatchObject(
      expected.map((decision) => ({ ...decision, allowed: false })),
    );
    expect(await local.allow(peeks), `step ${step}`).toMatchObject(expected);
  }
  expect(verdicts).toEqual(new Set([true, false]));
});
