/* eslint-disable @typescript-eslint/no-explicit-any -- messages are checked by the tests' assertions */
import { once } from "node:events";
import { join } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import { RateLimitRequest, RateLimitServiceService } from "../../generated/envoy/service/ratelimit/v3/rls.js";
import { operationOf, OPERATIONS, type OperationName } from "../../src/api/operations.js";
import { formatAddress } from "../../src/config/address.js";
import { NamespacesSource } from "../../src/config/namespaces.js";
import { Access } from "../../src/transport/access.js";
import { unary } from "../../src/transport/endpoints.js";
import { GrpcServer } from "../../src/transport/grpc-server.js";
import { createObserver } from "../../src/transport/observer.js";
import { pipelineEndpoints } from "../../src/transport/pipeline.js";
import { ANY_PORT, httpClient } from "../http/support.js";
import { clockedNode } from "../support/clocked-node.js";
import { startInGrpcJs } from "../support/grpc-js-server.js";
import { SILENT } from "../support/local.js";
import { ROOT } from "../support/program.js";
import { frame, rawConnection } from "../support/raw-grpc.js";
import { connectForTest, METHODS } from "../support/rpc.js";
import { weirForTest } from "../support/weir-process.js";
import { outcomeOf, teamFiles, TEAMS } from "./teams.js";

const DENIED = "NAMESPACE_DENIED";
const USAGE = { key: "k", policy: "api" };

/** A valid request for each operation that a team may call in its own namespace. Any other must be closed to it. */
const REQUESTS: Partial<Record<OperationName, object>> = {
  allow: USAGE,
  refund: { ...USAGE, newest: true },
  reset: USAGE,
  settle: { key: "k", request_id: "r" },
  renew: { key: "k", request_id: "r" },
  hit: { key: "k" },
  getHits: { key: "k" },
  resetHits: { key: "k" },
  inspect: { key: "k" },
  topKeys: {},
  setOverride: { ...USAGE, unlimited: true },
  deleteOverride: USAGE,
  listOverrides: {},
  forgetNamespace: {},
};

type Way = (request: object) => Promise<string>;

const nameOf = (path: string) => path.slice(path.lastIndexOf("/") + 1);
const itemOutcome = (answer: any) => answer.error?.reason ?? "ok";

/** Every way in which a token can call an operation. */
function waysOf(name: OperationName, token: string, server: { address: string; httpAddress?: string }) {
  const operation = operationOf(name);
  if (operation.route === "internal") return {};
  const rpc = connectForTest(server.address, { token });
  const { path } = operation.route === "item" ? operation.single : operation;
  const ways: Record<string, Way> = {
    unary: (request) => outcomeOf(rpc.call(nameOf(path), request)),
    async pipeline(request) {
      const call = { method: path, request: METHODS[nameOf(path)]!.requestSerialize(request) };
      const [answer] = await rpc.stream(operation.role === "admin" ? "Pipeline" : "Run").exchange([call]);
      return itemOutcome(answer);
    },
  };
  if (server.httpAddress) {
    const { post } = httpClient(server.httpAddress);
    ways.http = async (request) =>
      (await post(path, request, { authorization: `Bearer ${token}` })).reason ?? "ok";
  }
  if (operation.route === "item") {
    ways.batch = async (item) =>
      itemOutcome((await rpc.call(nameOf(operation.path), { requests: [item] })).responses[0]);
    ways.stream = async (item) =>
      itemOutcome(
        (await rpc.stream(nameOf(operation.streamPath)).exchange([{ requests: [item] }]))[0].responses[0],
      );
  }
  return ways;
}

const SET_UPS = {
  "one process": () => clockedNode({ ...teamFiles().settings, httpListen: ANY_PORT }),
  workers: () =>
    weirForTest(["--ephemeral", "--workers", "2", "--http-listen", "127.0.0.1:0", ...teamFiles().flags]),
  async "grpc-js"() {
    const { namespaces, policies } = teamFiles().settings;
    const server = await startInGrpcJs({ ephemeral: true, namespaces, policies });
    onTestFinished(server.stop);
    return server;
  },
};

