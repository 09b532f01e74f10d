import { createFileRegistry, fromBinary } from "@bufbuild/protobuf";
import { FileDescriptorSetSchema } from "@bufbuild/protobuf/wkt";
import { Code, ConnectError, createClient } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-node";
import { dirname } from "node:path";
import { describe, expect, it } from "vitest";
import { SERVICES } from "../../src/api/operations.js";
import { readDescriptors } from "../../src/transport/reflection.js";
import { mustRun } from "../support/program.js";
import { tempFile } from "../support/temp.js";
import { describeWith } from "../support/tools.js";
import { ALLOW, BATCH, CHECK, httpNode } from "./support.js";

describeWith(["curl"], "curl", () => {
  it("spends the same limit as gRPC, with either spelling of a field", async () => {
    const { httpAddress, rpc, clock } = await httpNode();
    const body = '{"key": "é", "limit": "2", "window_ms": 60000}';
    const curl = async () =>
      JSON.parse(await mustRun(["curl", "-sSf", "--noproxy", "*", "--json", body, httpAddress + ALLOW]));
    expect(await curl()).toEqual({
      allowed: true,
      remaining: "1",
      resetAfterMs: "60000",
      replenishAfterMs: "60000",
      limit: "2",
      windowMs: "60000",
      timestampMs: String(clock.ms),
    });
    await rpc.call("Allow", { key: "é", limit: 2, window_ms: 60_000 });
    expect(await curl()).toMatchObject({ allowed: false, remaining: "0", retryAfterMs: "60000" });
  });
});

it.each([false, true])("serves a stock Connect client, with useBinaryFormat %s", async (useBinaryFormat) => {
  const { httpAddress } = await httpNode();
  const registry = createFileRegistry(fromBinary(FileDescriptorSetSchema, readDescriptors()));
  const { allow, allowBatch } = createClient(
    registry.getService("weir.v1.RateLimiterService")!,
    createConnectTransport({ baseUrl: `http://${httpAddress}`, httpVersion: "1.1", useBinaryFormat }),
  ) as unknown as Record<string, (request: object, options?: object) => Promise<Record<string, unknown>>>;
  const check = { key: "k", policy: "api" };
  expect(await allow!(check, { timeoutMs: 30_000 })).toMatchObject({ allowed: true, remaining: 1n });

  const { responses } = await allowBatch!({ requests: [{ policy: "api" }, ...Array(9999).fill(check)] });
  expect(responses).toHaveLength(10_000);
  expect((responses as object[]).slice(0, 3)).toMatchObject([
    { error: { reason: "INVALID_FIELD" } },
    { allowed: true },
    { allowed: false },
  ]);

  const failure = (request: object) => allow!(request).catch((error) => ConnectError.from(error));
  expect(await failure({ key: "k", policy: "nope" })).toMatchObject({
    code: Code.NotFound,
    details: [{ type: "google.rpc.ErrorInfo", debug: { reason: "POLICY_NOT_FOUND" } }],
  });
  expect(await failure({ key: "k".repeat(5 << 20) })).toMatchObject({ code: Code.ResourceExhausted });
});

it("serves every unary RPC in the table, and no stream", async () => {
  const { post } = await httpNode();
  for (const { path, requestStream } of SERVICES.flatMap((service) => Object.values(service))) {
    expect(requestStream ? [404] : [200, 400], path).toContain((await post(path, {})).status);
  }
  expect((await post("/grpc.health.v1.Health/Check", {})).json).toEqual({ status: "SERVING" });
  expect((await post("/weir.peer.v1.PeerService/Forward", {})).status).toBe(404);
});

it("names the cause of each bad request, and charges nothing", async () => {
  const { post, get } = await httpNode();
  const bodies: [body: object | string, reason: string, message: RegExp][] = [
    ['{"key": "k",', "MALFORMED_MESSAGE", /JSON.*position 12/],
    ["", "MALFORMED_MESSAGE", /end of JSON/],
    ["[]", "MALFORMED_MESSAGE", /AllowRequest.*Array/],
    [{ ...CHECK, costs: 50 }, "MALFORMED_MESSAGE", /"costs" is unknown/],
    [{ ...CHECK, ["x".repeat(9999)]: 1 }, "MALFORMED_MESSAGE", /^.{1,300}$/],
    [{ ...CHECK, cost: 1.5 }, "MALFORMED_MESSAGE", /AllowRequest.cost.*1\.5/],
    [{ ...CHECK, mode: "peek" }, "MALFORMED_MESSAGE", /Mode.*"peek"/],
    [{ ...CHECK, key: "\ud800" }, "MALFORMED_MESSAGE", /AllowRequest.key/],
    ['{"key": "a", "key": "b"}', "MALFORMED_MESSAGE", /duplicate.*"key"/],
    [Buffer.from('{"key": "\xff"}', "latin1"), "MALFORMED_MESSAGE", /not valid UTF-8/],
    ["[".repeat(1 << 20), "MALFORMED_MESSAGE", /nested over 100 deep/],
    [{ key: Array(70).fill(Array(9999).fill({})) }, "MALFORMED_MESSAGE", /more fields than/],
    [{ ...CHECK, cost: "9223372036854775807" }, "INVALID_FIELD", /^cost is .* or beyond/],
    [{ ...CHECK, key: "" }, "INVALID_FIELD", /^key is 0 bytes/],
    [{ ...CHECK, key: '\\",['.repeat(20_000) }, "INVALID_FIELD", /^key is 80000 bytes/],
  ];
  for (const [body, reason, message] of bodies) {
    expect(await post(ALLOW, body)).toMatchObject({
      status: 400,
      reason,
      json: { code: "invalid_argument", message: expect.stringMatching(message) },
    });
  }
  expect((await post(BATCH, { requests: Array(10_001).fill(CHECK) })).reason).toBe("BATCH_TOO_LARGE");
  expect((await post(ALLOW, CHECK, { "content-type": "text/plain" })).status).toBe(415);
  expect((await post(ALLOW, CHECK, { "content-encoding": "gzip" })).status).toBe(415);
  expect((await post(ALLOW, CHECK, { "connect-timeout-ms": "1s" })).status).toBe(400);
  expect(await post(ALLOW, CHECK, { "connect-timeout-ms": "0" })).toMatchObject({ status: 504 });
  expect((await post(ALLOW, CHECK, { padding: "x".repeat(17_000) })).status).toBe(431);
  expect(await get(ALLOW)).toMatchObject({ status: 405, headers: { allow: "POST" } });
  expect((await post(ALLOW, CHECK, { "connect-timeout-ms": "9999999999" })).json.remaining).toBe("1");
});

