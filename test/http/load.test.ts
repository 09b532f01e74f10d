import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, it, vi } from "vitest";
import { MAX_MESSAGE_BYTES } from "../../src/core/bounds.js";
import { weirForTest } from "../support/weir-process.js";
import {
  ALLOW,
  ANY_PORT,
  BATCH,
  CHECK,
  headOf,
  httpClient,
  httpNode,
  rawConnection,
  rawPost,
} from "./support.js";

const WAIT = { timeout: 30_000, interval: 10 };
const times = <Item>(count: number, make: () => Item) => Array.from({ length: count }, make);
const scrape = async (address: string) => (await httpClient(address).get("/metrics")).text;

it("refuses a body past the bound, before it is sent if its length is declared", async () => {
  const { httpAddress, post } = await httpNode();
  const { socket, received } = await rawConnection(httpAddress);
  socket.write(headOf(ALLOW, MAX_MESSAGE_BYTES + 1));
  await vi.waitFor(() => expect(received()).toMatch(/^HTTP\/1.1 413.*this one has 4194305/s), WAIT);

  const padded = (bytes: number) => JSON.stringify(CHECK).padEnd(bytes);
  const chunked = { "transfer-encoding": "chunked" };
  expect((await post(ALLOW, padded(MAX_MESSAGE_BYTES + 1), chunked)).reason).toBe("MESSAGE_TOO_LARGE");
  expect((await post(ALLOW, padded(MAX_MESSAGE_BYTES), chunked)).json.remaining).toBe("1");
  expect((await post(ALLOW, padded(MAX_MESSAGE_BYTES))).json.remaining).toBe("0");
});

it("serves small calls while half-sent bodies fill the budget, and large ones once those have gone", async () => {
  const { httpAddress, post, rpc } = await httpNode();
  const stalled = await Promise.all(times(14, () => rawConnection(httpAddress)));
  for (const { socket } of stalled) socket.write(`${headOf(BATCH, MAX_MESSAGE_BYTES)}{`);
  expect((await post(ALLOW, CHECK)).status).toBe(200);

  const large = [
    post(ALLOW, JSON.stringify(CHECK).padEnd(MAX_MESSAGE_BYTES)),
    rpc.call("AllowBatch", { requests: times(3000, () => ({ key: "k".repeat(1000), policy: "api" })) }),
  ];
  expect(await Promise.race([...large, sleep(300, "waiting")])).toBe("waiting");
  for (const { socket } of stalled) socket.destroy();
  expect(await Promise.all(large)).toMatchObject([{ status: 200 }, { allowed: false }]);
});

it("waits for a body that comes in pieces, but not past its deadline", async () => {
  const { httpAddress } = await httpNode();
  const { socket, received } = await rawConnection(httpAddress);
  for (const piece of rawPost(ALLOW, CHECK).match(/[^]{1,20}/g)!) {
    socket.setNoDelay().write(piece);
    await sleep(2);
  }
  await vi.waitFor(() => expect(received()).toContain('"allowed":true'), WAIT);
  socket.write(`${headOf(ALLOW, 100, "Connect-Timeout-Ms: 20")}{`);
  await vi.waitFor(() => expect(received()).toContain("DEADLINE_PASSED"), WAIT);
});

it("answers pipelined requests in order, and charges none that it refuses", async () => {
  const { httpAddress, post } = await httpNode();
  const { socket, received } = await rawConnection(httpAddress);
  const check = { ...CHECK, limit: 5000 };
  socket.write(rawPost(ALLOW, check).repeat(2000));
  await vi.waitFor(() => expect(received().match(/"remaining"|MEMORY_FULL/g)).toHaveLength(2000), WAIT);
  const remaining = [...received().matchAll(/"remaining":"(\d+)"/g)].map(([, count]) => Number(count));
  expect(remaining.length).toBeGreaterThanOrEqual(512);
  expect(remaining).toEqual(remaining.map((_, index) => 4999 - index));
  expect((await post(ALLOW, check)).json.remaining).toBe(String(4999 - remaining.length));
});

it("counts its calls, and charges no caller who hung up before its turn", async () => {
  const { httpAddress, metricsAddress, post } = await httpNode({ metricsListen: ANY_PORT });
  for (const { socket } of await Promise.all(times(20, () => rawConnection(httpAddress)))) {
    socket.write(rawPost(ALLOW, CHECK));
    socket.destroy();
  }
  await vi.waitFor(
    async () => expect(await scrape(metricsAddress!)).toContain("abandoned_calls_total 20"),
    WAIT,
  );
  expect((await post(ALLOW, CHECK)).json.remaining).toBe("1");
  await post(ALLOW, "{");
  const metrics = await scrape(metricsAddress!);
  expect(metrics).toContain('weir_call_seconds_count{method="Allow"} 1');
  expect(metrics).toContain('weir_errors_total{reason="MALFORMED_MESSAGE"} 1');
});

it("at shutdown, answers the call that it has taken and closes idle connections", async () => {
  const node = await httpNode();
  const [idle, busy] = [await rawConnection(node.httpAddress), await rawConnection(node.httpAddress)];
  const request = rawPost(ALLOW, CHECK);
  busy.socket.write(request.slice(0, -1));
  idle.socket.write(request);
  await vi.waitUntil(idle.received, WAIT);
  const closed = node.close();
  await once(idle.socket, "close");
  busy.socket.write(request.slice(-1));
  await Promise.all([closed, once(busy.socket, "close")]);
  expect(busy.received()).toMatch(/^HTTP\/1.1 200.*connection: close.*"remaining":"0"/s);
});

it("is exact across workers, which share the port", async () => {
  const weir = await weirForTest(["--ephemeral", "--workers", "2", "--http-listen", "127.0.0.1:0"]);
  const { get, post } = httpClient(weir.httpAddress);
  const replies = await Promise.all(times(100, () => post(ALLOW, { ...CHECK, limit: 30 })));
  expect(replies.filter(({ json }) => json.allowed)).toHaveLength(30);
  expect((await get("/healthcheck")).text).toBe("OK");
  expect(await weir.stop()).toMatchObject({ code: 0, stderr: "" });
});

it("is not loaded by a node without --http-listen", async () => {
  const weir = await weirForTest(["--ephemeral"], { env: { NODE_DEBUG: "esm" } });
  const { stderr } = await weir.stop();
  expect(stderr).toContain("transport/grpc-server.js");
  expect(stderr.match(/transport\/(http-\w+|json)\.js|esm\/from-json\.js/)).toBeNull();
});
