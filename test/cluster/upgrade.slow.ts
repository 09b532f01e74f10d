import { jetstream, type StreamConfig } from "@nats-io/jetstream";
import { connect as connectNats } from "@nats-io/transport-node";
import { readFileSync } from "node:fs";
import { expect, it, onTestFinished } from "vitest";
import { ROSTER } from "../../src/cluster/streams.js";
import { connectForTest } from "../support/rpc.js";
import { tempFile } from "../support/temp.js";
import { describeWithNats } from "./nats.js";
import { managerForTest, natsForTest, nodeForTest, refusalOf, untilBalanced } from "./nodes.js";

// The streams as two nodes of Weir 0.1 left them when they were killed. A fixture is never written again.
// Each of 32 keys has 3 hits, 5 of an inline limit of 10, and 20 of the policy below. The key "busy" was hit
// until its shard's stream had been purged below a snapshot.
const FIXTURE: {
  busyHits: number;
  streams: { config: StreamConfig; firstSequence: number; messages: [subject: string, base64: string][] }[];
} = JSON.parse(readFileSync(new URL("../fixtures/cluster-format-1.json", import.meta.url), "utf8"));
const POLICIES = "policies: { api: { rules: [{ limit: 50, window: 1h }] } }";
const KEYS = Array.from({ length: 32 }, (_, index) => `key ${index}`);

async function storedByOldRelease() {
  const { url } = await natsForTest();
  const { streams } = await managerForTest(url);
  const connection = await connectNats({ servers: url });
  onTestFinished(() => connection.close());
  const client = jetstream(connection);
  for (const { config, firstSequence, messages } of FIXTURE.streams) {
    await streams.add({ ...config, first_seq: firstSequence });
    for (const [subject, data] of messages) await client.publish(subject, Buffer.from(data, "base64"));
  }
  const readRoster = async () => (await streams.getMessage(ROSTER.stream, { last_by_subj: ROSTER.subject }))!;
  return { url, streams, client, readRoster };
}

describeWithNats("a cluster that Weir 0.1 stored", () => {
  it("opens whole, and then has a format that such a node refuses", async () => {
    const { url, readRoster } = await storedByOldRelease();
    const args = ["--policies", tempFile("policies.yaml", POLICIES)];
    const nodes = await Promise.all([nodeForTest(url, ...args), nodeForTest(url, ...args)]);
    await untilBalanced(nodes);
    const rpc = connectForTest(nodes[0].address);
    for (const key of KEYS) {
      expect(await rpc.call("GetHits", { key })).toMatchObject({ hits: 3 });
      expect(await rpc.call("Allow", { key, limit: 10, window_ms: 60_000 })).toMatchObject({ remaining: 4 });
      expect(await rpc.call("Allow", { key, policy: "api" })).toMatchObject({ remaining: 29 });
    }
    expect(await rpc.call("GetHits", { key: "busy" })).toMatchObject({ hits: FIXTURE.busyHits });
    expect((await readRoster()).json()).toMatchObject({ format: 2 });
  });

  it("is left as it is while such a node runs", async () => {
    const { url, streams, client, readRoster } = await storedByOldRelease();
    const { data } = await readRoster();
    const heartbeat = setInterval(() => void client.publish(ROSTER.subject, data), 300);
    const refusal = await refusalOf(url).finally(() => clearInterval(heartbeat));
    expect(refusal).toContain("running nodes of Weir 0.1: stop them all first");
    expect((await readRoster()).json()).toMatchObject({ format: 1 });
    expect((await streams.info(ROSTER.stream)).config.subjects).toEqual([ROSTER.subject]);
  });
});
