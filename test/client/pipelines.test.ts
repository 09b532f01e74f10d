import type { handleBidiStreamingCall } from "@grpc/grpc-js";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { NodeState } from "../../generated/weir/v1/pipeline.js";
import type { Batch } from "../../src/api/operations.js";
import { WeirError } from "../../src/core/errors.js";
import { shardOf } from "../../src/core/shard-of.js";
import type { Owner } from "../../src/owner/owner.js";
import { toStatus } from "../../src/transport/grpc-js.js";
import { startInGrpcJs } from "../support/grpc-js-server.js";
import { standInForTest } from "../support/stand-in.js";
import { clientForTest, frontForTest, times } from "./support.js";

describe("while a shard has no owner", () => {
  const isOnShard = (key: string) => shardOf({ key, namespace: "" }) === 0;
  const keys = times(400, (index) => `key:${index}`);
  const stuck = keys.find(isOnShard)!;
  const otherNamespace = keys.find((namespace) => shardOf({ key: stuck, namespace }) !== 0)!;
  const healthy = keys.filter((key) => !isOnShard(key));

  /** A cluster's node that counts hits in the order that they come, and holds its answers for shard 0. */
  async function setUp() {
    const counts = new Map<string, number>();
    let heal!: () => void;
    const healed = new Promise<void>((resolve) => (heal = resolve));
    const run = async (_: string, { requests }: Batch) => {
      const responses = requests.map(({ namespace, key }) => {
        const name = namespace + key;
        counts.set(name, (counts.get(name) ?? 0) + 1);
        return { hits: counts.get(name), timestampSeconds: 0 };
      });
      if (requests.some((request) => shardOf(request) === 0)) await healed;
      return { responses };
    };
    const { address } = await frontForTest({ run } as Owner, { isClustered: true });
    onTestFinished(heal);
    return { client: clientForTest(address, { timeoutMs: undefined }), counts, heal };
  }

  it("answers the other shards' calls, however many wait", async () => {
    const { client, heal } = await setUp();
    const waiting = Promise.all(times(20_000, () => client.hit({ key: stuck })));
    const answered = await Promise.all(healthy.map((key) => client.hit({ key })));
    expect(answered).toMatchObject(healthy.map(() => ({ hits: 1 })));
    heal();
    expect((await waiting).map(({ hits }) => hits)).toEqual(times(20_000, (index) => index + 1));
  });

  it("waits past the default timeout but not past a given one, and keeps order across pipelines", async () => {
    const { client, counts, heal } = await setUp();
    const first = client.hit({ key: stuck });
    await expect(client.hit({ key: stuck }, { timeoutMs: 900 })).rejects.toMatchObject({ code: 4 });
    // The first pipeline is too old for these. The next could lead to another node, so the stuck key waits.
    const last = client.hit({ key: stuck });
    expect(await client.hit({ key: healthy[0]! })).toMatchObject({ hits: 1 });
    await expect(client.hit({ key: stuck }, { timeoutMs: 1300 })).rejects.toMatchObject({
      reason: "DEADLINE_PASSED",
    });
    expect(counts.get(stuck)).toBe(2);
    expect(await client.hit({ key: stuck, namespace: otherNamespace })).toMatchObject({ hits: 1 });
    heal();
    expect(await Promise.all([first, last])).toMatchObject([{ hits: 1 }, { hits: 3 }]);
  });
});

it("leaves a node that has stopped serving, with no failed call", async () => {
  const answering = (hits: number) =>
    ({ run: async () => ({ responses: [{ hits, timestampSeconds: 0 }] }) }) as Owner;
  const [first, second] = [await frontForTest(answering(1)), await frontForTest(answering(2))];
  const client = clientForTest([first.address, second.address]);
  const from = async () => (await client.hit({ key: "k" })).hits;
  const [left, other] = (await from()) === 1 ? [first, 2] : [second, 1];
  left.setServing(false);
  await vi.waitUntil(async () => (await from()) === other, { timeout: 10_000 });
});

it("does not resend a call that a stopping server answered, if the reply never came through", async () => {
  let received = 0;
  const Run: handleBidiStreamingCall<{ method: string }, object> = (call) =>
    call.on("data", ({ method }) => {
      const greeting = NodeState.encode({ serving: true, clustered: false }).finish();
      if (method === "") return call.write({ response: greeting });
      received++;
      const status = toStatus(new WeirError("NOT_SERVING", "stopping"));
      status.metadata.set("weir-replies", "2");
      call.emit("error", status);
    });
  const client = clientForTest(await standInForTest({ Run }));
  await expect(client.hit({ key: "k" })).rejects.toMatchObject({ reason: "OUTCOME_UNKNOWN" });
  expect(received).toBe(1);
});

it("says so, and does not fail open, if the server is too old", async () => {
  const client = clientForTest(await standInForTest({ Hit: () => undefined }), { onOutage: "allow" });
  await expect(client.allow({ key: "k", limit: 1, windowMs: 1 })).rejects.toMatchObject({
    reason: "NOT_SUPPORTED",
    message: expect.stringContaining("upgrade"),
  });
});

it("works with a Weir in a grpc-js server", async () => {
  const { address, stop } = await startInGrpcJs({ ephemeral: true, allowUnauthenticated: true });
  onTestFinished(stop);
  const client = clientForTest(address);
  const key = { key: "k" };
  const calls = [client.hit(key), client.resetHits(key), client.hit(key), client.health()];
  expect(await Promise.all(calls)).toMatchObject([
    { hits: 1 },
    { cleared: true },
    { hits: 1 },
    { serving: true },
  ]);
  expect(await client.inspect(key)).toMatchObject({ counter: { hits: 1 } });
});
