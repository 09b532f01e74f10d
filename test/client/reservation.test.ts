import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, it, vi } from "vitest";
import { LeaseLostError, type Check, type Reservation, type WeirClient } from "../../src/client/index.js";
import { deadAddress } from "../support/ports.js";
import { clientForTest, relayForTest, sharedWeir } from "./support.js";

const weir = sharedWeir();
const HOUR = 3_600_000;
const PATIENTLY = { timeout: 30_000 };

const checkOf = (key: string, leaseMs = HOUR) => ({
  key,
  cost: 100,
  rules: [
    { name: "tokens", limit: 1000, windowMs: HOUR },
    { name: "slots", limit: 1, leaseMs },
  ],
});

async function usage(client: WeirClient, check: Check) {
  const { rules } = await client.allow({ ...check, mode: "peek", detail: true });
  return Object.fromEntries(rules.map(({ name, used }) => [name, used]));
}

async function untilAborted({ signal }: Reservation) {
  if (!signal.aborted) await once(signal, "abort");
  return signal.reason;
}

it("holds its slot past the lease while the work runs, and settles the real cost", async () => {
  const client = clientForTest(weir.address);
  const check = checkOf("long", 750);
  const never = vi.fn();
  const outcome = await client.withReservation(check, async ({ signal, setCost }) => {
    await sleep(1100);
    expect(await client.withReservation(check, never)).toMatchObject({ allowed: false, rule: "slots" });
    setCost(250);
    return signal.aborted;
  });
  expect(outcome).toMatchObject({ allowed: true, result: false, settleError: undefined });
  expect(never).not.toHaveBeenCalled();
  expect(await usage(client, check)).toEqual({ tokens: 250, slots: 0 });
});

it.each([
  ["the estimate", () => undefined, "broke", 100],
  ["the cost so far", ({ setCost }: Reservation) => setCost(30), "broke", 30],
  ["the estimate, after a wrong cost,", ({ setCost }: Reservation) => setCost(NaN), "cost is NaN", 100],
])("settles %s when the work throws", async (key, begin, message, tokens) => {
  const client = clientForTest(weir.address);
  const work = (reservation: Reservation) => {
    begin(reservation);
    throw new Error("broke");
  };
  await expect(client.withReservation(checkOf(key), work)).rejects.toThrow(message);
  expect(await usage(client, checkOf(key))).toEqual({ tokens, slots: 0 });
});

it("tells the work when Weir says that its slot is gone", async () => {
  const client = clientForTest(weir.address);
  const check = checkOf("reset", 600);
  const { result } = await client.withReservation(check, async (reservation) => {
    await client.reset(check);
    return untilAborted(reservation);
  });
  expect(result).toBeInstanceOf(LeaseLostError);
  expect(result.message).toContain("reset");
});

it("tells the work when its lease runs out in an outage, and keeps its result", async () => {
  const link = await relayForTest(weir.address);
  const client = clientForTest(link.address);
  await client.hit({ key: "connect" });
  const work = (reservation: Reservation) => (link.close(), untilAborted(reservation));
  expect(await client.withReservation(checkOf("cut", 300), work, { timeoutMs: 300 })).toMatchObject({
    result: { name: "LeaseLostError", cause: { name: "WeirError" } },
    settleError: { name: "WeirError" },
  });
});

it("passes an abort on to the work, and settles before a close resolves", async () => {
  const client = clientForTest(weir.address);
  const check = checkOf("closing", 366 * 24 * HOUR);
  const controller = new AbortController();
  const work = vi.fn(untilAborted);
  const running = client.withReservation(check, work, { signal: controller.signal });
  await vi.waitUntil(() => work.mock.calls.length > 0, PATIENTLY);
  const closed = client.close();
  controller.abort("stop");
  await closed;
  expect(await usage(clientForTest(weir.address), check)).toEqual({ tokens: 100, slots: 0 });
  expect(await running).toMatchObject({ result: "stop" });
});

it.each(["abort", "timeout"])("leaves nothing charged if the work never runs: %s", async (cause) => {
  const link = await relayForTest(weir.address);
  const [client, direct] = [clientForTest(link.address), clientForTest(weir.address)];
  const check = checkOf(cause);
  for (const each of [direct, client]) await usage(each, check);
  link.mute();
  const controller = new AbortController();
  const options = cause === "abort" ? { signal: controller.signal } : { timeoutMs: 700 };
  const work = vi.fn();
  const failed = expect(client.withReservation(check, work, options)).rejects.toThrow();
  await vi.waitUntil(async () => (await usage(direct, check)).slots === 1, PATIENTLY);
  controller.abort();
  await failed;
  link.cut();
  await client.close();
  expect(work).not.toHaveBeenCalled();
  expect(await usage(direct, check)).toEqual({ tokens: 0, slots: 0 });
});

it("runs the work in an outage only if it is to fail open", async () => {
  const client = clientForTest(await deadAddress(), { timeoutMs: 50 });
  const run = (onOutage: "allow" | "refuse") =>
    client.withReservation(checkOf("k"), () => "ran", { onOutage });
  expect(await run("allow")).toMatchObject({ result: "ran", error: { reason: "NOT_SERVING" } });
  expect(await run("refuse")).not.toHaveProperty("result");
});
