import { expect, it, vi } from "vitest";
import { journalStreamOf } from "../../src/cluster/streams.js";
import { connectForTest } from "../support/rpc.js";
import { describeWithNats } from "./nats.js";
import { managerForTest, natsForTest, nodeForTest, untilBalanced } from "./nodes.js";

async function servedBy({ address }: { address: string }) {
  const { shards } = await connectForTest(address).call("GetStatus");
  const all: { owner: string; serving: boolean }[] = shards;
  return all.filter(({ owner, serving }) => serving && owner === address).length;
}

describeWithNats("a cluster whose store is damaged", () => {
  it("starts, rebalances and stops around a shard that cannot be loaded", async () => {
    const { url } = await natsForTest();
    await (await nodeForTest(url)).stop();
    await (await managerForTest(url)).streams.delete(journalStreamOf(15).stream);

    const [first, second] = [await nodeForTest(url), await nodeForTest(url)];
    await vi.waitUntil(async () => (await servedBy(second)) >= 7, 10_000);
    expect(await first.stop()).toMatchObject({ code: 0 });
    await vi.waitUntil(async () => (await servedBy(second)) === 15, 10_000);
    expect(await second.stop()).toMatchObject({ code: 0 });
    expect(first.logs.filter(({ shard, level }) => shard === 15 && level === "error")).toHaveLength(1);
  });

  it("says that NATS has lost the counts, on the running nodes and at the next start", async () => {
    const nats = await natsForTest();
    const survivor = await nodeForTest(nats.url);
    expect(await survivor.waitForLog(/began a new cluster/)).toMatchObject({ level: "warn" });
    const rpc = connectForTest(survivor.address);
    await rpc.call("Hit", { key: "k" });

    await nats.servers[0]!.kill();
    await survivor.waitForLog(/^cannot /);
    await nats.servers[0]!.wipeAndStart();
    expect(await survivor.waitForLog(/^NATS has lost the cluster's streams/)).toMatchObject({
      level: "error",
    });

    const next = await nodeForTest(nats.url);
    expect(await next.waitForLog(/^NATS has lost the streams of a running/)).toMatchObject({
      level: "error",
    });
    expect(await survivor.waitForLog(/^NATS holds a new cluster/)).toMatchObject({ level: "error" });
    await untilBalanced([survivor, next]);
    expect(await rpc.call("Hit", { key: "k" })).toMatchObject({ hits: 1 });
  });
});
