import { Client, credentials, Metadata } from "@grpc/grpc-js";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { expect, it, onTestFinished } from "vitest";
import { Calls, Frame, PeerServiceService } from "../../generated/weir/peer/v1/peer.js";
import { encode } from "../../src/api/codec.js";
import { greeting, greetingIn, newNonce } from "../../src/cluster/peer-protocol.js";
import { teamFiles } from "../server/teams.js";
import { makeCertificate, type Certificate } from "../support/certificate.js";
import { mustRun } from "../support/program.js";
import { connectForTest, METHODS } from "../support/rpc.js";
import { tempFile } from "../support/temp.js";
import { describeWith } from "../support/tools.js";
import { describeWithNats } from "./nats.js";
import { natsForTest, nodeForTest, refusalOf, spawnNode, untilBalanced } from "./nodes.js";

const HITS = { requests: Array.from({ length: 64 }, (_, index) => ({ key: `key ${index}` })) };
const COUNTED = { responses: HITS.requests.map(() => ({ hits: 1 })) };

const certificate = (name: string, issuer?: Certificate) =>
  makeCertificate({ name, issuer, altNames: issuer && "DNS:weir.test,IP:127.0.0.1" });

function peerStream(address: string, token: string) {
  const client = new Client(address, credentials.createInsecure());
  onTestFinished(() => client.close());
  const metadata = new Metadata();
  metadata.set("authorization", `Bearer ${token}`);
  const asIs = (bytes: Buffer) => bytes;
  const call = client.makeBidiStreamRequest(PeerServiceService.forward.path, asIs, asIs, metadata);
  return { call, refusal: once(call, "error").then(([error]) => error) };
}

