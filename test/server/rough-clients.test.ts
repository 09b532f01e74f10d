import { once } from "node:events";
import type { ClientHttp2Stream } from "node:http2";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { afterAll, afterEach, beforeAll, expect, it } from "vitest";
import { MAX_CALLS_PER_CONNECTION } from "../../src/core/bounds.js";
import { seeded } from "../support/random.js";
import { frame, framed, rawConnection } from "../support/raw-grpc.js";
import { connectForTest, METHODS } from "../support/rpc.js";
import { startWeir } from "../support/weir-process.js";

let weir: Awaited<ReturnType<typeof startWeir>>;
const hitsOf = async (key: string) => (await connectForTest(weir.address).call("GetHits", { key })).hits;

beforeAll(async () => void (weir = await startWeir(["--ephemeral"])));
afterAll(() => weir.stop());
afterEach(() => {
  expect(weir.child.exitCode).toBeNull();
  expect(weir.logs.filter(({ level }) => level !== "info")).toEqual([]);
});

/** Writes until the server stops taking bytes, or `most` chunks have gone. Returns how many went. */
async function writeUntilBlocked(stream: ClientHttp2Stream, chunk: Buffer, most: number) {
  for (let sent = 1; sent <= most; sent++) {
    const written = new Promise((resolve) => stream.write(chunk, () => resolve(true)));
    if (!(await Promise.race([written, sleep(1500, false)]))) return sent;
  }
  return most;
}

it("stops reading from a stream that never reads, and answers it all when it does", async () => {
  const { stream, code } = (await rawConnection(weir.address)).open("HitStream");
  const sent = await writeUntilBlocked(
    stream,
    framed("HitStream", { requests: Array(1000).fill({ key: "deaf" }) }),
    1000,
  );
  expect(await hitsOf("deaf")).toBeLessThan(50_000);
  stream.end().resume();
  expect([await code, await hitsOf("deaf")]).toEqual([0, sent * 1000]);
});

it.each([
  ["empty messages", "HitStream", frame(Buffer.alloc(0))],
  [
    "reflection",
    "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
    frame(Buffer.from([0x3a, 0x00])),
  ],
])("stops reading %s from a caller that never reads", async (_, name, message) => {
  const { stream } = (await rawConnection(weir.address)).open(name);
  expect(await writeUntilBlocked(stream, Buffer.concat(Array(2000).fill(message)), 100)).toBeLessThan(50);
});

it("lets another call in among the messages of a stream that floods it", async () => {
  const { stream } = (await rawConnection(weir.address)).open("HitStream");
  const rpc = connectForTest(weir.address);
  await rpc.call("Check");
  const message = framed("HitStream", { requests: Array(100).fill({ key: "flood" }) });
  stream.end(Buffer.concat(Array(20_000).fill(message)));
  await once(stream.resume(), "data");
  expect((await rpc.call("GetHits", { key: "flood" })).hits).toBeLessThan(2_000_000);
});

it("refuses 4 MiB of empty items, gzipped, eight times at once", async () => {
  const { send } = await rawConnection(weir.address);
  const bomb = frame(gzipSync(Buffer.alloc(4 * 2 ** 20, Buffer.from([0x0a, 0x00]))), true);
  const codes = await Promise.all(
    Array.from({ length: 8 }, () => send("AllowBatch", bomb, { "grpc-encoding": "gzip" })),
  );
  expect(codes).toEqual(Array(8).fill(3));
  expect(
    await send("AllowBatch", frame(gzipSync(Buffer.alloc(5 * 2 ** 20)), true), { "grpc-encoding": "gzip" }),
  ).toBe(8);
});

it.each([
  ["unknown", "AllowBatch", [0x78, 0x00]],
  ["repeated", "Allow", [0x18, 0x01]],
])("refuses a message of millions of %s fields", async (_, name, field) => {
  await expect(
    connectForTest(weir.address).call(name, Buffer.alloc(4 * 2 ** 20, Buffer.from(field))),
  ).rejects.toMatchObject({
    reason: "MALFORMED_MESSAGE",
    details: expect.stringContaining("more fields than"),
  });
});

