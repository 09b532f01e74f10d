import { expect, it, vi } from "vitest";
import type { Batch } from "../../src/api/operations.js";
import { WeirError, type Reason } from "../../src/core/errors.js";
import type { Owner } from "../../src/owner/owner.js";
import { clientForTest, frontForTest, relayForTest, sharedWeir } from "./support.js";

const weir = sharedWeir();
const HOUR = 3_600_000;
const PATIENTLY = { timeout: 30_000 };

/** A client whose next replies are swallowed, and one that sees the server directly. */
async function mutedForTest(namespace: string) {
  const link = await relayForTest(weir.address);
  const client = clientForTest(link.address, { namespace });
  const direct = clientForTest(weir.address, { namespace });
  for (const each of [direct, client]) await each.hit({ key: "connect" });
  link.mute();
  const untilHits = (key: string, hits: number) =>
    vi.waitUntil(async () => (await direct.getHits({ key })).hits === hits, PATIENTLY);
  return { link, client, direct, untilHits };
}

it("applies every call with an id once when its reply is lost, and resends none without", async () => {
  const { link, client, direct, untilHits } = await mutedForTest("lost");
  const rules = [
    { limit: 1000, windowMs: HOUR },
    { limit: 9, leaseMs: HOUR },
  ];
  const check = (requestId: string, cost: number) => ({ key: "k", rules, requestId, cost });
  const plain = { key: "k", limit: 1000, windowMs: HOUR };
  const results = Promise.allSettled([
    client.allow(check("a", 100)),
    client.allowAll([check("b", 20), check("c", 3)]),
    client.renew(check("a", 100)),
    client.settle(check("b", 30)),
    client.refund({ ...plain, newest: true, requestId: "a" }),
    client.hit({ key: "k", requestId: "h" }),
    client.allow({ ...plain, cost: 400 }),
    client.allowAll([check("d", 200), { ...plain, cost: 0 }]),
    client.hit({ key: "k" }),
  ]);
  await untilHits("k", 2);
  link.cut();
  const unknown = { reason: { reason: "OUTCOME_UNKNOWN" } };
  expect(await results).toMatchObject([
    { value: { allowed: true, replayed: true } },
    { value: { allowed: true, decisions: [{ replayed: true }, { replayed: true }] } },
    { value: { renewed: true } },
    { value: { settled: true, replayed: true } },
    { value: { refunded: 1, replayed: true } },
    { value: { hits: 1, replayed: true } },
    unknown,
    unknown,
    unknown,
  ]);
  const used = 100 + 30 + 3 - 1 + 400 + 200;
  expect(await direct.allow({ ...plain, mode: "peek" })).toMatchObject({ remaining: 1000 - used });
  expect(await direct.getHits({ key: "k" })).toMatchObject({ hits: 2 });
});

it("tries another connection before a silent one is given up", async () => {
  const { client } = await mutedForTest("silent");
  const hit = await client.hit({ key: "k", requestId: "r" }, { timeoutMs: 4500 });
  expect(hit).toMatchObject({ hits: 1, replayed: true });
});

it("still calls the outcome unknown if no later try reaches Weir", async () => {
  const { link, client, untilHits } = await mutedForTest("gone");
  const lost = client.hit({ key: "k", requestId: "r" }, { timeoutMs: 500 }).catch((error) => error);
  await untilHits("k", 1);
  link.close();
  expect(await lost).toMatchObject({ reason: "OUTCOME_UNKNOWN" });
});

/** A node that fails each hit for the next of these reasons, and the ids that it was sent. */
async function failingForTest(reasons: Iterator<Reason>) {
  const seen: string[] = [];
  const run = async (_: string, { requests }: Batch) => ({
    responses: requests.map((request) => {
      seen.push((request as { requestId?: string }).requestId!);
      const { value } = reasons.next();
      return { hits: 1, timestampSeconds: 0, replayed: false, error: value && new WeirError(value, "no") };
    }),
  });
  return { client: clientForTest((await frontForTest({ run } as Owner)).address), seen };
}

it("retries the errors that pass, and keeps a key's later calls behind", async () => {
  const reasons: Reason[] = ["OUTCOME_UNKNOWN", "NOT_SERVING", "JOURNAL_FAILED"];
  const { client, seen } = await failingForTest([...reasons, "NOT_SERVING" as const].values());
  const first = client.hit({ key: "k", requestId: "first" });
  await expect(client.hit({ key: "other" })).rejects.toMatchObject({ reason: "NOT_SERVING" });
  await Promise.all([first, client.hit({ key: "k", requestId: "later" })]);
  expect(seen).toEqual(["first", "", "first", "later", "first", "later"]);
});

it.each(["MEMORY_FULL", "REQUEST_ID_REUSED"] as const)("does not retry %s", async (reason) => {
  const { client, seen } = await failingForTest([reason].values());
  await expect(client.hit({ key: "k", requestId: "r" })).rejects.toMatchObject({ reason });
  expect(seen).toEqual(["r"]);
});

it("backs off, and gives up at the deadline", async () => {
  const { client, seen } = await failingForTest({ next: () => ({ value: "JOURNAL_FAILED" }) });
  await expect(client.hit({ key: "k", requestId: "r" }, { timeoutMs: 600 })).rejects.toThrow(WeirError);
  expect(seen.length).toBeGreaterThan(1);
  expect(seen.length).toBeLessThan(20);
});
