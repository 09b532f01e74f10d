import {
  BurstyRateLimiter,
  RateLimiterMemory,
  RateLimiterQueue,
  RateLimiterRes,
  RateLimiterUnion,
  RLWrapperBlackAndWhite,
  RLWrapperTimeouts,
  type RateLimiterAbstract,
} from "rate-limiter-flexible";
import { describe, expect, it, vi } from "vitest";
import { RateLimiterWeir, type RateLimiterWeirOptions } from "../../src/adapters/rate-limiter-flexible.js";
import type { WeirClient } from "../../src/client/index.js";
import { startWeir, strandedClient, times } from "./weir.js";

type Options = Partial<RateLimiterWeirOptions>;
type Make = (options?: Options) => RateLimiterAbstract;
/** A call, or a time to let pass. */
type Step = ((limiter: RateLimiterAbstract) => Promise<unknown>) | number;

const BASE = { keyPrefix: "login", points: 3, duration: 60 };
const limiterOn = (storeClient: WeirClient, options: Options = {}) =>
  new RateLimiterWeir({ ...BASE, storeClient, ...options });

const consume: Step = (limiter) => limiter.consume("k");
const get: Step = (limiter) => limiter.get("k");
const remove: Step = (limiter) => limiter.delete("k");
const fill = [consume, consume, consume];

/** A refusal rejects with a result. Anything else that rejects fails the test. */
async function outcomeOf(call: Promise<unknown>) {
  try {
    return { allowed: true, result: JSON.parse(JSON.stringify(await call)) };
  } catch (refusal) {
    if (refusal instanceof Error) throw refusal;
    return { allowed: false, result: JSON.parse(JSON.stringify(refusal)) };
  }
}

const verdicts = (count: number, limiter: { consume(key: string): Promise<unknown> }) =>
  times(count, async () => (await outcomeOf(limiter.consume("k"))).allowed);

