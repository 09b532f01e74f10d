import { readFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { afterAll, beforeAll, expect, it } from "vitest";
import { ROOT, run } from "../support/program.js";
import { tempFile } from "../support/temp.js";
import { describeWith } from "../support/tools.js";
import { startWeir, weirForTest } from "../support/weir-process.js";

const LIMITER = "weir.v1.RateLimiterService";
const COUNTER = "weir.v1.HitCounterService";
const PIPELINE = "weir.v1.PipelineService";
const ADMIN = "weir.v1.AdminService";
const HEALTH = "grpc.health.v1.Health";

/** grpcurl with no proto files: all that it knows comes from reflection. */
function grpcurlAt(address: string, ...flags: string[]) {
  const raw = (words: string[], ...messages: object[]) =>
    run(["grpcurl", "-plaintext", ...flags, ...(messages.length > 0 ? ["-d", "@"] : []), address, ...words], {
      input: messages.map((message) => JSON.stringify(message)).join("\n"),
    });
  const text = async (...args: Parameters<typeof raw>) => {
    const { code, stdout, stderr } = await raw(...args);
    expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
    return stdout;
  };
  const stream = async (method: string, ...messages: object[]) =>
    (await text([method], ...messages)).split(/^(?=\{)/m).map((reply) => JSON.parse(reply));
  return {
    raw,
    text,
    stream,
    call: async (method: string, request = {}) => (await stream(method, request))[0],
  };
}

describeWith(["grpcurl"], "grpcurl", () => {
  let weir: Awaited<ReturnType<typeof startWeir>>;
  let grpcurl: ReturnType<typeof grpcurlAt>;
  beforeAll(async () => {
    weir = await startWeir(["--ephemeral"]);
    grpcurl = grpcurlAt(weir.address);
  });
  afterAll(() => weir.stop());

  const check = (key: string, limit = 2) => ({ key, limit, window_ms: 600_000 });

  it("lists the services", async () => {
    expect((await grpcurl.text(["list"])).trim().split("\n")).toEqual([
      HEALTH,
      ADMIN,
      COUNTER,
      PIPELINE,
      LIMITER,
    ]);
  });

  it("describes them, with their comments", async () => {
    expect(await grpcurl.text(["describe"])).toContain(
      "rpc AllowStream ( stream .weir.v1.AllowBatchRequest )",
    );
    const request = await grpcurl.text(["describe", "weir.v1.AllowRequest"]);
    expect(request).toContain("optional int64 limit = 3;");
    expect(request).toContain("// Who is limited");
  });

  it.each(["v1", "v1alpha"])("gets an answer from reflection %s", async (version) => {
    // Reflection does not describe itself, so this one call is given its own description.
    const proto = tempFile(
      "reflection.proto",
      `syntax = "proto3";
      package grpc.reflection.${version};
      service ServerReflection { rpc ServerReflectionInfo(stream Request) returns (stream Response); }
      message Request { oneof ask { string list_services = 7; } }
      message Response { List list = 6; }
      message List { repeated Service services = 1; }
      message Service { string name = 1; }`,
    );
    const { list } = await grpcurlAt(
      weir.address,
      "-import-path",
      dirname(proto),
      "-proto",
      basename(proto),
    ).call(`grpc.reflection.${version}.ServerReflection/ServerReflectionInfo`, { list_services: "*" });
    expect(list.services).toContainEqual({ name: LIMITER });
  });

  it("checks health", async () => {
    expect(await grpcurl.call(`${HEALTH}/Check`)).toEqual({ status: "SERVING" });
    expect(await grpcurl.call(`${HEALTH}/Check`, { service: LIMITER })).toEqual({ status: "SERVING" });
  });

  it("calls every RPC of the counter", async () => {
    const hit = { key: "page" };
    expect(await grpcurl.call(`${COUNTER}/Hit`, hit)).toMatchObject({ hits: "1" });
    expect(await grpcurl.call(`${COUNTER}/HitBatch`, { requests: [hit, hit] })).toMatchObject({
      responses: [{ hits: "2" }, { hits: "3" }],
    });
    expect(
      await grpcurl.stream(`${COUNTER}/HitStream`, { requests: [hit] }, { requests: [hit] }),
    ).toMatchObject([{ responses: [{ hits: "4" }] }, { responses: [{ hits: "5" }] }]);
    expect(await grpcurl.call(`${COUNTER}/GetHits`, hit)).toMatchObject({ hits: "5" });
    expect(await grpcurl.call(`${COUNTER}/ResetHits`, hit)).toEqual({ cleared: true });
    expect(await grpcurl.call(`${COUNTER}/GetHits`, hit)).toMatchObject({ hits: "0" });
  });

  it("calls every RPC of the limiter", async () => {
    const log = { key: "user", window_ms: 600_000 };
    const batch = { requests: [check("user")] };
    const first = await grpcurl.call(`${LIMITER}/Allow`, check("user"));
    expect(first).toMatchObject({ allowed: true, remaining: "1" });
    expect(await grpcurl.call(`${LIMITER}/AllowBatch`, batch)).toMatchObject({
      responses: [{ allowed: true, remaining: "0" }],
    });
    expect(await grpcurl.call(`${LIMITER}/Refund`, { ...log, admitted_at_ms: first.timestampMs })).toEqual({
      refunded: "1",
    });
    expect(await grpcurl.stream(`${LIMITER}/AllowStream`, batch, batch)).toMatchObject([
      { allowed: true },
      { allowed: false },
    ]);
    expect(await grpcurl.call(`${LIMITER}/Reset`, log)).toEqual({ cleared: true });
    expect(await grpcurl.call(`${LIMITER}/Reset`, log)).toEqual({ cleared: false });
  });

  it("finds a throttled key with the admin RPCs", async () => {
    const namespace = "on-call";
    await grpcurl.call(`${LIMITER}/Allow`, { ...check("acme"), namespace, cost: 2 });
    const usage = { key: "acme", limit: "2", used: "2", remaining: "0", throttled: true };
    expect(await grpcurl.call(`${ADMIN}/TopKeys`, { namespace })).toMatchObject({ logs: [usage] });
    expect(await grpcurl.call(`${ADMIN}/Inspect`, { key: "acme", namespace })).toMatchObject({
      logs: [usage],
    });
    const { shards } = await grpcurl.call(`${ADMIN}/GetStatus`);
    expect(shards[0]).toMatchObject({ id: "0", owner: weir.address, serving: true });
  });

  it("takes window_ms and windowMs for the same field", async () => {
    await grpcurl.call(`${LIMITER}/Allow`, check("spelling"));
    const second = await grpcurl.call(`${LIMITER}/Allow`, { key: "spelling", limit: 2, windowMs: 600_000 });
    expect(second).toMatchObject({ remaining: "0", windowMs: "600000" });
  });

  it("takes a limit of 0 as zero, and prints the refusal", async () => {
    const reply = await grpcurl.text([`${LIMITER}/Allow`], check("closed", 0));
    expect(reply).toContain('"allowed": false');
    expect(reply).toContain('"limit": "0"');
  });

  it("shows an error's reason", async () => {
    const { code, stderr } = await grpcurl.raw([`${LIMITER}/Allow`], check("negative", -1));
    expect(code).not.toBe(0);
    expect(stderr).toContain("Code: InvalidArgument");
    expect(stderr).toContain('"reason": "INVALID_FIELD"');
  });

  it("shows a bad item on a stream as an error with no verdict, and goes on", async () => {
    const [bad, good] = await grpcurl.stream(
      `${LIMITER}/AllowStream`,
      { requests: [check("")] },
      { requests: [check("after")] },
    );
    expect(bad).toEqual({ responses: [{ error: expect.objectContaining({ reason: "INVALID_FIELD" }) }] });
    expect(good.allowed).toBe(true);
  });

  it("needs a token for reflection and calls, and an admin token for the admin RPCs", async () => {
    const { address } = await weirForTest([
      "--ephemeral",
      ...["--token-file", tempFile("callers", "caller-token-0123456789\n")],
      ...["--admin-token-file", tempFile("admins", "admin-token-0123456789\n")],
    ]);
    const as = (who: string) => grpcurlAt(address, "-H", `authorization: Bearer ${who}-token-0123456789`);

    for (const stranger of [grpcurlAt(address), as("unknown")]) {
      expect((await stranger.raw(["list"])).stderr).toContain("send authorization: Bearer TOKEN");
    }
    expect(await as("caller").text(["list"])).toContain(LIMITER);
    expect(await as("caller").call(`${LIMITER}/Allow`, check("user"))).toMatchObject({ allowed: true });
    expect(await as("caller").stream(`${LIMITER}/AllowStream`, { requests: [check("user")] })).toMatchObject([
      { allowed: true },
    ]);
    expect((await as("caller").raw([`${ADMIN}/GetStatus`])).stderr).toContain("ADMIN_TOKEN_REQUIRED");
    expect(await as("admin").call(`${ADMIN}/GetStatus`)).toMatchObject({ allowed: "2" });
  });

  it("shows why a key is throttled, and clears it, by the commands in docs/monitoring.md", async () => {
    const policies = tempFile("policies.yml", "policies: { api: { rules: [{ limit: 1, window: 1h }] } }");
    const { address } = await weirForTest(["--ephemeral", "--policies", policies]);
    const { call } = grpcurlAt(address);
    const allow = () => call(`${LIMITER}/Allow`, { key: "tenant:acme", policy: "api" });
    await allow();

    const manual = readFileSync(join(ROOT, "docs/monitoring.md"), "utf8");
    const replies = [];
    for (const [, request = "{}", method] of manual.matchAll(
      /grpcurl -plaintext (?:-d '(.*)' )?\S+ (\S+)$/gm,
    )) {
      replies.push(await call(method!, JSON.parse(request)));
    }
    const logs = [{ key: "tenant:acme", policy: "api", used: "1", throttled: true }];
    expect(replies).toMatchObject([{ policies: { names: ["api"] } }, { logs }, { logs }, { cleared: true }]);
    expect(await allow()).toMatchObject({ allowed: true });
  });
});
