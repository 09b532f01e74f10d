import { setTimeout as sleep } from "node:timers/promises";
import { expect, it } from "vitest";
import type { WeirError } from "../../src/client/index.js";
import { shardOf } from "../../src/core/shard-of.js";
import { natsForTest, nodeForTest, untilBalanced } from "../cluster/nodes.js";
import { seeded } from "../support/random.js";
import { describeWith } from "../support/tools.js";
import { envoyForTest, nginxForTest } from "./proxies.js";
import { clientForTest, times } from "./support.js";

/** Well under the 3 s lease that a delayed call would wait out, and above a busy machine's hiccups. */
const PROMPT_MS = 1500;

const WAYS = {
  directly: async (nodes: string[]) => nodes,
  "through nginx": async (nodes: string[]) => (await nginxForTest(nodes)).address,
  "through Envoy": async (nodes: string[]) => (await envoyForTest(nodes, "15s")).address,
};

describeWith(["nats-server", "nginx", "envoy"], "when a node is killed", () => {
  it.each(Object.entries(WAYS))(
    "a default client %s delays and fails only what it must",
    async (name, wayTo) => {
      const nats = await natsForTest();
      const nodes = await Promise.all(times(3, () => nodeForTest(nats.url)));
      const { shards } = await untilBalanced(nodes);
      const victim = nodes[2]!;
      const client = clientForTest(await wayTo(nodes.map(({ address }) => address)), {
        timeoutMs: undefined,
      });
      await client.hit({ key: "first" }, { timeoutMs: 10_000 });

      const made = new Map<string, number>();
      const hit = async (key: string) => {
        const place = (made.get(key) ?? 0) + 1;
        made.set(key, place);
        const startedAt = performance.now();
        const outcome: { hits?: number; error?: WeirError } = await client
          .hit({ key })
          .catch((error) => ({ error }));
        const isHealthy = shards[shardOf({ key, namespace: "" })].owner !== victim.address;
        return { ...outcome, key, place, isHealthy, startedAt, ms: performance.now() - startedAt };
      };
      const calls: ReturnType<typeof hit>[] = [];
      const load = async (ms: number) => {
        for (const endAt = performance.now() + ms; performance.now() < endAt; await sleep(10)) {
          calls.push(...times(20, (index) => hit(`key:${(calls.length + index) % 1000}`)));
        }
      };
      await load(1000);
      // With no call under way, none can have reached the victim.
      await Promise.all(calls);
      await victim.stop("SIGKILL");
      await sleep(100);
      await load(5000);

      const results = await Promise.all(calls);
      const slowestOf = (isHealthy: boolean) =>
        Math.round(Math.max(...results.filter((call) => call.isHealthy === isHealthy).map(({ ms }) => ms)));
      const failed = results.filter(({ error }) => error).length;
      console.log(name, {
        calls: results.length,
        failed,
        healthyMs: slowestOf(true),
        movedMs: slowestOf(false),
      });
      expect(results.filter(({ hits, place }) => hits !== place).slice(0, 3)).toEqual([]);
      expect(slowestOf(true)).toBeLessThan(PROMPT_MS);
      expect(slowestOf(false)).toBeGreaterThan(PROMPT_MS);
    },
  );
});

describeWith(["nats-server", "nginx"], "when each pipeline leads to another node", () => {
  it("checks, joint checks and refunds keep their order on each key", async () => {
    const nats = await natsForTest();
    const nodes = await Promise.all(times(3, () => nodeForTest(nats.url)));
    await untilBalanced(nodes);
    const client = clientForTest((await nginxForTest(nodes.map(({ address }) => address))).address);
    const random = seeded(11);
    const limit = 1e9;
    // Keys this long fill a pipeline in under a thousand calls.
    const logs = times(300, (index) => ({
      check: { key: `${index}`.padEnd(1000, "."), limit, windowMs: 3_600_000 },
      used: 0,
    }));
    const got: Promise<unknown>[] = [];
    const wanted: object[] = [];
    for (let step = 0; step < 20_000; step++) {
      const [one, other] = [random.pick(logs.slice(0, 150)), random.pick(logs.slice(150))];
      if (random.chance(0.1)) {
        got.push(client.allowAll([one.check, other.check]));
        wanted.push({ decisions: [{ remaining: limit - ++one.used }, { remaining: limit - ++other.used }] });
        continue;
      }
      const log = random.pick([one, other]);
      if (random.chance(0.2)) {
        got.push(client.refund({ ...log.check, newest: true, cost: 1000 }));
        wanted.push({ refunded: log.used });
        log.used = 0;
      } else {
        got.push(client.allow(log.check));
        wanted.push({ remaining: limit - ++log.used });
      }
    }
    expect(await Promise.all(got)).toMatchObject(wanted);
  });
});
