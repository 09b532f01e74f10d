import { afterEach, beforeEach, expect, it, vi } from "vitest";
import { AllowRequest, type AllowBatchResponse } from "../../generated/weir/v1/rate_limiter.js";
import { NO_DEADLINE, ofStream } from "../../src/api/context.js";
import { Router } from "../../src/cluster/router.js";
import { HOLD_MS } from "../../src/core/bounds.js";
import { WeirError } from "../../src/core/errors.js";
import { ALL_SHARDS, shardOf } from "../../src/core/shard-of.js";
import type { Owner } from "../../src/owner/owner.js";
import { ManualClock } from "../support/manual-clock.js";
import { seeded } from "../support/random.js";
import { openBesideOneNode, openNetwork, openOwner, seeds } from "./stepped-network.js";

beforeEach(() => void vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "performance"] }));
afterEach(() => void vi.useRealTimers());

const item = (key: string, fields = {}) => AllowRequest.create({ key, limit: 9, windowMs: 1000, ...fields });
const BLOCKED = item("blocked", { limit: 0 });

it.each(seeds(20))(
  "answers a stream as one node does, while refused batches hammer its keys (seed %i)",
  async (seed) => {
    const random = seeded(seed);
    const { network, oneNode, near, far } = await openBesideOneNode(random);
    const stream = ofStream(NO_DEADLINE);
    const anyItem = (step: number, modes: number[]) => {
      const isStamped = random.chance(0.15);
      return item(`${isStamped ? "stamped" : "key"} ${(step >> 4) + random.below(4)}`, {
        limit: random.chance(0.1) ? 12 : 9,
        cost: random.pick([undefined, undefined, 0, 2, 4]),
        timestampMs: isStamped ? random.pick([0, 600, 1200, 1200, 70_000]) : undefined,
        mode: random.pick(modes),
        shadow: random.chance(0.15),
      });
    };
    const replies = [];
    const expected = [];
    for (let step = 0; step < 150; step++) {
      const allOrNothing = random.chance(0.75);
      const modes = allOrNothing ? [0, 0, 0, 0, 1] : [0, 0, 1, 2];
      const requests = Array.from({ length: 1 + random.below(3) }, () => anyItem(step, modes));
      replies.push(near(requests, allOrNothing, stream));
      expected.push(await oneNode.run("allow", { requests, allOrNothing }).catch((error: unknown) => error));
      void random.pick([near, far])([anyItem(step, [0]), BLOCKED, anyItem(step, [0])], true);
      if (random.chance(0.5)) await network.deliver(0.7);
    }
    await network.settle();
    const shown = (reply: unknown) => (reply instanceof WeirError ? reply.reason : reply);
    expect((await Promise.all(replies)).map(shown)).toEqual(expected.map(shown));
  },
);

