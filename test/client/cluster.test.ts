import { expect, it, vi } from "vitest";
import { isOutage } from "../../src/client/index.js";
import { describeWithNats } from "../cluster/nats.js";
import { natsForTest, nodeForTest, untilBalanced } from "../cluster/nodes.js";
import { runWeir } from "../support/weir-process.js";
import { clientForTest, times } from "./support.js";

describeWithNats("on a cluster", () => {
  it("moves on as nodes stop and die, and has no hit lost or counted twice", async () => {
    const nats = await natsForTest();
    const nodes = await Promise.all(times(3, () => nodeForTest(nats.url)));
    await untilBalanced(nodes);
    const addresses = nodes.map(({ address }) => address);
    const { stdout } = await runWeir(["status", "--address", addresses.join(), "--timeout", "30s"]);
    for (const address of addresses) expect(stdout).toMatch(new RegExp(`^${address} .* [\\d,-]+$`, "m"));

    const client = clientForTest(addresses);
    const callers = times(100, (index) => ({
      key: `caller:${index}`,
      hasIds: index % 2 === 0,
      counted: 0,
      unknown: 0,
    }));
    let isDone = false;
    const finished = Promise.all(
      callers.map(async (caller) => {
        while (!isDone) {
          try {
            await client.hit({ key: caller.key, requestId: caller.hasIds ? `${caller.counted}` : undefined });
            caller.counted++;
          } catch (error) {
            if (caller.hasIds || !isOutage(error)) throw error;
            if (error.reason === "OUTCOME_UNKNOWN") caller.unknown++;
          }
        }
      }),
    );
    const progress = (from = callers.map(({ counted }) => counted)) =>
      vi.waitUntil(() => callers.every(({ counted }, at) => counted > from[at]! + 5), { timeout: 50_000 });
    try {
      await progress();
      await nodes[0]!.stop();
      await progress();
      await nodes[1]!.stop("SIGKILL");
      await progress();
    } finally {
      isDone = true;
      await finished;
    }
    for (const { key, counted, unknown } of callers) {
      const { hits } = await client.getHits({ key });
      expect(hits).toBeGreaterThanOrEqual(counted);
      expect(hits).toBeLessThanOrEqual(counted + unknown);
    }
  });
});
