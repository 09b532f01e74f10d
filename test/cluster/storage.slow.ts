import { expect, it } from "vitest";
import { freePorts } from "../support/ports.js";
import { connectForTest, type Rpc } from "../support/rpc.js";
import { describeWithNats } from "./nats.js";
import { managerForTest, natsForTest, nodeForTest, refusalOf, untilBalanced } from "./nodes.js";

const account = (limits: string) => ({
  config: `accounts { A { jetstream { ${limits} }, users: [{ user: u, password: p }] } }\nno_auth_user: u`,
});

/** Sends a thousand new keys, and returns the reasons of those that fail. */
async function burst(rpc: Rpc, name: string) {
  const requests = Array.from({ length: 1000 }, (_, n) => ({
    key: `${name} ${n}`.padEnd(200),
    limit: 1,
    window_ms: 8000,
  }));
  const { responses } = await rpc.call("AllowBatch", { requests });
  return responses.flatMap(({ error }: { error?: { reason: string } }) => error?.reason ?? []) as string[];
}

describeWithNats("JetStream's limits", () => {
  it.each([
    ["a server's", { storage: "max_file_store: 16MB" }, 1],
    ["a NATS cluster's", { storage: "max_file_store: 16MB" }, 3],
    ["an account's", account("max_file: 16MB"), 1],
    ["reserved", account("max_file: 16MB, max_bytes_required: true"), 1],
  ])(
    "refuse writes before %s store is full, and take them again once keys expire",
    async (_, options, size) => {
      const { url } = await natsForTest(options, size);
      const first = await nodeForTest(url);
      const rpc = connectForTest(first.address);
      const spent = { key: "spent", limit: 1, window_ms: 600_000 };
      await rpc.call("Allow", spent);
      let reasons: string[] = [];
      let rounds = 0;
      while (reasons.length < 1000) reasons = await burst(rpc, `${rounds++}`);
      expect(new Set(reasons)).toEqual(new Set(["JOURNAL_FAILED"]));
      expect(rounds).toBeGreaterThan(10);

      // Shards still move, which takes room for leases and epochs.
      await untilBalanced([first, await nodeForTest(url)]);
      expect(await rpc.call("Allow", spent)).toMatchObject({ allowed: false });
      await expect.poll(() => burst(rpc, `${rounds++}`), { timeout: 40_000, interval: 1000 }).toEqual([]);
      expect(first.logs.filter(({ msg }) => /failed|lease|could not/.test(String(msg)))).toEqual([]);
    },
  );

  it.each([
    ["allows", 0],
    ["has left", 10],
  ])("are named at once when the account %s too few streams", async (_, others) => {
    const { url } = await natsForTest(account(`max_streams: ${10 + others}`));
    const { streams } = await managerForTest(url);
    for (let n = 0; n < others; n++) await streams.add({ name: `other-${n}` });
    const refusal = await refusalOf(url);
    expect(refusal).toMatch(/Weir needs 17 streams.*max_streams/);
    expect(refusal).not.toContain("waiting for NATS");
  });

  it("let a lone leaf node hold a cluster", async () => {
    const [hub] = await freePorts(1);
    const { url } = await natsForTest({
      config: `leafnodes { remotes: [{ url: "nats://127.0.0.1:${hub}" }] }`,
    });
    const rpc = connectForTest((await nodeForTest(url)).address);
    expect(await rpc.call("GetStatus")).toMatchObject({ replicas: 1 });
  });

  it("take more replicas on streams that exist, and never fewer", async () => {
    const { url } = await natsForTest({}, 3);
    const first = await nodeForTest(url, "--nats-replicas", "1");
    await connectForTest(first.address).call("Hit", { key: "k" });
    const second = await nodeForTest(url, "--nats-replicas", "3");
    await untilBalanced([first, second]);
    const streams = await (await managerForTest(url)).streams.list().next();
    expect(streams.map(({ config }) => config.num_replicas)).toEqual(Array(17).fill(3));
    expect(await connectForTest(second.address).call("Hit", { key: "k" })).toMatchObject({ hits: 2 });
    expect(await refusalOf(url, "--nats-replicas", "1")).toContain("streams have 3");
  });

  it("are not passed over when a lone server's streams are asked for replicas", async () => {
    const { url } = await natsForTest();
    await nodeForTest(url);
    expect(await refusalOf(url, "--nats-replicas", "3")).toContain("not part of a cluster");
  });
});