it("bounds the calls on one connection, and serves a flood of them", async () => {
  const { settings, send } = await rawConnection(weir.address);
  expect(settings.maxConcurrentStreams).toBe(MAX_CALLS_PER_CONNECTION);
  const codes = await Promise.all(
    Array.from({ length: 3000 }, () => send("Hit", framed("Hit", { key: "unary flood" }))),
  );
  expect([new Set(codes), await hitsOf("unary flood")]).toEqual([new Set([0]), 3000]);
});

it("charges nothing for a unary call with no message, two messages or half of one", async () => {
  const { send } = await rawConnection(weir.address);
  const message = framed("Hit", { key: "odd" });
  const bodies = [Buffer.alloc(0), Buffer.concat([message, message]), message.subarray(0, -1)];
  expect(await Promise.all(bodies.map((body) => send("Hit", body)))).toEqual([3, 3, 3]);
  expect(await send("Hit", message, { "grpc-timeout": "soon" })).toBe(13);
  expect(await hitsOf("odd")).toBe(0);
});

it("drops a call that is past its deadline, uncharged", async () => {
  const { open, send } = await rawConnection(weir.address);
  expect(await send("Hit", framed("Hit", { key: "expired" }), { "grpc-timeout": "1n" })).toBe(4);
  const { stream, code } = open("HitStream", { "grpc-timeout": "20m" });
  expect(await code).toBe(4);
  stream.end(framed("HitStream", { requests: [{ key: "expired" }] }));
  expect(await hitsOf("expired")).toBe(0);
});

it("keeps a stream whose deadline is 30 days off", async () => {
  const { stream, code } = (await rawConnection(weir.address)).open("HitStream", { "grpc-timeout": "720H" });
  await sleep(100);
  stream.end(framed("HitStream", { requests: [{ key: "patient" }] })).resume();
  expect([await code, await hitsOf("patient")]).toEqual([0, 1]);
});

it("gives every RPC a status, whatever bytes it gets", async () => {
  const random = seeded(1);
  const { send } = await rawConnection(weir.address);
  const good = METHODS.AllowBatch!.requestSerialize({
    requests: [{ key: "k", limit: 5, window_ms: 9, timestamp_ms: 1e15 }],
  });
  const names = Object.keys(METHODS).filter((name) => METHODS[name]!.path.startsWith("/weir."));
  const codes = new Set<number>();
  for (let run = 0; run < 1500; run++) {
    const bytes = Buffer.from(good.subarray(random.pick([0, 2]), 2 + random.below(good.length + 9)));
    bytes[random.below(bytes.length)] = random.below(256);
    codes.add(await send(random.pick(names), frame(bytes)));
  }
  expect([...codes].filter((code) => ![0, 3, 5, 11].includes(code))).toEqual([]);
});

it("shrugs off callers that vanish, and bytes that are not HTTP/2", async () => {
  const { session, open } = await rawConnection(weir.address);
  const message = framed("HitStream", { requests: [{ key: "gone" }] });
  const streams = Array.from({ length: 50 }, () => open("HitStream").stream);
  for (const stream of streams) stream.write(message);
  await Promise.all(streams.map((stream) => once(stream, "data")));
  // Each has had one hit counted, and goes in the middle of its second.
  streams.forEach((stream, index) =>
    stream.write(message.subarray(0, -1), () => index < 40 && stream.close(index % 2 ? 8 : 2)),
  );
  await sleep(50);
  session.destroy();
  const [host, port] = weir.address.split(":");
  await once(
    connect(Number(port), host)
      .end("GET / HTTP/1.1\r\n\r\n")
      .on("error", () => undefined)
      .resume(),
    "close",
  ).catch(() => undefined);
  expect(await hitsOf("gone")).toBe(50);
});