it.each(Object.entries(SET_UPS))(
  "keeps every operation within a token's namespace, on %s",
  async (_, start) => {
    const server = await start();
    for (const name of Object.keys(OPERATIONS) as OperationName[]) {
      if (name === "getStatus") continue; // It names no namespace, and has a test of its own.
      const request = REQUESTS[name];
      for (const [way, send] of Object.entries(waysOf(name, "secret-red-admins", server))) {
        const outcomes = [];
        for (const namespace of ["red", "blue", "unlisted", ""]) {
          outcomes.push(await send({ ...request, namespace }));
        }
        expect(outcomes, `${name} by ${way}`).toEqual([request ? "ok" : DENIED, DENIED, DENIED, DENIED]);
      }
    }
  },
);

it("closes an RPC that does not say that it keeps to a scope", async () => {
  const current = await new NamespacesSource(teamFiles().settings.namespaces, SILENT).load();
  const access = new Access({ namespaces: { current, onChange: () => undefined } });
  const observer = createObserver(SILENT, undefined);
  const forgetful = unary(OPERATIONS.forgetNamespace, "admin", async () => ({ forgotten: 1 }));
  const pipelines = pipelineEndpoints([forgetful], { serving: true, clustered: false }, observer);
  const server = new GrpcServer({ methods: [forgetful, ...pipelines], access, observer });
  onTestFinished(() => server.close());
  const address = formatAddress(await server.listen(ANY_PORT));
  const ways = Object.values(waysOf("forgetNamespace", "secret-red-admins", { address }));
  expect(await Promise.all(ways.map((send) => send({ namespace: "red" })))).toEqual([DENIED, DENIED]);
});

async function teams(yaml?: string, settings = {}) {
  const files = teamFiles(yaml);
  const node = await clockedNode({ ...files.settings, ...settings });
  return { ...node, as: (name: string) => connectForTest(node.address, { token: `secret-${name}` }) };
}

