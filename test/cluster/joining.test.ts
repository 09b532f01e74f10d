import { jetstream } from "@nats-io/jetstream";
import { connect as connectNats } from "@nats-io/transport-node";
import { createServer } from "node:net";
import { networkInterfaces } from "node:os";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { ROSTER } from "../../src/cluster/streams.js";
import { deadAddress, listenOnLoopback } from "../support/ports.js";
import { tempDir } from "../support/temp.js";
import { runWeir, spawnForTest, weirForTest } from "../support/weir-process.js";
import { describeWithNats } from "./nats.js";
import { natsForTest, nodeForTest, refusalOf, spawnNode, untilBalanced } from "./nodes.js";

const HAS_IPV6 = Object.values(networkInterfaces()).some((all) =>
  all?.some(({ address }) => address === "::1"),
);

it.each([
  [["--fsync", "always"], "--nats cannot go with --fsync"],
  [["--ephemeral"], "--nats cannot go with --fsync or --ephemeral"],
  [["--listen", "0.0.0.0:0", "--allow-unauthenticated"], "--advertise"],
  [["--nats-tls-cert", "cert.pem"], "--nats-tls-cert and --nats-tls-key go together"],
])("refuses --nats with %j", async (args, complaint) => {
  expect(await refusalOf(await deadAddress(), ...args)).toContain(complaint);
});

it("refuses a cluster's flag without --nats", async () => {
  const { stderr } = await runWeir([
    "serve",
    "--ephemeral",
    "--listen",
    "127.0.0.1:0",
    "--advertise",
    "127.0.0.1:1",
  ]);
  expect(stderr).toContain("--advertise is for a cluster, and needs --nats");
});

it.each([
  "nats://user:hunter2/x@127.0.0.1",
  "http://user:hunter2@127.0.0.1",
  "nats://user:hunter2%@127.0.0.1",
])("refuses the URL %s without repeating its password", async (url) => {
  const refusal = await refusalOf(url);
  expect(refusal).toContain("URL 1 of --nats");
  expect(refusal).not.toContain("hunter2");
});

it("opens the probe port while it waits for NATS", async () => {
  const probes = await deadAddress();
  await spawnNode(await deadAddress(), "--metrics-listen", probes).waitForLog(/waiting for NATS/);
  const get = (page: string) => fetch(`http://${probes}/${page}`);
  expect([(await get("livez")).status, (await get("readyz")).status]).toEqual([200, 503]);
  expect(await (await get("metrics")).text()).toMatch(/^weir_serving 0$/m);
});

it("refuses a --data-dir with a single node's counts, and warns of those in the default one", async () => {
  const env = { XDG_STATE_HOME: tempDir() };
  const directory = join(env.XDG_STATE_HOME, "weir");
  await (await weirForTest([], { env })).stop();
  expect(await refusalOf(await deadAddress(), "--data-dir", directory)).toContain(
    `${directory} holds a single node's counts`,
  );

  const node = spawnForTest(["--nats", await deadAddress()], { env });
  await node.waitForLog(/waiting for NATS/);
  expect(await node.waitForLog(/a single node's counts/)).toMatchObject({ level: "warn", directory });
});

it("loads neither the NATS client, grpc-js nor prom-client on a plain single node", async () => {
  const weir = await weirForTest(["--ephemeral"], { env: { NODE_DEBUG: "module" } });
  const { stderr } = await weir.stop();
  expect(stderr).toContain("node_modules/pino");
  expect(stderr).not.toMatch(/@grpc|prom-client/);
  expect(stderr).not.toContain("@nats-io");
});

it.each(["2.9.25", "2.12.2", "2.12.3-RC.1"])("refuses NATS %s", async (version) => {
  const info = { version, jetstream: true, headers: true, proto: 1, max_payload: 1 << 20 };
  const server = createServer((socket) => {
    socket.on("error", () => undefined).write(`INFO ${JSON.stringify(info)}\r\n`);
    socket.on("data", (bytes) => bytes.includes("PING") && socket.write("PONG\r\n"));
  });
  const port = await listenOnLoopback(server);
  onTestFinished(() => void server.close());
  const refusal = await refusalOf(`127.0.0.1:${port}`);
  expect(refusal).toContain(`NATS ${version} can lose acknowledged writes`);
});

describeWithNats("joining", () => {
  it("needs JetStream", async () => {
    expect(await refusalOf((await natsForTest({ jetStream: false })).url)).toContain("JetStream off");
  });

  it("needs a NATS cluster for replicas", async () => {
    expect(await refusalOf((await natsForTest()).url, "--nats-replicas", "3")).toContain(
      "not part of a cluster",
    );
  });

  it.runIf(HAS_IPV6)("works over IPv6", async () => {
    const { url } = await natsForTest();
    const nodes = await Promise.all([0, 1].map(() => nodeForTest(url, "--listen", "[::1]:0")));
    expect((await untilBalanced(nodes)).nodes).toMatchObject([{ error: "" }, { error: "" }]);
  });

  it("needs the cluster's format", async () => {
    const { url } = await natsForTest();
    await (await nodeForTest(url)).stop();
    const nats = await connectNats({ servers: url });
    await jetstream(nats).publish(ROSTER.subject, JSON.stringify({ format: 3 }));
    await nats.close();
    expect(await refusalOf(url)).toContain("the cluster has format 3");
  });
});
