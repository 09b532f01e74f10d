import { setTimeout as sleep } from "node:timers/promises";
import { expect, it } from "vitest";
import { shardOf } from "../../src/core/shard-of.js";
import { connectForTest } from "../support/rpc.js";
import { describeWithNats } from "./nats.js";
import { natsForTest, nodeForTest, untilBalanced } from "./nodes.js";

const check = (key: string, limit: number, cost = 1) => ({ key, limit, cost, window_ms: 3_600_000 });
const together = (...requests: object[]) => ({ requests, all_or_nothing: true });

/** Three nodes: one that takes the batches, one that owns a blocked user's key, and one that owns a tenant's. */
async function startThree() {
  const { url } = await natsForTest();
  const nodes = await Promise.all([0, 1, 2].map(() => nodeForTest(url)));
  const { shards } = await untilBalanced(nodes);
  const keyOn = (index: number, name: string) =>
    Array.from({ length: 200 }, (_, n) => `${name} ${n}`).find(
      (key) => shards[shardOf({ namespace: "", key })].owner === nodes[index]!.address,
    )!;
  return { nodes, rpcs: nodes.map(({ address }) => connectForTest(address)), keyOn };
}

describeWithNats("a refused all-or-nothing batch", () => {
  it("causes no other call's refusal, and leaves nothing behind when nodes die", async () => {
    const { nodes, rpcs, keyOn } = await startThree();
    const blocked = check(keyOn(1, "user"), 0);

    // The tenant has room for every honest call, and no more.
    const tenant = check(keyOn(2, "tenant"), 60);
    let isHammering = true;
    const hammers = Array.from({ length: 16 }, async (_, n) => {
      while (isHammering) await rpcs[n % 3]!.call("AllowBatch", together(blocked, tenant));
    });
    const remaining: unknown[] = [];
    for (let n = 0; n < 60; n++) {
      const honest = n % 2 ? together(tenant, check(keyOn(0, `honest ${n}`), 1)) : { requests: [tenant] };
      const { allowed, responses } = await rpcs[n % 3]!.call("AllowBatch", honest);
      remaining.push(allowed && responses[0].remaining);
    }
    isHammering = false;
    await Promise.all(hammers);
    expect.soft(remaining).toEqual(remaining.map((_, n) => 59 - n));

    const other = check(keyOn(2, "other tenant"), 400);
    await nodes[1]!.stop("SIGKILL");
    const cut = Array.from({ length: 400 }, () => rpcs[0]!.call("AllowBatch", together(blocked, other)));
    const failures = Promise.allSettled(cut);
    await sleep(500);
    await nodes[0]!.stop("SIGKILL");
    await failures;
    expect(await rpcs[2]!.call("Allow", { ...other, cost: 400 })).toMatchObject({ allowed: true });
  });
});