describe("as envoyproxy/ratelimit", () => {
  const request = { domain: "edge", descriptors: [{ entries: [{ key: "user", value: "u" }] }] };

  it("answers /json with 200 and then 429, whatever the content type", async () => {
    const rules =
      "{ domain: edge, descriptors: [{ key: user, rate_limit: { unit: minute, requests_per_unit: 1 } }] }";
    const { post } = await httpNode({ envoyConfig: dirname(tempFile("edge.yaml", rules)) });
    const form = { "content-type": "application/x-www-form-urlencoded" };
    const status = { currentLimit: { requestsPerUnit: 1, unit: "MINUTE" }, durationUntilReset: "60s" };
    expect(await post("/json", request, form)).toMatchObject({
      status: 200,
      json: { overallCode: "OK", statuses: [{ code: "OK", ...status }] },
    });
    expect(await post("/json", request)).toMatchObject({ status: 429, json: { overallCode: "OVER_LIMIT" } });
    expect((await post("/json", { descriptors: [] })).status).toBe(400);
    expect((await post("/json", request, { ...form, origin: "https://page.test" })).status).toBe(401);
  });

  it("answers /healthcheck, and has no /json without --envoy-config", async () => {
    const { get, post, setServing } = await httpNode();
    expect(await get("/healthcheck")).toMatchObject({ status: 200, text: "OK" });
    setServing(false);
    expect((await get("/healthcheck")).status).toBe(500);
    expect((await post("/json", request)).status).toBe(404);
  });
});

it("takes rules, enums by name and the map of limits, and refuses an unknown field inside them", async () => {
  const { post } = await httpNode();
  const rules = [
    { name: "daily", limit: 9, period: "PERIOD_DAY", timezone: "Asia/Tokyo", per_request: true },
    { limit: "1", windowMs: 1000, burst: 3, lockoutMs: [1000, "2000"] },
  ];
  expect((await post(ALLOW, { key: "k", cost: 2, detail: true, rules })).json).toMatchObject({
    allowed: true,
    rules: [
      { name: "daily", kind: "calendar", remaining: "8", windowMs: "86400000", perRequest: true },
      { name: "1s", kind: "bucket", remaining: "1", burst: "3" },
    ],
  });
  for (const [rule, message] of [
    [{ limit: 1, window: 1000 }, /Rule.*"window" is unknown/],
    [{ limit: 1, period: "day" }, /Period.*"day"/],
    [{ limit: 1, period: 7 }, /rules\[0\]: period is 7/],
  ] as const) {
    const { status, json } = await post(BATCH, {
      allOrNothing: true,
      requests: [{ key: "k", rules: [rule] }],
    });
    expect([status, json.message]).toEqual([400, expect.stringMatching(message)]);
  }

  const override = (limits: object | string) =>
    post(
      "/weir.v1.AdminService/SetOverride",
      `{"key": "k", "policy": "api", "limits": ${typeof limits === "string" ? limits : JSON.stringify(limits)}}`,
    );
  expect((await override({ "5s": 0 })).json.override.limits).toEqual({ "5s": "0" });
  expect((await override({ "5s": "7" })).json.override.limits).toEqual({ "5s": "7" });
  expect(await override({ "1m": 7 })).toMatchObject({ status: 404, reason: "RULE_NOT_FOUND" });
  for (const limits of [{ "5s": "many" }, { "5s": -1 }, [7], '{"5s": 1, "5s": 2}']) {
    expect((await override(limits)).status).toBe(400);
  }
  expect((await post(ALLOW, { key: "k", policy: "api" })).json).toMatchObject({ limit: "7" });
});

it("tells a Connect client that a backup has lost its place, and not of a bug", async () => {
  const { post } = await httpNode();
  expect(await post("/weir.v1.AdminService/ReadBackup", { token: "used" })).toMatchObject({
    status: 409,
    json: { code: "aborted" },
    reason: "PLACE_LOST",
  });
});
