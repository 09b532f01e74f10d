import { jetstreamManager } from "@nats-io/jetstream";
import { connect as connectNats } from "@nats-io/transport-node";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, it, onTestFinished, vi } from "vitest";
import { seeded } from "../support/random.js";
import { connectForTest } from "../support/rpc.js";
import { tempFile } from "../support/temp.js";
import { violationsIn } from "./history.js";
import { countOutcomes, Load } from "./load.js";
import { describeWithNats } from "./nats.js";
import { natsForTest, nodeForTest, untilBalanced } from "./nodes.js";

const keys = (count: number) => Array.from({ length: count }, (_, index) => `key ${index}`);

describeWithNats("moving shards", () => {
  it("fails no call, loses no count and keeps each key's order through a rolling restart", async () => {
    const { url } = await natsForTest();
    const nodes = await Promise.all([[], [], ["--workers", "2"]].map((args) => nodeForTest(url, ...args)));
    await untilBalanced(nodes);
    const loads: Load[] = [];
    for (let index = 0; index < nodes.length; index++) {
      // Callers of the node that stops are told so. The others' callers must notice nothing.
      const staying = nodes.filter((_, other) => other !== index).map(({ address }) => address);
      const load = new Load(staying, seeded(index));
      loads.push(load);
      await vi.waitUntil(() => load.history.length > 50, 30_000);
      expect(await nodes[index]!.stop()).toMatchObject({ code: 0, stderr: "" });
      nodes[index] = await nodeForTest(url);
      await untilBalanced(nodes);
      await load.stop();
    }
    await Promise.all(nodes.map((node) => node.stop()));
    await loads[0]!.readBack(connectForTest((await nodeForTest(url)).address));

    const history = loads.flatMap((load) => load.history);
    expect(countOutcomes(history)).toMatchObject({ failed: 0, unknown: 0 });
    expect(violationsIn(history)).toEqual([]);
  }, 120_000);

  it("forwards messages of the largest size, and keeps NATS's storage in step with the live state", async () => {
    const { url } = await natsForTest();
    const nodes = await Promise.all([nodeForTest(url), nodeForTest(url, "--workers", "2")]);
    await untilBalanced(nodes);
    const rpcs = nodes.map(({ address }) =>
      connectForTest(address, { channel: { "grpc.max_receive_message_length": -1 } }),
    );
    const key = "k".repeat(400);
    const hits = { requests: Array(10_000).fill({ key, timestamp_seconds: 1 }) };
    for (const rpc of [...rpcs, ...rpcs]) await rpc.call("HitBatch", hits);

    // Each of these is answered with far more than it holds.
    const unknown = { requests: Array(10_000).fill({ key: "k", policy: "\u0001".repeat(128) }) };
    for (const rpc of rpcs) {
      expect((await rpc.call("AllowBatch", unknown)).responses[9999].error.reason).toBe("POLICY_NOT_FOUND");
    }

    const nats = await connectNats({ servers: url });
    onTestFinished(() => nats.close());
    const manager = await jetstreamManager(nats);
    await vi.waitUntil(async () => (await manager.getAccountInfo()).storage < 1_000_000, 30_000);
    await Promise.all(nodes.map((node) => node.stop()));
    const rpc = connectForTest((await nodeForTest(url)).address);
    expect(await rpc.call("GetHits", { key, timestamp_seconds: 1 })).toMatchObject({ hits: 40_000 });
  });

  it("loses no usage between nodes whose policies differ, and shows the difference", async () => {
    const { url } = await natsForTest();
    const withWindow = (window: string) =>
      nodeForTest(
        url,
        "--policies",
        tempFile("p.yaml", `policies: { api: { rules: [{ limit: 5, window: ${window} }] } }`),
      );
    const allow = async ({ address }: { address: string }) => {
      const requests = keys(64).map((key) => ({ key, policy: "api" }));
      const { responses } = await connectForTest(address).call("AllowBatch", { requests });
      return new Set(responses.map(({ remaining }: { remaining: number }) => remaining));
    };
    const nodes = [await withWindow("1h"), await withWindow("10ms")];
    const status = await untilBalanced(nodes);
    expect(
      new Set(status.nodes.map(({ policies }: { policies: { digest: string } }) => policies.digest)).size,
    ).toBe(2);
    await allow(nodes[0]!);
    expect(await connectForTest(nodes[1]!.address).call("GetStatus")).toMatchObject({
      keys: 64,
      allowed: 64,
    });

    await nodes[0]!.stop();
    await sleep(20);
    expect(await allow(nodes[1]!)).toEqual(new Set([4]));
    await nodes[1]!.stop();
    expect(await allow(await withWindow("1h"))).toEqual(new Set([2]));
  });

  it("lists a node that does not answer, and then gives its shards to the rest", async () => {
    const { url } = await natsForTest();
    const nodes = await Promise.all([nodeForTest(url), nodeForTest(url)]);
    await untilBalanced(nodes);
    const rpc = connectForTest(nodes[0].address);
    const hits = { requests: keys(64).map((key) => ({ key })) };
    await rpc.call("HitBatch", hits);
    await nodes[1].stop("SIGKILL");
    expect((await rpc.call("GetStatus")).nodes).toContainEqual(
      expect.objectContaining({ address: nodes[1].address, error: expect.stringMatching(/./) }),
    );
    expect((await untilBalanced([nodes[0]])).nodes).toHaveLength(1);
    expect((await rpc.call("HitBatch", hits)).responses).toMatchObject(keys(64).map(() => ({ hits: 2 })));
  });
});
