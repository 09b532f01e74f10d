import { ServerInterceptingCall } from "@grpc/grpc-js";
import { HealthImplementation } from "grpc-health-check";
import { once } from "node:events";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { expect, it, onTestFinished } from "vitest";
import { RateLimitRequest, RateLimitServiceService } from "../../generated/envoy/service/ratelimit/v3/rls.js";
import { openWeir } from "../../src/server.js";
import { startInGrpcJs } from "../support/grpc-js-server.js";
import { ROOT } from "../support/program.js";
import { frame, framed, rawConnection } from "../support/raw-grpc.js";
import { connectForTest, METHODS } from "../support/rpc.js";
import { tempDir, tempFile } from "../support/temp.js";
import { weirForTest } from "../support/weir-process.js";

const OPEN = { ephemeral: true, allowUnauthenticated: true };

async function mounted(...args: Parameters<typeof startInGrpcJs>) {
  const started = await startInGrpcJs(...args);
  onTestFinished(started.stop);
  return started;
}

it("gives bad calls the statuses that `weir serve` gives", async () => {
  const [tokenFile, envoyConfig] = [tempFile("tokens", "caller"), join(ROOT, "examples/envoy/limits")];
  const addresses = [
    (await weirForTest(["--ephemeral", "--token-file", tokenFile, "--envoy-config", envoyConfig])).address,
    (await mounted({ ephemeral: true, tokenFile, envoyConfig })).address,
  ];
  const hit = framed("Hit", { key: "k" });
  const notUtf8 = Buffer.from(hit).fill(0xff, hit.length - 1);
  const huge = METHODS.Hit!.requestSerialize({ key: "k".repeat(5 * 2 ** 20) });
  const envoy = RateLimitServiceService.shouldRateLimit;
  const byWeir: [number, string, Buffer, object?][] = [
    [16, "Hit", hit, { authorization: "Bearer stranger" }],
    [16, "HitStream", framed("HitStream", {}), { authorization: "" }],
    [7, "GetStatus", framed("GetStatus", {})],
    [3, "Hit", framed("Hit", {})],
    [3, "Hit", notUtf8],
    [3, "Hit", framed("Hit", { key: "k", count: "9223372036854775807" })],
    [3, "Allow", frame(Buffer.from([0x0a, 0x05]))],
    [3, "HitBatch", framed("HitBatch", { requests: Array(10_001).fill({}) })],
    [3, "AllowBatch", framed("AllowBatch", { requests: [{}], all_or_nothing: true })],
    [3, envoy.path, frame(envoy.requestSerialize(RateLimitRequest.create()))],
    [5, "Allow", framed("Allow", { key: "k", policy: "missing" })],
    [8, "Hit", frame(huge)],
    [8, "HitStream", frame(huge)],
    [11, "GetHits", framed("GetHits", { key: "k", window_seconds: 86_400 })],
  ];
  // grpc-js answers these before Weir sees them, in its own words.
  const byTransport: typeof byWeir = [
    [12, "/weir.v1.HitCounterService/Missing", hit],
    [12, "Hit", frame(hit, true), { "grpc-encoding": "snappy" }],
    [13, "Hit", hit, { "grpc-timeout": "soon" }],
    [13, "Hit", frame(Buffer.from("not gzip"), true), { "grpc-encoding": "gzip" }],
    [8, "Hit", frame(gzipSync(Buffer.alloc(9 * 2 ** 20)), true), { "grpc-encoding": "gzip" }],
    [4, "Hit", hit, { "grpc-timeout": "1n" }],
  ];

  const [own, inGrpcJs] = await Promise.all(
    addresses.map(async (address) => {
      const { open } = await rawConnection(address);
      return Promise.all(
        [...byWeir, ...byTransport].map(async ([, name, body, headers], index) => {
          const { stream, trailers, code } = open(name, { authorization: "Bearer caller", ...headers });
          stream.end(body).resume();
          const { "grpc-message": message, "grpc-status-details-bin": details } = await trailers;
          return index < byWeir.length ? { code: await code, message, details } : { code: await code };
        }),
      );
    }),
  );
  expect(own!.map(({ code }) => code)).toEqual([...byWeir, ...byTransport].map(([code]) => code));
  expect(inGrpcJs).toEqual(own);
});

it("shares a server with other services, whose interceptors see Weir's messages", async () => {
  const seen: unknown[] = [];
  const { server, address } = await mounted(OPEN, {
    interceptors: [
      (_, call) =>
        new ServerInterceptingCall(call, {
          start: (next) => next({ onReceiveMessage: (message, pass) => (seen.push(message), pass(message)) }),
        }),
    ],
  });
  new HealthImplementation({ "": "SERVING" }).addToServer(server);
  const rpc = connectForTest(address);
  expect(await rpc.call("Hit", { key: "page" })).toMatchObject({ hits: 1 });
  expect(await rpc.call("Check")).toEqual({ status: "SERVING" });
  expect(seen[0]).toMatchObject({ key: "page" });
});

it("ends its streams on closing, leaves the server up, and has kept every count", async () => {
  const options = { dataDir: tempDir(), allowUnauthenticated: true };
  const { weir, address } = await mounted(options);
  const rpc = connectForTest(address);
  const { call, status } = rpc.stream("HitStream");
  call.write({ requests: [{ key: "k", count: 7 }] });
  await once(call, "data");
  expect(weir.isServing).toBe(true);
  await weir.close();
  expect(await status).toMatchObject({ code: 14, reason: "NOT_SERVING", replies: 1 });
  await expect(rpc.call("Hit", { key: "k" })).rejects.toMatchObject({ reason: "NOT_SERVING" });
  expect(weir.isServing).toBe(false);
  const again = connectForTest((await mounted(options)).address);
  expect(await again.call("GetHits", { key: "k" })).toMatchObject({ hits: 7 });
});

it("leaves the process's signals alone", async () => {
  const listeners = process.listenerCount("SIGHUP");
  await mounted({ ephemeral: true, tokenFile: tempFile("tokens", "caller") });
  expect(process.listenerCount("SIGHUP")).toBe(listeners);
});

it.each([
  [{ ephemeral: true }, /Give tokenFile or namespaces, or set allowUnauthenticated/],
  [{ ...OPEN, datadir: "x" }, /datadir/],
  [{ ...OPEN, maxMemory: "64MiB" }, /maxMemory/],
  [{ ...OPEN, counterRetentionMs: 600 }, /counterRetentionMs/],
  [{ ...OPEN, metricsListen: "9464" }, /HOST:PORT/],
  [{ ...OPEN, dataDir: "x" }, /ephemeral.*data-dir/],
])("refuses the options %j", async (options, message) => {
  await expect(openWeir(options as never)).rejects.toThrow(message);
});
