import { afterEach, beforeEach, expect, it, vi } from "vitest";
import { HitRequest } from "../../generated/weir/v1/hit_counter.js";
import { AllowRequest, Mode, Period, RefundRequest } from "../../generated/weir/v1/rate_limiter.js";
import { NO_DEADLINE, ofStream } from "../../src/api/context.js";
import type { OperationName, Request } from "../../src/api/operations.js";
import { WeirError } from "../../src/core/errors.js";
import { START_MS } from "../support/manual-clock.js";
import { seeded, type Random } from "../support/random.js";
import { openBesideOneNode, openNetwork, seeds } from "./stepped-network.js";

beforeEach(() => void vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "performance"] }));
afterEach(() => void vi.useRealTimers());

const LIMIT = 6;
const SLIDING = { limit: LIMIT, windowMs: 60_000 };
const BUCKET = { ...SLIDING, burst: LIMIT };
const CALENDAR = { limit: LIMIT, period: Period.PERIOD_MONTH };
const LEASE = { limit: LIMIT, leaseMs: 60_000 };
const LOCKING = { ...SLIDING, lockoutMs: [3_600_000] };
const PLANS = [[SLIDING], [BUCKET], [CALENDAR], [LEASE], [LOCKING], [BUCKET, CALENDAR, LEASE]];
const BLOCKED = AllowRequest.create({ key: "blocked", limit: 0, windowMs: 1000 });

/** A key is a number, which picks its rules. */
const itemOn = (key: number, fields = {}) =>
  AllowRequest.create({
    key: `${key}`,
    rules: PLANS[key % PLANS.length],
    periodAnchorMs: START_MS,
    ...fields,
  });

/** Up to three items, on keys that change as the steps go by. */
function batchAt(step: number, random: Random) {
  const keys = new Set(Array.from({ length: 1 + random.below(3) }, () => (step >> 3) + random.below(4)));
  return [...keys].map((key) => itemOn(key, { cost: random.pick([1, 1, 2, 4]), requestId: `${step}` }));
}

it.each(seeds(4))(
  "answers a stream of every call as one node does, among refused batches (seed %i)",
  async (seed) => {
    const random = seeded(seed);
    const { network, oneNode, near, far } = await openBesideOneNode(random);
    const stream = ofStream(NO_DEADLINE);
    const [replies, expected]: [unknown[], unknown[]] = [[], []];
    const both = async <Name extends OperationName>(name: Name, request: Request<Name>) => {
      replies.push(near.run(name, request, stream));
      expected.push(await oneNode.run(name, request));
    };
    for (let step = 0; step < 100; step++) {
      const requests = batchAt(step, random);
      const { namespace, key, rules, requestId } = requests[0]!;
      const batch = { requests, allOrNothing: random.chance(0.7) };
      await both("allow", batch);
      if (random.chance(0.2)) await both("allow", batch);
      if (random.chance(0.2)) await both("renew", { namespace, key, requestId });
      if (random.chance(0.3)) await both("settle", { namespace, key, requestId, cost: random.below(4) });
      if (random.chance(0.2)) await both("refund", RefundRequest.create({ key, rules, newest: true }));
      if (random.chance(0.2)) await both("resetHits", { namespace, key });
      await both("hit", { requests: [HitRequest.create({ key })] });
      // These start no lock-out, so the stream must not be able to tell that they came.
      const others = batchAt(step, random).map((item) =>
        AllowRequest.create({
          ...item,
          requestId: "far",
          rules: item.rules.map((rule) => ({ ...rule, lockoutMs: [] })),
        }),
      );
      void far([...others, BLOCKED], true);
      if (random.chance(0.7)) await network.deliver(0.7);
    }
    await network.settle();
    expect(await Promise.all(replies)).toEqual(expected);
  },
);

it.each(seeds(12))("splits no batch, and charges each once, as copies race (seed %i)", async (seed) => {
  const random = seeded(seed);
  const network = await openNetwork(random);
  const nodes = [0, 1, 2].map(() => ({ send: network.addNode(), stream: ofStream(NO_DEADLINE) }));
  const calls = [];
  for (let step = 0; step < 120; step++) {
    const requests = batchAt(step, random);
    if (random.chance(0.2)) requests.push(BLOCKED);
    const copies = Array.from({ length: 1 + random.below(3) }, () => {
      const { send, stream } = random.pick(nodes);
      return send(requests, true, random.chance(0.5) ? stream : NO_DEADLINE);
    });
    calls.push(Promise.all(copies).then((replies) => ({ requests, replies })));
    await network.deliver(0.5);
  }
  await network.settle();

  const charged = new Map<string, number>();
  for (const { requests, replies } of await Promise.all(calls)) {
    expect(replies.filter((reply) => reply instanceof WeirError)).toEqual([]);
    if (!replies.some((reply) => "allowed" in reply && reply.allowed)) continue;
    for (const { key, cost, rules } of requests) {
      charged.set(key, (charged.get(key) ?? 0) + (rules[0]!.leaseMs ? 1 : cost!));
    }
  }
  const keys = Array.from({ length: 18 }, (_, key) => itemOn(key, { mode: Mode.MODE_PEEK, detail: true }));
  const reading = nodes[0]!.send(keys, false);
  await network.settle();
  expect(await reading).toMatchObject({
    responses: keys.map(({ key }) => ({
      rules: expect.objectContaining({ 0: expect.objectContaining({ used: charged.get(key) ?? 0 }) }),
    })),
  });
  expect(Math.max(...charged.values())).toBe(LIMIT);
});
