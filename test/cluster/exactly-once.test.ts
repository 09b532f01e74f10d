import { expect, it } from "vitest";
import { RetryingCallers } from "./retrying-callers.js";
import { Cluster } from "./simulation/cluster.js";
import { retryingRun, transportTo } from "./simulation/retrying-run.js";

it.each([2, 3])("applies each retried request once through simulated faults (seed %i)", async (seed) => {
  const { violations, outcomes } = await retryingRun(seed);
  expect(violations.slice(0, 3)).toEqual([]);
  expect(outcomes.completedBatches).toBeGreaterThan(0);
});

it("notices when retries do not keep their ids", async () => {
  expect((await retryingRun(3, false)).violations).toContainEqual(expect.stringMatching(/^too high/));
});

it("completes the batches that a node's death left partly recorded", async () => {
  const cluster = new Cluster(1);
  // They outwait the failover. Otherwise a copy that nobody waits for would complete the batch unseen.
  const callers = new RetryingCallers(transportTo(cluster, 10_000), cluster.random);
  await cluster.run(async () => {
    const nodes = [0, 1, 2].map((index) => cluster.start(`node-${index}`));
    await cluster.until("they settle", 5000, () => cluster.isBalanced());
    callers.start(30, 200);
    await cluster.scheduler.sleep(500);
    // It goes on voting, but nothing that it records reaches NATS.
    cluster.wires.route(nodes[0]!.address, "nats").cutUntilMs = Infinity;
    await cluster.scheduler.sleep(300);
    nodes[0]!.kill();
    await callers.stop();
  });
  expect(callers.violations).toEqual([]);
  expect(callers.outcomes.completedBatches).toBeGreaterThan(0);
});