it.each(seeds(30))("over-admits nothing and refuses only what is full (seed %i)", async (seed) => {
  const random = seeded(seed);
  const isFaulty = seed % 3 !== 0;
  const network = await openNetwork(random, isFaulty ? 0.01 : 0);
  const nodes = [0, 1, 2].map(() => ({ send: network.addNode(), stream: ofStream(NO_DEADLINE) }));
  const windowMs = seed % 2 ? 100 : 3_600_000;
  const keyAt = (step: number) => `key ${(step >> 4) + random.below(4)}`;
  const calls = [];
  for (let step = 0; step < 200; step++) {
    const keys = new Set(Array.from({ length: 1 + random.below(3) }, () => keyAt(step)));
    const requests = [...keys].map((key) => item(key, { windowMs, cost: 1 + random.below(2) }));
    if (random.chance(0.3)) requests.push(BLOCKED);
    const { send, stream } = random.pick(nodes);
    const reply = send(requests, requests.length > 1, random.chance(0.5) ? stream : NO_DEADLINE);
    calls.push(reply.then((reply) => ({ requests, reply })));
    await network.deliver(0.5);
    if (isFaulty) network.pass(random.chance(0.01) ? HOLD_MS + 1 : random.below(4));
  }
  await network.settle(isFaulty ? 5 : 0);

  // The model: for each key, a plain list of what was admitted, and the cost that may have been.
  const admitted: { key: string; time: number; cost: number }[] = [];
  const perhaps = new Map<string, number>();
  const refusals: { key: string; time: number; cost: number }[] = [];
  for (const { requests, reply } of await Promise.all(calls)) {
    requests.forEach(({ key, cost = 1 }, index) => {
      const { error, allowed, timestampMs: time = 0, retryAfterMs = 0 } = responseIn(reply, index);
      if (error && !isFaulty) throw new Error(error.message);
      if (error?.reason === "OUTCOME_UNKNOWN") perhaps.set(key, (perhaps.get(key) ?? 0) + cost);
      if (allowed) admitted.push({ key, time, cost });
      if (retryAfterMs > 0 && key !== "blocked") refusals.push({ key, time, cost });
      if (requests.includes(BLOCKED)) expect([allowed, error?.reason]).not.toContain("OUTCOME_UNKNOWN");
      if (!(reply instanceof WeirError)) expect(allowed).toBe(reply.allowed);
    });
  }
  const usedAt = (key: string, time: number) =>
    admitted
      .filter((each) => each.key === key && each.time > time - windowMs && each.time <= time)
      .reduce((sum, { cost }) => sum + cost, 0);
  expect(admitted.length).toBeGreaterThan(20);
  expect(admitted.filter(({ key, time }) => usedAt(key, time) > 9)).toEqual([]);
  expect(
    refusals.filter(({ key, time, cost }) => usedAt(key, time) + (perhaps.get(key) ?? 0) + cost <= 9),
  ).toEqual([]);

  const keys = Array.from({ length: 16 }, (_, index) => `key ${index}`);
  const reading = nodes[0]!.send(
    keys.map((key) => item(key, { windowMs, limit: 1000, cost: 0 })),
    false,
  );
  await network.settle(5);
  for (const [index, key] of keys.entries()) {
    const { remaining, timestampMs } = responseIn(await reading, index);
    if (remaining === undefined) continue; // The message was lost.
    const unexplained = 1000 - remaining - usedAt(key, timestampMs!);
    expect(unexplained).toBeGreaterThanOrEqual(0);
    expect(unexplained).toBeLessThanOrEqual(perhaps.get(key) ?? 0);
    expect(1000 - remaining).toBeLessThanOrEqual(9);
  }
});

it.each(["on a stream", "in calls of their own"])(
  "keeps up with batches on a key at its limit, %s",
  async (how) => {
    const network = await openNetwork(seeded(1));
    const send = network.addNode();
    const context = how === "on a stream" ? ofStream(NO_DEADLINE) : NO_DEADLINE;
    const waits = [];
    // Eight come each millisecond, and there is room for two. Each message takes about that long.
    for (let n = 0; n < 2400; n++) {
      const sentAt = network.clock.ms;
      const requests = [item(`user ${n}`), item("tenant", { limit: 200, windowMs: 100 })];
      waits.push(send(requests, true, context).then(() => network.clock.ms - sentAt));
      if (n < 400 ? n % 2 === 1 : n % 8 === 7) {
        await network.deliver(0.95);
        network.pass(1);
      }
    }
    await network.settle(1);
    expect(Math.max(...(await Promise.all(waits)))).toBeLessThan(100);
  },
);

function responseIn(
  reply: AllowBatchResponse | WeirError,
  index: number,
): Partial<AllowBatchResponse["responses"][0]> {
  return reply instanceof WeirError ? { error: reply } : reply.responses[index]!;
}

it("goes on with a stream's other keys while one shard has no owner", async () => {
  const owner = await openOwner(new ManualClock());
  let revive!: () => void;
  const revived = new Promise<void>((resolve) => (revive = resolve));
  const away: Owner = { run: (...call) => revived.then(() => owner.run(...call)) };
  const owners = ALL_SHARDS.map((shard) => (shard === shardOf(item("moving")) ? away : owner));
  const router = new Router(owners, owner);
  const context = ofStream(NO_DEADLINE);
  const answered: string[] = [];
  const send = async (...keys: string[]) => {
    const requests = keys.map((key) => item(key, { limit: 2 }));
    const { allowed } = await router.run("allow", { requests, allOrNothing: true }, context);
    answered.push(`${keys.join()} ${allowed}`);
  };

  const first = [send("moving", "a"), send("b", "c"), send("a", "d"), send("a", "e")];
  await vi.advanceTimersByTimeAsync(100);
  await first[1];
  first.push(send("moving", "f"));
  await send("b", "g");
  expect(answered).toEqual(["b,c true", "b,g true"]);
  revive();
  await Promise.all(first);
  expect(answered.slice(2).sort()).toEqual(["a,d true", "a,e false", "moving,a true", "moving,f true"]);
});
