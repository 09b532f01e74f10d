import { expect, it, vi } from "vitest";
import type { Check, WeirClient } from "../../src/client/index.js";
import { deadAddress } from "../support/ports.js";
import { weirForTest } from "../support/weir-process.js";
import { clientForTest, relayForTest, sharedWeir, times } from "./support.js";

const weir = sharedWeir();
const MINUTE = 60_000;
const PATIENTLY = { timeout: 30_000 };

/** How many turns, of a minute each, the next check would have to wait. */
async function turnsAhead(client: WeirClient, check: Check) {
  const { waitMs } = await client.allow({ ...check, mode: "peek", maxWaitMs: 60 * MINUTE });
  return Math.round(waitMs / MINUTE);
}

it("finishes in order of arrival, large costs too, with one call each and none early", async () => {
  const client = clientForTest(weir.address);
  const check = { key: "ordered", limit: 3, windowMs: 40 };
  const before = await client.getStatus();
  const startedAt = performance.now();
  const finished: number[] = [];
  const turns = await Promise.all(
    times(30, async (at) => {
      if (at >= 15) await new Promise(setImmediate);
      const decision = await client.acquire({ ...check, cost: at === 4 ? 3 : 1 });
      finished.push(at);
      return { ...decision, afterMs: performance.now() - startedAt };
    }),
  );
  expect(finished).toEqual(times(30, (at) => at));
  for (const { afterMs, timestampMs } of turns) {
    expect(afterMs).toBeGreaterThan(timestampMs - turns[0]!.timestampMs - 3);
  }
  expect(turns[29]!.timestampMs - turns[0]!.timestampMs).toBeGreaterThanOrEqual(400);
  expect(await client.getStatus()).toMatchObject({ allowed: before.allowed! + 30, refused: before.refused });
});

it("gives its booking back at an abort, and at a close", async () => {
  const [client, other] = [clientForTest(weir.address), clientForTest(weir.address)];
  const rules = [
    { name: "calls", limit: 1, windowMs: MINUTE, perRequest: true },
    { name: "tokens", limit: 100, windowMs: MINUTE },
  ];
  const check = { key: "given-back", rules, cost: 7 };
  await client.acquire(check);
  const controller = new AbortController();
  const aborted = client.acquire({ ...check, requestId: "mine" }, { signal: controller.signal });
  expect(await turnsAhead(client, check)).toBe(2);
  controller.abort("stop");
  await expect(aborted).rejects.toBe("stop");
  expect(await turnsAhead(client, check)).toBe(1);

  const closed = expect(client.acquire(check)).rejects.toThrow("closed");
  expect(await turnsAhead(client, check)).toBe(2);
  await client.close();
  await closed;
  expect(await turnsAhead(other, check)).toBe(1);
});

it.each([0, 1])("gives back what it got while an abort overtook the reply, with %d ahead", async (ahead) => {
  const link = await relayForTest(weir.address);
  const [client, direct] = [clientForTest(link.address), clientForTest(weir.address)];
  const check = { key: `in-flight:${ahead}`, limit: 1, windowMs: MINUTE };
  await client.allow({ ...check, cost: ahead });
  link.mute();
  const controller = new AbortController();
  const waiting = client.acquire(check, { signal: controller.signal });
  await vi.waitUntil(async () => (await turnsAhead(direct, check)) === ahead + 1, PATIENTLY);
  controller.abort("stop");
  await expect(waiting).rejects.toBe("stop");
  link.unmute();
  await client.close();
  expect(await turnsAhead(direct, check)).toBe(ahead);
});

it("sends nothing if it is aborted first", async () => {
  const client = clientForTest(weir.address);
  const before = await client.getStatus();
  const controller = new AbortController();
  const waiting = client.acquire(
    { key: "unsent", limit: 1, windowMs: MINUTE },
    { signal: controller.signal },
  );
  controller.abort("stop");
  await expect(waiting).rejects.toBe("stop");
  await client.hit({ key: "unsent" });
  expect(await client.getStatus()).toMatchObject({ allowed: before.allowed });
});

it("goes on asking while the wait is more than an hour, whatever its timeout", async () => {
  const client = clientForTest(weir.address);
  const check = { key: "distant", limit: 1, windowMs: 120 * MINUTE };
  await client.acquire(check);
  vi.useFakeTimers({ toFake: ["setTimeout"] });
  try {
    const waiting = client.acquire(check, { timeoutMs: 5000 });
    await client.reset(check);
    await vi.advanceTimersByTimeAsync(11_100);
    expect(await waiting).toMatchObject({ allowed: true, waitMs: 0 });
  } finally {
    vi.useRealTimers();
  }
});

it("rejects what can never pass, and gives a refusal only under a maxWaitMs", async () => {
  const client = clientForTest(weir.address);
  const check = { key: "never", limit: 1, windowMs: 120 * MINUTE };
  await client.acquire(check);
  await expect(client.acquire({ ...check, cost: 2 })).rejects.toThrow("can never pass");
  await expect(client.acquire({ ...check, timestampMs: 1 })).rejects.toThrow("real time");
  await expect(client.acquire({ key: "k", rules: [{ limit: 1, leaseMs: 1 }] })).rejects.toThrow(
    "use withReservation",
  );
  await expect(client.acquire(check, { signal: AbortSignal.timeout(50) })).rejects.toMatchObject({
    name: "TimeoutError",
  });
  expect(await client.acquire({ ...check, maxWaitMs: 1000 })).toMatchObject({ allowed: false });
});

it("in an outage rejects, fails open, or waits for Weir, as chosen", async () => {
  const address = await deadAddress();
  const client = clientForTest(address, { timeoutMs: 50 });
  const check = { key: "outage", limit: 5, windowMs: MINUTE };
  const waiting = client.acquire(check, { onOutage: "refuse" });
  await expect(client.acquire(check)).rejects.toMatchObject({ reason: "NOT_SERVING" });
  expect(await client.acquire(check, { onOutage: "allow" })).toMatchObject({ error: { code: 14 } });
  await weirForTest(["--ephemeral", "--skip-warm-up", "--listen", address]);
  expect(await waiting).toMatchObject({ allowed: true, error: undefined });
});