describe("a team's token", () => {
  it("cannot borrow the scope of a caller whose batch it is joined with", async () => {
    const { as } = await teams();
    const [red, blue] = [as("red"), as("blue")];
    const requests = ["red", "blue"].map((namespace) => ({ key: "k", namespace }));
    const replies = await Promise.all(
      Array.from({ length: 100 }, (_, n) => (n % 2 ? blue : red).call("HitBatch", { requests })),
    );
    expect(replies.map(({ responses }) => responses.map(itemOutcome))).toEqual(
      replies.map((_, n) => (n % 2 ? [DENIED, "ok"] : ["ok", DENIED])),
    );
    expect(await as("all").call("GetHitsBatch", { requests })).toMatchObject({
      responses: [{ hits: 50 }, { hits: 50 }],
    });
  });

  it("charges nothing with an all-or-nothing batch that strays", async () => {
    const red = (await teams()).as("red");
    const requests = ["red", "blue"].map((namespace) => ({ ...USAGE, namespace }));
    await expect(red.call("AllowBatch", { requests, all_or_nothing: true })).rejects.toMatchObject({
      code: 7,
      details: 'requests[1] is for namespace "blue", and its token may make this call only in "red"',
    });
    expect(await red.call("Allow", requests[0])).toMatchObject({ remaining: 999 });
  });

  it("lists only its own keys and overrides, and sees no counts in the status", async () => {
    const { as } = await teams();
    const [operator, red] = [as("operators"), as("red-admins")];
    for (const namespace of ["red", "blue", ""]) {
      await operator.call("Hit", { key: "k", namespace });
      await operator.call("Allow", { ...USAGE, namespace });
      await operator.call("SetOverride", { ...USAGE, namespace, blocked: true });
    }
    const own = [{ namespace: "red" }];
    expect(await red.call("TopKeys")).toMatchObject({ counters: own, logs: own });
    expect(await red.call("ListOverrides")).toMatchObject({ overrides: own });
    expect((await operator.call("ListOverrides")).overrides).toHaveLength(3);

    const status = await red.call("GetStatus");
    expect(status.shards).toMatchObject(Array(16).fill({ serving: true }));
    expect(JSON.stringify(status)).not.toMatch(/"(keys|memory_bytes|allowed|refused|hits|names)"/);
    expect(await operator.call("GetStatus")).toMatchObject({ allowed: 3, hits: 3 });
    expect(await outcomeOf(as("red").call("GetStatus"))).toBe("ADMIN_TOKEN_REQUIRED");
  });

  it("has all that each of its files gives it, and no more", async () => {
    const { as } = await teams(`namespaces:
      red: { token_file: red.txt, admin_token_file: all.txt }
      blue: { admin_token_file: red.txt }
      green: { admin_token_file: red.txt }
      "": { token_file: blue.txt }`);
    const outcomes = (token: string, name: string) =>
      Promise.all(
        ["red", "blue", ""].map((namespace) => outcomeOf(as(token).call(name, { key: "k", namespace }))),
      );
    expect(await outcomes("red", "Hit")).toEqual(["ok", "ok", DENIED]);
    expect(await outcomes("red", "Inspect")).toEqual([DENIED, "ok", DENIED]);
    expect(await outcomes("all", "Hit")).toEqual(["ok", "ok", "ok"]);
    expect(await outcomes("all", "Inspect")).toEqual(["ok", DENIED, DENIED]);
    expect(await outcomes("blue", "Hit")).toEqual([DENIED, DENIED, "ok"]);
    await expect(as("red").call("TopKeys")).rejects.toThrow(/names no namespace.*"blue", "green"/);
  });

  it("is kept to its namespace by /check and by Envoy's protocol", async () => {
    const { address, httpAddress } = await teams(`${TEAMS}  envoy:edge: { token_file: red.txt }`, {
      httpListen: ANY_PORT,
      envoyConfig: join(ROOT, "examples/envoy/limits"),
    });
    const { get, post } = httpClient(httpAddress!);
    const [red, blue] = ["red", "blue"].map((team) => ({ authorization: `Bearer secret-${team}` }));
    const check = (token = {}) => get("/check?policy=api&namespace=red", { "weir-key": "k", ...token });
    expect(await Promise.all([check(red), check(blue), check()])).toMatchObject([
      { status: 200 },
      { status: 403, reason: DENIED },
      { status: 401 },
    ]);

    const { send } = await rawConnection(address);
    const { path, requestSerialize } = RateLimitServiceService.shouldRateLimit;
    const ask = async (domain: string, token: typeof red) => {
      const request = { domain, descriptors: [{ entries: [{ key: "a", value: "b" }] }] };
      const code = await send(path, frame(requestSerialize(RateLimitRequest.create(request))), token);
      return [code, (await post("/json", request, token)).status];
    };
    expect([await ask("edge", red), await ask("edge", blue), await ask("red", red)]).toEqual([
      [0, 200],
      [7, 403],
      [7, 403],
    ]);
  });

  it("is needed even if there is no other token file", async () => {
    const { rpc, address } = await clockedNode({ namespaces: teamFiles().settings.namespaces });
    expect(await outcomeOf(rpc.call("Hit", { key: "k" }))).toBe("TOKEN_REQUIRED");
    expect(await outcomeOf(rpc.call("GetStatus"))).toBe("TOKEN_REQUIRED");
    expect(await outcomeOf(rpc.call("Check"))).toBe("ok");
    const reflection = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo";
    const { send } = await rawConnection(address);
    expect(
      await send(reflection, frame(Buffer.from([0x3a, 0])), { authorization: "Bearer secret-red" }),
    ).toBe(0);
  });
});

it("moves an open stream of grpc-js with its token", async () => {
  const { settings, write } = teamFiles();
  const { address, stop } = await startInGrpcJs({ ephemeral: true, ...settings });
  onTestFinished(stop);
  const { call } = connectForTest(address, { token: "secret-red" }).stream("HitStream");
  const hit = async () => {
    call.write({ requests: [{ key: "k", namespace: "blue" }] });
    return itemOutcome((await once(call, "data"))[0].responses[0]);
  };
  expect(await hit()).toBe(DENIED);
  write("blue.txt", "secret-red");
  await expect.poll(hit, { timeout: 30_000 }).toBe("ok");
});
