import { jetstreamManager } from "@nats-io/jetstream";
import { connect as connectNats } from "@nats-io/transport-node";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, it, onTestFinished, vi } from "vitest";
import { ROSTER } from "../../src/cluster/streams.js";
import { freePorts } from "../support/ports.js";
import { seeded } from "../support/random.js";
import { connectForTest } from "../support/rpc.js";
import { cableTo } from "./cable.js";
import { violationsIn } from "./history.js";
import { countOutcomes, Load } from "./load.js";
import { describeWithNats, startNats, type Nats } from "./nats.js";
import { nodeForTest, untilBalanced } from "./nodes.js";

// scripts/long-fault-run.sh sets these.
const SEED = Number(process.env.FAULT_SEED ?? 1);
const ROUNDS = Number(process.env.FAULT_ROUNDS ?? 1);
const PATIENTLY = { timeout: 60_000, interval: 100 };

async function leaderOf(nats: Nats) {
  const connection = await connectNats({ servers: nats.url.split(",") });
  const { streams } = await jetstreamManager(connection, { checkAPI: false });
  const { cluster } = await streams.info(ROSTER.stream).finally(() => connection.close());
  const leader = nats.servers.find(({ name }) => name === cluster?.leader);
  if (!leader) throw new Error("the roster's stream has no leader");
  return leader;
}

describeWithNats("three nodes on three NATS servers", () => {
  it(`keep every guarantee through faults (seed ${SEED})`, { timeout: ROUNDS * 400_000 }, async () => {
    const random = seeded(SEED);
    const nats = await startNats(3);
    onTestFinished(nats.stop);
    const addresses = (await freePorts(3)).map((port) => `127.0.0.1:${port}`);
    const cables = await Promise.all(
      addresses.map(() => Promise.all(nats.servers.map(({ port }) => cableTo(port)))),
    );
    onTestFinished(() => cables.flat().forEach((cable) => cable.close()));
    const start = (index: number) =>
      nodeForTest(
        cables[index]!.map(({ port }) => `127.0.0.1:${port}`).join(),
        "--listen",
        addresses[index]!,
      );
    const nodes = await Promise.all([0, 1, 2].map(start));
    const untilTakenFrom = (index: number) => untilBalanced(nodes.filter((_, other) => other !== index));

    const faults: Record<string, (index: number) => Promise<unknown>> = {
      async "kill a node"(index) {
        await nodes[index]!.stop("SIGKILL");
        await untilTakenFrom(index);
        nodes[index] = await start(index);
      },
      async "pause an owner past its lease"(index) {
        nodes[index]!.child.kill("SIGSTOP");
        await untilTakenFrom(index);
        await sleep(300); // What it has in memory goes out of date.
        nodes[index]!.child.kill("SIGCONT");
      },
      async "cut a node off from NATS"(index) {
        for (const cable of cables[index]!) cable.setCut(true);
        await untilTakenFrom(index);
        const rpc = connectForTest(addresses[index]!);
        await expect(rpc.call("GetHits", { key: "any" })).rejects.toMatchObject({
          code: 14,
          reason: "NOT_SERVING",
        });
        expect(await rpc.call("Check")).toEqual({ status: "NOT_SERVING" });
        for (const cable of cables[index]!) cable.setCut(false);
      },
      async "kill the NATS leader"() {
        const leader = await vi.waitFor(() => leaderOf(nats), PATIENTLY);
        await leader.kill();
        await vi.waitUntil(async () => (await leaderOf(nats).catch(() => leader)) !== leader, PATIENTLY);
        await untilBalanced(nodes);
        await leader.start();
      },
      async "kill everything"() {
        await Promise.all([
          ...nodes.map((node) => node.stop("SIGKILL")),
          ...nats.servers.map((server) => server.kill()),
        ]);
        await Promise.all(nats.servers.map((server) => server.start()));
        nodes.splice(0, 3, ...(await Promise.all([0, 1, 2].map(start))));
      },
    };

    await untilBalanced(nodes);
    const load = new Load(addresses, seeded(SEED));
    onTestFinished(async () => {
      await Promise.all(nodes.map((node) => node.stop("SIGKILL")));
      await load.stop();
    });
    for (; load.generation < ROUNDS; load.generation++) {
      for (const names = Object.keys(faults); names.length > 0;) {
        const [name] = names.splice(random.below(names.length), 1);
        await sleep(300 + random.below(400));
        const startedAt = Date.now();
        await faults[name!]!(random.below(3));
        await untilBalanced(nodes);
        if (process.env.FAULT_ROUNDS) {
          console.log(name, `${Date.now() - startedAt} ms`, countOutcomes(load.history));
        }
      }
    }
    await load.stop();
    const rpc = connectForTest(addresses[0]!);
    await vi.waitUntil(
      async () => (await load.readBack(rpc)).every(({ used }) => used !== undefined),
      PATIENTLY,
    );

    expect(violationsIn(load.history).slice(0, 10)).toEqual([]);
    for (const count of Object.values(countOutcomes(load.history))) expect(count).toBeGreaterThan(0);

    const admitted = load.history.findLast(
      ({ outcome, used, limit }) => outcome === "admitted" && used === limit && limit > 3,
    )!;
    const planted = [
      ...load.history.filter(({ key }) => key === admitted.key),
      ...Array(admitted.limit).fill(admitted),
    ];
    expect(violationsIn(planted)).toContainEqual(expect.stringMatching(/^over-admission/));
  });
});
