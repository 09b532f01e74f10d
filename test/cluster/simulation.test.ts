import { describe, expect, it } from "vitest";
import { Callers, SHORT_MS } from "./simulation/callers.js";
import { Cluster, type Node } from "./simulation/cluster.js";
import { randomRun } from "./simulation/random-run.js";

/** Runs a script on nodes that have settled and are under load, and checks every answer. */
async function simulate(
  size: number,
  script: (cluster: Cluster, nodes: Node[], callers: Callers) => Promise<unknown>,
) {
  const cluster = new Cluster(1);
  const callers = new Callers(cluster);
  await cluster.run(async () => {
    const nodes = Array.from({ length: size }, (_, index) => cluster.start(`node-${index}`));
    await cluster.until("they settle", 5000, () => cluster.isBalanced());
    void callers.start();
    await script(cluster, nodes, callers);
    await callers.stop();
  });
  expect(callers.violations).toEqual([]);
  return callers.outcomes;
}

describe("random faults", () => {
  it.each(Array.from({ length: 30 }, (_, index) => index + 1))(
    "break no guarantee, and the cluster heals (seed %i)",
    async (seed) => expect((await randomRun(seed)).violations.slice(0, 3)).toEqual([]),
  );

  it("repeat from their seed, and bring about every outcome", async () => {
    const [first, second] = [await randomRun(2), await randomRun(2)];
    expect(second.checks).toEqual(first.checks);
    expect(Object.values(first.outcomes)).not.toContain(0);
  });
});

it("gives a killed node's shards to the rest as soon as its lease has run out", () =>
  simulate(3, async (cluster, [node]) => {
    node!.kill();
    expect(await cluster.until("failover", 3700, () => cluster.isBalanced())).toBeGreaterThan(2600);
  }));

it("fails no call while nodes with wrong clocks replace each other", async () => {
  const outcomes = await simulate(2, async (cluster, nodes) => {
    for (const [index, skewMs] of [600_000, -600_000, 200, 0].entries()) {
      nodes.push(cluster.start(`later-${index}`, skewMs));
      await cluster.scheduler.sleep(3000);
      nodes[index]!.stop();
      await cluster.until("it stops", 1000, () => nodes[index]!.process.isDead);
    }
  });
  expect(outcomes).toMatchObject({ failed: 0, unknown: 0 });
});

it.each([600_000, -600_000])("moves no window when NATS's clock steps by %i ms", async (stepMs) => {
  await simulate(3, async (cluster, [first, second], callers) => {
    const keys = Array.from({ length: 40 }, (_, index) => ({
      key: `own ${index}`,
      limit: 1,
      windowMs: SHORT_MS,
    }));
    const spend = async () => {
      const before = callers.outcomes.admitted;
      for (const key of keys) callers.send(first!, [key]);
      await callers.stop();
      return callers.outcomes.admitted - before;
    };
    await callers.stop();
    expect(await spend()).toBe(keys.length);
    cluster.nats.clockErrorMs = stepMs;
    await cluster.scheduler.sleep(1500);
    expect(first!.store.stats().clockSkewMs).toBeCloseTo(-stepMs, -2);
    second!.kill();
    await cluster.scheduler.sleep(SHORT_MS - 2000);
    expect(await spend()).toBe(0);
    await cluster.scheduler.sleep(500);
    expect(await spend()).toBe(keys.length);
  });
});

it("sets aside a node that the others cannot reach, lets another join, and takes it back", () =>
  simulate(3, async (cluster, [hidden, ...others]) => {
    const untilMs = cluster.scheduler.nowMs + 30_000;
    for (const from of [...others.map(({ address }) => address), "new"]) {
      cluster.wires.route(from, hidden!.address).cutUntilMs = untilMs;
    }
    others.push(cluster.start("new"));
    await cluster.until("the others serve every shard", 15_000, () => cluster.isBalanced(others));
    expect([hidden!.isServing, hidden!.errors]).toEqual([false, [expect.stringContaining("cut off")]]);
    await cluster.scheduler.sleep(untilMs - cluster.scheduler.nowMs);
    await cluster.until("it is back", 2000, () => cluster.isBalanced());
  }));

it("starts, rebalances and stops at the usual speed while a shard cannot be loaded", () =>
  simulate(2, async (cluster, [first, second]) => {
    cluster.nats.unloadable.add(second!.served[0]!);
    for (const old of [second!, first!]) {
      const next = cluster.start(`after-${old.address}`);
      await cluster.until("one starts", 1500, () => next.isServing && next.served.length >= 4);
      old.stop();
      await cluster.until("one stops", 1000, () => old.process.isDead);
    }
    await cluster.scheduler.sleep(1000);
    expect(cluster.alive.flatMap(({ served }) => served)).toHaveLength(15);
    cluster.nats.unloadable.clear();
    await cluster.until("it is loaded", 1000, () => cluster.isBalanced());
  }));

it("lets no shard go because a replica answers with an old roster", () =>
  simulate(2, async (cluster) => {
    cluster.nats.setLagging(true);
    cluster.start("new");
    await cluster.until("it has its share", 20_000, () => cluster.isBalanced());
    const { sequence } = cluster.nats.stored;
    await cluster.scheduler.sleep(2000);
    expect(cluster.nats.stored.sequence).toBe(sequence);
  }));

it("goes on from an old roster if NATS has really gone back to it", () =>
  simulate(2, async (cluster, [node]) => {
    const { stored } = cluster.nats;
    node!.stop();
    await cluster.until("it stops", 1000, () => node!.process.isDead);
    cluster.nats.stored = stored;
    cluster.start("new");
    await cluster.until("they share the shards", 10_000, () => cluster.isBalanced());
  }));

it("lets 16 nodes that are 300 ms from NATS start together, and keeps their leases", async () => {
  const cluster = new Cluster(1);
  await cluster.run(async () => {
    const nodes = Array.from({ length: 16 }, (_, index) => cluster.start(`node-${index}`));
    for (const { address } of nodes) cluster.wires.route(address, "nats").delayMs = 300;
    await cluster.until("they settle", 180_000, () => cluster.isBalanced(nodes));
    await cluster.scheduler.sleep(2000);
    const { sequence } = cluster.nats.stored;
    await cluster.scheduler.sleep(10_000);
    expect([cluster.nats.stored.sequence, nodes.flatMap(({ errors }) => errors)]).toEqual([sequence, []]);
  });
});
