import { setTimeout as sleep } from "node:timers/promises";
import { expect, it, onTestFinished, vi } from "vitest";
import { freePorts } from "../support/ports.js";
import { connectForTest } from "../support/rpc.js";
import { runWeir } from "../support/weir-process.js";
import { cableTo } from "./cable.js";
import { describeWithNats } from "./nats.js";
import { natsForTest, nodeForTest, untilBalanced, type Node } from "./nodes.js";

/** In each direction. */
const DELAY_MS = 300;
const HITS = { requests: Array.from({ length: 128 }, (_, index) => ({ key: `key ${index}` })) };
const counted = (hits: number) => ({ responses: HITS.requests.map(() => ({ hits })) });

async function cableForTest(port: number, delayMs?: number) {
  const cable = await cableTo(port, delayMs);
  onTestFinished(() => cable.close());
  return { ...cable, address: `127.0.0.1:${cable.port}` };
}

/** Two at a time. Many that start at once on a small machine starve, and rightly report each other unreachable. */
async function nodesForTest(urls: string[]) {
  const nodes: Node[] = [];
  while (nodes.length < urls.length) {
    const next = urls.slice(nodes.length, nodes.length + 2);
    nodes.push(...(await Promise.all(next.map((url) => nodeForTest(url)))));
  }
  return nodes;
}

/** For over three leases, the nodes in turn hit every key, and none loses its lease. Returns the count. */
async function expectSteady(nodes: Node[]) {
  const rpcs = nodes.map(({ address }) => connectForTest(address));
  let hits = 0;
  for (const endsAt = performance.now() + 10_000; performance.now() < endsAt; await sleep(100)) {
    expect(await rpcs[hits % rpcs.length]!.call("HitBatch", HITS)).toMatchObject(counted(++hits));
  }
  expect(nodes.flatMap(({ logs }) => logs.filter(({ level }) => level === "error"))).toEqual([]);
  return hits;
}

describeWithNats("a cluster on a poor network", () => {
  it("keeps the lease of one node in eight that is far from NATS", async () => {
    const nats = await natsForTest();
    const far = await cableForTest(nats.servers[0]!.port, DELAY_MS);
    const urls = [far.address, ...Array<string>(7).fill(nats.url)];
    const nodes = await Promise.all(urls.map((url) => nodeForTest(url)));
    await untilBalanced(nodes);
    await expectSteady(nodes);
  });

  it("keeps the leases of 16 nodes that are all far from NATS, and fails over among them", async () => {
    const cable = await cableForTest((await natsForTest()).servers[0]!.port);
    const nodes = await nodesForTest(Array<string>(16).fill(cable.address));
    // Shards move one at a time, which at this distance would take minutes.
    await untilBalanced(nodes);
    for (const { logs } of nodes) logs.length = 0;
    cable.lengthenTo(DELAY_MS);
    const hits = await expectSteady(nodes);
    await nodes.pop()!.stop("SIGKILL");
    await untilBalanced(nodes);
    const rpc = connectForTest(nodes[0]!.address);
    await vi.waitFor(() => rpc.call("TopKeys"), 10_000); // It needs every shard.
    expect(await rpc.call("HitBatch", HITS)).toMatchObject(counted(hits + 1));
  });

  it("takes the shards of a node that the others cannot reach, and gives them back when they can", async () => {
    const { url } = await natsForTest();
    const [port] = await freePorts(1);
    const cable = await cableForTest(port!);
    const others = await Promise.all([nodeForTest(url), nodeForTest(url)]);
    await nodeForTest(url, "--listen", `127.0.0.1:${port}`, "--advertise", cable.address);
    await untilBalanced([...others, cable]);
    const [rpc, hidden] = [connectForTest(others[0].address), connectForTest(`127.0.0.1:${port}`)];
    await rpc.call("HitBatch", HITS);

    cable.setCut(true);
    await untilBalanced(others);
    expect(await rpc.call("HitBatch", HITS)).toMatchObject(counted(2));
    expect(await hidden.call("Check")).toEqual({ status: "NOT_SERVING" });
    expect((await runWeir(["status", "--address", others[0].address])).stdout).toContain(
      `warning: ${cable.address} is cut off from other nodes`,
    );
    const all = [...others, await nodeForTest(url)];
    await untilBalanced(all);

    cable.setCut(false);
    await untilBalanced([...all, cable]);
    expect(await hidden.call("Check")).toEqual({ status: "SERVING" });
    expect(await hidden.call("HitBatch", HITS)).toMatchObject(counted(3));
  });
});