describeWithNats("access to a cluster", () => {
  it("takes tokens at any node, and no token on the peers' stream", async () => {
    const { url } = await natsForTest();
    const tokens = ["--token-file", tempFile("t", "caller"), "--admin-token-file", tempFile("t", "admin")];
    const nodes = await Promise.all([
      nodeForTest(url, ...tokens),
      nodeForTest(url, ...tokens, "--workers", "2"),
    ]);
    await untilBalanced(nodes, { token: "admin" });

    const request = METHODS.HitBatch!.requestSerialize({ requests: [HITS.requests[0]] });
    const calls = Array.from({ length: 40 }, (_, term) => ({
      id: term,
      operation: "hit",
      request,
      term,
      timeoutMs: 0,
    }));
    const frame = encode(Frame, { part: encode(Calls, { calls, sentAtMs: 0 }), continued: false });
    for (const { address } of nodes) {
      await expect(connectForTest(address).call("HitBatch", HITS)).rejects.toMatchObject({ code: 16 });
      const [blunt, echoing] = [peerStream(address, "admin"), peerStream(address, "admin")];
      blunt.call.resume().write(frame);
      echoing.call.write(greeting({ nonce: newNonce() }));
      const [reply] = await once(echoing.call, "data");
      echoing.call.write(greeting({ proof: greetingIn(reply).proof }));
      echoing.call.write(frame);
      expect(await Promise.all([blunt.refusal, echoing.refusal])).toMatchObject([{ code: 16 }, { code: 16 }]);
    }
    expect(await connectForTest(nodes[1].address, { token: "caller" }).call("HitBatch", HITS)).toMatchObject(
      COUNTED,
    );
    expect(await refusalOf(url)).toContain("has --token-file and --admin-token-file; this one has not");
  });

  it("keeps a team to its namespace at any node, and lets no node in without the file", async () => {
    const { url } = await natsForTest();
    const { flags } = teamFiles();
    const nodes = await Promise.all([nodeForTest(url, ...flags), nodeForTest(url, ...flags)]);
    await untilBalanced(nodes, { token: "secret-red-admins" });
    const [red, blue] = ["red", "blue"].map((namespace) =>
      HITS.requests.map((hit) => ({ ...hit, namespace })),
    );
    await connectForTest(nodes[0].address, { token: "secret-blue" }).call("HitBatch", { requests: blue });
    for (const [index, { address }] of nodes.entries()) {
      const rpc = connectForTest(address, { token: "secret-red-admins" });
      expect((await rpc.call("HitBatch", { requests: [...red!, ...blue!] })).responses).toMatchObject([
        ...red!.map(() => ({ hits: index + 1 })),
        ...blue!.map(() => ({ error: { reason: "NAMESPACE_DENIED" } })),
      ]);
      const { counters } = await rpc.call("TopKeys", { count: 1000 });
      expect(counters).toMatchObject(red!.map(() => ({ namespace: "red" })));
    }
    expect(await refusalOf(url, ...flags.slice(2))).toContain("has --namespaces; this one has not");
  });

  it("gives no shard to a node that advertises another's address", async () => {
    const { url } = await natsForTest();
    const first = await nodeForTest(url);
    spawnNode(url, "--advertise", first.address);
    expect(await first.waitForLog(/cannot reach/)).toMatchObject({
      cause: "something else is at that address",
    });
    const { shards } = await connectForTest(first.address).call("GetStatus");
    expect(shards).toMatchObject(Array(16).fill({ owner: first.address, serving: true }));
  });

  it("logs in to NATS, and keeps the password out of its output", async () => {
    const { url } = await natsForTest({ config: 'authorization { user: weir, password: "hunter2@/" }' });
    const node = await nodeForTest(url.replace("//", "//weir:hunter2%40%2F@"), "--log-level", "debug");
    const refusal = await refusalOf(url.replace("//", "//weir:hunter2@"));
    expect(refusal).toMatch(/authorization/i);
    expect(refusal + JSON.stringify(await node.stop())).not.toContain("hunter2");
  });

  describeWith(["grpcurl"], "reflection", () => {
    it("does not list the peers' service", async () => {
      const { address } = await nodeForTest((await natsForTest()).url);
      const services = await mustRun(["grpcurl", "-plaintext", address, "list"]);
      expect([services.includes("weir.v1.AdminService"), services.includes("Peer")]).toEqual([true, false]);
    });
  });

  describeWith(["openssl"], "with TLS", () => {
    it("forwards over mutual TLS, and reaches NATS over it", async () => {
      const [servers, clients] = [certificate("servers"), certificate("clients")];
      const [own, client] = [certificate("nats", servers), certificate("client", clients)];
      const { url } = await natsForTest({
        config: `tls { cert_file: "${own.cert}", key_file: "${own.key}", ca_file: "${clients.cert}", verify: true }`,
        files: [own.cert, own.key, clients.cert],
      });
      const toNats = ["--nats-tls-ca", servers.cert, ...client.as("nats-tls")];
      const guarded = () => [
        ...toNats,
        ...certificate("node", servers).as("tls"),
        "--tls-client-ca",
        clients.cert,
      ];
      const nodes = await Promise.all(
        [0, 1].map(() => nodeForTest(url, ...guarded(), ...client.as("peer-tls"))),
      );
      const options = {
        tls: credentials.createSsl(
          readFileSync(servers.cert),
          readFileSync(client.key),
          readFileSync(client.cert),
        ),
        channel: { "grpc.ssl_target_name_override": "weir.test" },
      };
      await untilBalanced(nodes, options);
      expect(await connectForTest(nodes[0]!.address, options).call("HitBatch", HITS)).toMatchObject(COUNTED);

      // Its own certificate is not from the clients' authority.
      await spawnNode(url, ...guarded()).waitForLog(/cannot reach/);
      expect(await refusalOf(url, ...toNats)).toContain(
        "has --tls-cert and --tls-client-ca; this one has not",
      );
    });

    it("accepts only the certificate that a node put in the roster", async () => {
      const { url } = await natsForTest();
      const authority = certificate("authority");
      const first = await nodeForTest(url, ...certificate("first", authority).as("tls"));
      spawnNode(url, ...certificate("second", authority).as("tls"), "--advertise", first.address);
      expect(await first.waitForLog(/cannot reach/)).toMatchObject({
        cause: expect.stringContaining("certificate"),
      });
    });

    it("does not join nodes that have none", async () => {
      const { url } = await natsForTest();
      await nodeForTest(url);
      expect(await refusalOf(url, ...certificate("node").as("tls"))).toContain("has no TLS");
    });
  });
});