describe("rate-limiter-flexible on Weir", () => {
  it.each<[string, Options, Step[]]>([
    ["consume and get", {}, [get, consume, get, 1000, consume, consume, get, consume, get, 60_000, consume]],
    [
      "several points",
      { points: 5 },
      [(l) => l.consume("k", 2), (l) => l.consume("k", 2), (l) => l.consume("k", 2), get],
    ],
    ["a number for a key", {}, [(l) => l.consume(7), (l) => l.consume("7"), (l) => l.get(7), get]],
    ["a long key", {}, [(l) => l.consume("k".repeat(2000)), (l) => l.consume("k".repeat(2001))]],
    ["delete", {}, [remove, ...fill, consume, remove, get, ...fill, consume, get]],
    ["penalty", {}, [(l) => l.penalty("k"), consume, (l) => l.penalty("k", 5), get, consume]],
    ["reward", {}, [...fill, (l) => l.reward("k", 2), get, consume, consume, consume]],
    ["a reward for a refusal", {}, [...fill, consume, (l) => l.reward("k"), get, consume]],
    ["block", {}, [consume, (l) => l.block("k", 600), get, 599_000, consume, 1000, consume]],
    ["a shorter block", {}, [...fill, (l) => l.block("k", 600), (l) => l.block("k", 5), get, 5000, ...fill]],
    ["a deleted block", {}, [(l) => l.block("k", 600), remove, get, consume]],
    [
      "set",
      {},
      [consume, (l) => l.set("k", 2, 60), get, consume, consume, (l) => l.set("k", 1, 60), consume],
    ],
    ["set above the limit", {}, [(l) => l.set("k", 4, 5), get, consume, 5000, consume]],
    ["a change of points", {}, [...fill, async (l) => (l.points = 4), consume, consume]],
  ])("answers as the memory limiter does for %s", async (_, options, steps) => {
    const { client, pass } = await startWeir();
    const [onWeir, inMemory] = [limiterOn(client, options), new RateLimiterMemory({ ...BASE, ...options })];
    for (const [index, step] of steps.entries()) {
      if (typeof step === "number") pass(step);
      else expect(await outcomeOf(step(onWeir)), `step ${index}`).toEqual(await outcomeOf(step(inMemory)));
    }
  });

  it.each([10, 600])(
    "blocks every process for a blockDuration of %i s, and then starts afresh",
    async (seconds) => {
      const { client, otherClient, pass } = await startWeir();
      const [one, other] = [client, otherClient()].map((c) => limiterOn(c, { blockDuration: seconds }));
      await verdicts(3, one!);
      const refusal = await one!.consume("k").catch((refusal) => refusal);
      expect(refusal).toBeInstanceOf(RateLimiterRes);
      expect(refusal).toMatchObject({ consumedPoints: 4, remainingPoints: 0, msBeforeNext: seconds * 1000 });
      pass(seconds * 1000 - 1);
      expect(await other!.get("k")).toMatchObject({ consumedPoints: 4, msBeforeNext: 1 });
      await expect(other!.consume("k")).rejects.toMatchObject({ msBeforeNext: 1 });
      pass(1);
      expect(await verdicts(4, other!)).toEqual([true, true, true, false]);
    },
  );

  it("blocks only at blockOnConsumed", async () => {
    const { client } = await startWeir();
    const limiter = limiterOn(client, { blockDuration: 600, blockOnConsumed: 6 });
    const waits = await times(
      7,
      async () => (await outcomeOf(limiter.consume("k"))).result.msBeforeNext / 1000,
    );
    expect(waits).toEqual([60, 60, 60, 60, 60, 600, 600]);
  });

  it("stops calling Weir at inMemoryBlockOnConsumed", async () => {
    const { client, pass } = await startWeir();
    const limiter = limiterOn(client, { inMemoryBlockOnConsumed: 5, inMemoryBlockDuration: 120 });
    await verdicts(5, limiter);
    const allow = vi.spyOn(client, "allow");
    pass(60_000);
    await expect(limiter.consume("k")).rejects.toMatchObject({ msBeforeNext: 60_000 });
    expect(allow).not.toHaveBeenCalled();
    limiter.deleteInMemoryBlockedAll();
    expect(await verdicts(1, limiter)).toEqual([true]);
  });

  it("shows a refusal to a login guard in another process, after each delete too", async () => {
    const { client, otherClient, pass } = await startWeir();
    const [one, other] = [limiterOn(client), limiterOn(otherClient())];
    for (let round = 0; round < 2; round++, pass(1000)) {
      await verdicts(3, other);
      expect(await other.get("k")).toMatchObject({ consumedPoints: 3 });
      await verdicts(2, one);
      expect(await other.get("k")).toMatchObject({ consumedPoints: 4 });
      await other.delete("k");
    }
  });

  it.each([{}, { blockDuration: 600 }])(
    "spends one call and no memory on a flood, with %o",
    async (options) => {
      const { client, recorded, pass } = await startWeir();
      const limiter = limiterOn(client, options);
      await verdicts(4, limiter);
      const before = await recorded("k");
      const allow = vi.spyOn(client, "allow");
      await times(30, () => (pass(1), verdicts(1, limiter)));
      expect(allow).toHaveBeenCalledTimes(30);
      expect(await recorded("k")).toBeLessThanOrEqual(before);
    },
  );

  it("admits exactly its points when calls race with the start of a block", async () => {
    const { client, otherClient } = await startWeir();
    const limiters = [client, otherClient()].map((c) => limiterOn(c, { blockDuration: 5 }));
    const races = await Promise.all(
      Array.from({ length: 20 }, (_, index) => verdicts(5, limiters[index % 2]!)),
    );
    expect(races.flat().filter(Boolean)).toHaveLength(3);
  });

  it("delays as the memory limiter does with execEvenly", async () => {
    const { client } = await startWeir();
    const options = { points: 4, duration: 0.08, execEvenly: true, execEvenlyMinDelayMs: 5 };
    // The delay is taken off msBeforeNext. The calls go together, since the memory limiter expires on a real timer.
    const run = (limiter: RateLimiterAbstract) => Promise.all(fill.map(() => limiter.consume("k")));
    const results = await run(limiterOn(client, options));
    expect(results).toEqual(await run(new RateLimiterMemory(options)));
    expect(results.map((result) => result.msBeforeNext)).toEqual([80, 60, 53]);
  });

  it.each<[string, (make: Make) => { consume(key: string): Promise<unknown> }]>([
    [
      "a union",
      (make) => new RateLimiterUnion(make({ keyPrefix: "a", points: 4 }), make({ keyPrefix: "b" })),
    ],
    ["a bursty limiter", (make) => new BurstyRateLimiter(make(), make({ keyPrefix: "burst", points: 1 }))],
    ["lists", (make) => new RLWrapperBlackAndWhite({ limiter: make(), blackList: ["other"] })],
    ["a timeout", (make) => new RLWrapperTimeouts({ limiter: make(), timeoutMs: 30_000 })],
  ])("works inside %s", async (_, wrap) => {
    const { client } = await startWeir();
    const onWeir = wrap((options) => limiterOn(client, options));
    const inMemory = wrap((options) => new RateLimiterMemory({ ...BASE, ...options }));
    expect(await verdicts(6, onWeir)).toEqual(await verdicts(6, inMemory));
  });

  it("works inside a queue", async () => {
    const { client, pass } = await startWeir();
    const queue = new RateLimiterQueue(limiterOn(client, { points: 2, duration: 0.02 }));
    expect(await times(2, () => queue.removeTokens(1))).toEqual([1, 0]);
    const queued = queue.removeTokens(2);
    expect(await queue.getTokensRemaining()).toBe(0);
    pass(20);
    expect(await queued).toBe(0);
  });

  it.each(["reject", "allow", "refuse"] as const)(
    "leaves an outage to insuranceLimiter, under %s",
    async (onOutage) => {
      const client = await strandedClient(onOutage);
      await expect(limiterOn(client).consume("k")).rejects.toMatchObject({ name: "WeirError" });
      const insured = limiterOn(client, {
        insuranceLimiter: new RateLimiterMemory({ points: 1, duration: 60 }),
      });
      expect(await verdicts(2, insured)).toEqual([true, false]);
      expect(await insured.penalty("k", 2)).toMatchObject({ consumedPoints: 4 });
      expect(await insured.reward("k")).toMatchObject({ consumedPoints: 3 });
      await insured.set("k", 1, 60);
      expect(await insured.get("k")).toMatchObject({ consumedPoints: 1 });
      expect(await insured.block("k", 5)).toMatchObject({ consumedPoints: 2 });
      expect(await insured.delete("k")).toBe(true);
    },
  );

  it.each<[object, string]>([
    [{ duration: 0 }, "duration must be"],
    [{ blockDuration: 1e9 }, "blockDuration must be"],
    [{ keyPrefix: undefined }, "keyPrefix is required"],
    [{ storeClient: {} }, "storeClient must be a WeirClient"],
    [{ tableName: "limits" }, '"tableName" is not a field'],
  ])("is not made with %o", async (options, message) => {
    const { client } = await startWeir();
    expect(() => limiterOn(client, options)).toThrow(message);
  });

  it("rejects a call that it cannot honour, changes nothing, and does not turn to its insurance", async () => {
    const { client } = await startWeir();
    const limiter = limiterOn(client, { insuranceLimiter: new RateLimiterMemory(BASE) });
    await limiter.consume("k");
    await expect(limiter.block("k", 0)).rejects.toThrow("secDuration must be");
    await expect(limiter.set("k", 2, 5)).rejects.toThrow("own duration");
    for (const method of ["consume", "penalty", "reward"] as const) {
      await expect(limiter[method]("k", 1, { customDuration: 5 })).rejects.toThrow("customDuration");
      for (const points of [-1, 0.5]) {
        await expect(limiter[method]("k", points)).rejects.toThrow("whole number");
      }
    }
    expect(await limiter.get("k")).toMatchObject({ consumedPoints: 1 });
  });
});
