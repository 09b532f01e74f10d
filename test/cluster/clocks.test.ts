import { expect, it } from "vitest";
import { connectForTest } from "../support/rpc.js";
import { runWeir } from "../support/weir-process.js";
import { describeWithNats } from "./nats.js";
import { natsForTest, nodeForTest, skewedNodeForTest, untilBalanced } from "./nodes.js";

const WINDOW_MS = 120_000;
const CHECKS = Array.from({ length: 64 }, (_, index) => ({
  key: `key ${index}`,
  limit: 1,
  window_ms: WINDOW_MS,
}));

async function allow({ address }: { address: string }, requests: object[]) {
  const { responses } = await connectForTest(address).call("AllowBatch", { requests });
  return responses as { allowed: boolean; timestamp_ms: number; retry_after_ms: number }[];
}

describeWithNats("a node whose clock is wrong", () => {
  it.each([600_000, -600_000])("by %i ms refills nothing, and leaves nothing behind", async (skewMs) => {
    const { url } = await natsForTest();
    const right = await nodeForTest(url);
    const admissions = await allow(right, CHECKS);
    const expectStillSpent = async (node: { address: string }, stamp = {}) => {
      const sentAt = Date.now();
      const requests = CHECKS.map((check) => ({ ...check, ...stamp }));
      (await allow(node, requests)).forEach(({ allowed, timestamp_ms, retry_after_ms }, index) => {
        expect(allowed).toBe(false);
        expect(timestamp_ms).toBeGreaterThan(sentAt - 1000);
        expect(timestamp_ms).toBeLessThan(Date.now() + 1000);
        expect(timestamp_ms + retry_after_ms).toBeCloseTo(admissions[index]!.timestamp_ms + WINDOW_MS, -3.5);
      });
    };

    const wrong = await skewedNodeForTest(url, skewMs, "--metrics-listen", "127.0.0.1:0");
    await untilBalanced([right, wrong]);
    await expectStillSpent(wrong);
    await expectStillSpent(wrong, { timestamp_ms: Date.now() });

    const metrics = await (await fetch(`http://${wrong.metricsAddress}/metrics`)).text();
    expect(Number(/^weir_clock_skew_seconds (.*)$/m.exec(metrics)?.[1])).toBeCloseTo(skewMs / 1000, 0);
    const { stdout } = await runWeir(["status", "--address", right.address]);
    expect(stdout).toContain("replicas of each stream in NATS: 1");
    expect(stdout.match(/^warning: .*/gm)).toEqual([
      `warning: the clock of ${wrong.address} is 10m ${skewMs > 0 ? "ahead of" : "behind"} NATS's`,
    ]);

    await right.stop();
    await expectStillSpent(wrong);
    await wrong.stop();
    await expectStillSpent(await nodeForTest(url));
  });
});
