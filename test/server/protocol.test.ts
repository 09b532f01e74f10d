import { compressionAlgorithms } from "@grpc/grpc-js";
import { once } from "node:events";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, it } from "vitest";
import { HealthListResponse } from "../../generated/grpc/health/v1/health.js";
import {
  ServerReflectionResponse,
  ServerReflectionService,
} from "../../generated/grpc/reflection/v1/reflection.js";
import { seeded } from "../support/random.js";
import { frame, framed, rawConnection } from "../support/raw-grpc.js";
import { connectForTest, METHODS } from "../support/rpc.js";
import { startWeir } from "../support/weir-process.js";

let weir: Awaited<ReturnType<typeof startWeir>>;
const hitsOf = async (key: string) => (await connectForTest(weir.address).call("GetHits", { key })).hits;

beforeAll(async () => void (weir = await startWeir(["--ephemeral"])));
afterAll(async () => expect(await weir.stop()).toMatchObject({ code: 0, stderr: "" }));

function messagesIn(bytes: Buffer): Buffer[] {
  if (bytes.length === 0) return [];
  const end = 5 + bytes.readUInt32BE(1);
  return [bytes.subarray(5, end), ...messagesIn(bytes.subarray(end))];
}

it.each(["gzip", "deflate"] as const)("takes %s, unary and streamed", async (key) => {
  const channel = { "grpc.default_compression_algorithm": compressionAlgorithms[key] };
  const rpc = connectForTest(weir.address, { channel });
  expect(await rpc.call("Hit", { key })).toMatchObject({ hits: 1 });
  const replies = await rpc
    .stream("HitStream")
    .exchange([1, 10_000].map((length) => ({ requests: Array(length).fill({ key }) })));
  expect(replies.map(({ responses }) => responses.at(-1).hits)).toEqual([2, 10_002]);
});

it("names what it does not support", async () => {
  const { open, send } = await rawConnection(weir.address);
  expect(await open("/weir.v1.HitCounterService/Nothing").trailers).toMatchObject({
    "grpc-status": "12",
    "grpc-message": expect.stringContaining("Nothing"),
  });
  expect(await open("Hit", { "grpc-encoding": "snappy" }).trailers).toMatchObject({
    "grpc-status": "12",
    "grpc-accept-encoding": "identity,gzip,deflate",
  });
  expect(await send("Hit", frame(Buffer.alloc(1), true))).toBe(13);
  const statusOf = async (headers: object) =>
    (await once(open("Hit", { ...headers }).stream, "response"))[0][":status"];
  expect(await statusOf({ "content-type": "application/json" })).toBe(415);
  expect(await statusOf({ "content-type": "application/grpc-web" })).toBe(415);
  expect(await statusOf({ ":method": "GET" })).toBe(405);
  expect(await send("Hit", framed("Hit", { key: "k" }), { "content-type": "application/grpc+proto" })).toBe(
    0,
  );
});

it("refuses a message above 4 MiB at its prefix", async () => {
  const { stream, code } = (await rawConnection(weir.address)).open("HitBatch");
  stream.write(Buffer.from([0, 0, 0x40, 0, 1]));
  expect(await code).toBe(8);
});

it.each([1, 2, 3])("finds a stream's messages wherever they are cut (seed %i)", async (seed) => {
  const random = seeded(seed);
  const key = `cut ${seed}`;
  const sizes = Array.from({ length: 40 }, () => random.pick([1, 1, 1, 3, 200, 9000]));
  const bytes = Buffer.concat(
    sizes.map((size) => framed("HitStream", { requests: Array(size).fill({ key }) })),
  );
  const { stream, code } = (await rawConnection(weir.address)).open("HitStream");
  const replies = buffer(stream);
  for (let at = 0; at < bytes.length;) {
    const piece = bytes.subarray(at, (at += 1 + random.below(random.pick([4, 40, 40_000]))));
    await new Promise((resolve) => stream.write(piece, resolve));
  }
  stream.end();
  let total = 0;
  expect(
    messagesIn(await replies).map(
      (reply) => METHODS.HitStream!.responseDeserialize(reply).responses.at(-1).hits,
    ),
  ).toEqual(sizes.map((size) => (total += size)));
  expect(await code).toBe(0);
});

it("answers a unary call that comes in two pieces, and gives one that is cut off a status", async () => {
  const { open, send } = await rawConnection(weir.address);
  const message = framed("Hit", { key: "pieces" });
  for (let cut = 0; cut <= message.length; cut++) {
    const { stream, code } = open("Hit");
    stream.resume().write(message.subarray(0, cut));
    await sleep(2);
    stream.end(message.subarray(cut));
    expect(await code).toBe(0);
    if (cut < message.length) expect(await send("Hit", message.subarray(0, cut))).toBe(3);
  }
  expect(await hitsOf("pieces")).toBe(message.length + 1);
});

it("answers the whole messages of a stream that is cut off", async () => {
  const { stream, trailers } = (await rawConnection(weir.address)).open("HitStream");
  const message = framed("HitStream", { requests: [{ key: "cut off" }] });
  stream.end(Buffer.concat([message, message, message.subarray(0, 3)])).resume();
  expect(await trailers).toMatchObject({ "grpc-status": "3", "weir-replies": "2" });
  expect(await hitsOf("cut off")).toBe(2);
});

it.each(["720H", "99999999H"])("keeps a health watch whose timeout is %s", async (timeout) => {
  const { stream, code } = (await rawConnection(weir.address)).open("Watch", { "grpc-timeout": timeout });
  stream.end(framed("Watch", {}));
  const [reply] = await once(stream, "data");
  expect(METHODS.Watch!.responseDeserialize(reply.subarray(5))).toEqual({ status: "SERVING" });
  expect(await Promise.race([code, sleep(300, "open")])).toBe("open");
});

it("lists its health checks, and watches a name that it lacks", async () => {
  const { open } = await rawConnection(weir.address);
  const [list] = messagesIn(await buffer(open("List").stream.end(framed("List", {}))));
  expect(HealthListResponse.decode(list!).statuses).toMatchObject({
    "": { status: 1 },
    "weir.v1.AdminService": { status: 1 },
  });
  const [reply] = await once(open("Watch").stream.end(framed("Watch", { service: "other" })), "data");
  expect(METHODS.Watch!.responseDeserialize(reply.subarray(5))).toEqual({ status: "SERVICE_UNKNOWN" });
});

it("finds a file by its name or by a symbol, with its imports, and says what it lacks", async () => {
  const { path, requestSerialize } = ServerReflectionService.serverReflectionInfo;
  const asks = [
    { fileByFilename: "weir/v1/item_error.proto" },
    { fileContainingSymbol: "weir.v1.RateLimiterService.Allow" },
    { fileContainingSymbol: "weir.v1.Allow" },
    { fileByFilename: "other.proto" },
    { allExtensionNumbersOfType: "weir.v1.AllowRequest" },
  ];
  const { stream } = (await rawConnection(weir.address)).open(path);
  stream.end(Buffer.concat(asks.map((ask) => frame(requestSerialize({ host: "", ...ask })))));
  expect(
    messagesIn(await buffer(stream)).map((reply) => ServerReflectionResponse.decode(reply)),
  ).toMatchObject([
    { fileDescriptorResponse: { fileDescriptorProto: { length: 1 } } },
    { fileDescriptorResponse: { fileDescriptorProto: { length: 2 } } },
    { errorResponse: { errorCode: 5 } },
    { errorResponse: { errorCode: 5 } },
    { allExtensionNumbersResponse: { extensionNumber: [] } },
  ]);
});
