import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { constants } from "node:http2";
import { setTimeout as sleep } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { describe, expect, it, onTestFinished } from "vitest";
import { MAX_BATCH_ITEMS, MAX_CALLS_PER_CONNECTION } from "../../src/core/bounds.js";
import { frame, framed, rawConnection } from "../support/raw-grpc.js";
import { connectForTest, METHODS } from "../support/rpc.js";
import { tempFile } from "../support/temp.js";
import { weirForTest } from "../support/weir-process.js";

const GZIP = { "grpc-encoding": "gzip" };
/** What docs/settings.md allows a process beside its keys. */
const MOST_RESIDENT_BYTES = 700e6;

const times = <Item>(length: number, make: (index: number) => Item) =>
  Array.from({ length }, (_, index) => make(index));

async function start(...args: string[]) {
  const weir = await weirForTest(["--ephemeral", "--metrics-listen", "127.0.0.1:0", ...args]);
  const rpc = connectForTest(weir.address);
  await rpc.call("GetStatus");
  return {
    ...weir,
    rpc,
    hitsOf: async (key: string) => (await rpc.call("GetHits", { key })).hits,
    async metric(name: string) {
      const page = await (await fetch(`http://${weir.metricsAddress}/metrics`)).text();
      return Number(new RegExp(`^${name} (.*)$`, "m").exec(page)![1]);
    },
    /** Runs `meanwhile` with the server's own process stopped. */
    async pause(meanwhile: () => Promise<unknown>) {
      weir.child.kill("SIGSTOP");
      await meanwhile().finally(() => weir.child.kill("SIGCONT"));
    },
    peakBytes: () =>
      Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${weir.pid}/status`, "utf8"))![1]) * 1024,
  };
}

/** Sends all but the end of each message, from a process of its own, which can be killed in mid-write. */
async function leaveHalfSent(address: string, calls: number) {
  const script = `
    const session = require("node:http2").connect("http://${address}", { maxSessionMemory: 4000 });
    const body = Buffer.alloc(4 * 2 ** 20).fill(Buffer.from([0, 0, 0x40, 0, 0]), 0, 5);
    const headers = { ":method": "POST", ":path": "${METHODS.HitBatch!.path}", "content-type": "application/grpc" };
    for (let call = 0; call < ${calls}; call++) session.request(headers).write(body, () => console.log("sent"));`;
  const child = spawn(process.execPath, ["-e", script]);
  const kill = () => void child.kill("SIGKILL");
  onTestFinished(kill);
  await once(child.stdout, "data");
  return kill;
}

describe("a server that is paused", () => {
  it.each(["1", "2"])("charges none of the calls that time out, with --workers %s", async (workers) => {
    const weir = await start("--workers", workers);
    await weir.pause(async () => {
      const calls = times(100, () => weir.rpc.call("Hit", { key: "late" }, { deadline: Date.now() + 250 }));
      await Promise.all(calls.map((call) => expect(call).rejects.toMatchObject({ code: 4 })));
      await sleep(750);
    });
    expect(await weir.hitsOf("late")).toBe(0);
    if (workers === "1") expect(await weir.metric("weir_abandoned_calls_total")).toBe(100);
  });

  it("charges none of the calls whose connection has closed", async () => {
    const weir = await start();
    const { session, send } = await rawConnection(weir.address);
    await weir.pause(async () => {
      times(100, () => send("Hit", framed("Hit", { key: "gone" })));
      await sleep(100);
      session.destroy();
      await sleep(400);
    });
    expect(await weir.hitsOf("gone")).toBe(0);
  });
});

describe.runIf(process.platform === "linux")("memory", () => {
  const fullest = METHODS.HitBatch!.requestSerialize({
    requests: Array(MAX_BATCH_ITEMS).fill({ key: "k".repeat(410) }),
  });

  it("stays bounded through 500 gzipped batches of 4 MiB, and small calls are served meanwhile", async () => {
    const weir = await start();
    const { send } = await rawConnection(weir.address);
    const body = frame(gzipSync(fullest), true);
    let answered = 0;
    const codes = times(500, () => send("HitBatch", body, GZIP).finally(() => answered++));
    await Promise.race(codes);
    expect([await send("Hit", framed("Hit", { key: "small" })), answered < 100]).toEqual([0, true]);
    expect(new Set(await Promise.all(codes))).toEqual(new Set([0]));
    expect(weir.peakBytes()).toBeLessThan(MOST_RESIDENT_BYTES);
  }, 120_000);

  it("stays bounded while 250 are left half sent, and other callers' calls are served, large ones too", async () => {
    const weir = await start();
    const kill = await leaveHalfSent(weir.address, 250);
    await sleep(1000);
    const { send } = await rawConnection(weir.address);
    expect([
      await send("Hit", framed("Hit", { key: "small" })),
      await send("HitBatch", frame(fullest)),
    ]).toEqual([0, 0]);
    expect(weir.peakBytes()).toBeLessThan(MOST_RESIDENT_BYTES);

    // Callers that go give their room back, or the later ones would wait for ever.
    kill();
    for (let round = 0; round < 6; round++) (await leaveHalfSent(weir.address, 8))();
    expect(await send("HitBatch", frame(fullest))).toBe(0);
  });

  it("takes the room back from calls that stall, when another waits for it", async () => {
    const weir = await start();
    const stalled = [];
    for (let count = 0; count < 6; count++) {
      const { open, send } = await rawConnection(weir.address);
      for (const { stream, code } of times(6 - count, () => open("HitBatch"))) {
        stream.write(Buffer.from([0, 0, 0x40, 0, 0]));
        stalled.push(code);
      }
      await send("Check", framed("Check", {}));
    }
    expect(await (await rawConnection(weir.address)).send("HitBatch", frame(fullest))).toBe(0);
    expect(await Promise.race(stalled)).toBe(8);
  });

  it("gives no room to a caller with no token", async () => {
    const { address } = await weirForTest(["--ephemeral", "--token-file", tempFile("tokens", "secret")]);
    const { stream, code } = (await rawConnection(address)).open("Check");
    stream.write(Buffer.from([0, 0, 0x40, 0, 0]));
    expect(await code).toBe(16);
  });

  it("serves a connection's batches beside ten streams on it that never read", async () => {
    const weir = await start();
    const { open, send } = await rawConnection(weir.address);
    const body = framed("HitBatch", { requests: Array(MAX_BATCH_ITEMS).fill({ key: "deaf" }) });
    times(10, () => open("HitStream").stream.write(Buffer.concat([body, body])));
    await expect
      .poll(() => weir.hitsOf("deaf"), { timeout: 20_000 })
      .toBeGreaterThanOrEqual(10 * MAX_BATCH_ITEMS);
    expect(await send("HitBatch", body)).toBe(0);
  });

  it("refuses a large message at once when too many wait to be read", async () => {
    const weir = await start();
    const connections = await Promise.all(times(2, () => rawConnection(weir.address)));
    const calls = connections.flatMap(({ open }) => times(300, () => open("HitBatch")));
    for (const { stream } of calls) stream.write(Buffer.from([0, 0, 0x40, 0, 0]));
    expect(await Promise.race(calls.map(({ trailers }) => trailers))).toMatchObject({
      "grpc-status": "8",
      "grpc-message": expect.stringContaining("waiting"),
    });
  });

  it("runs no more of a connection's batches while it leaves their replies unread", async () => {
    const weir = await start();
    const { open } = await rawConnection(weir.address);
    const body = framed("HitBatch", { requests: [{ key: "deaf" }, ...Array(MAX_BATCH_ITEMS - 1).fill({})] });
    const calls = times(60, () => open("HitBatch"));
    for (const { stream } of calls) stream.end(body);
    let hits = 0;
    for (let last = -1; hits === 0 || hits !== last; await sleep(500)) {
      [last, hits] = [hits, await weir.hitsOf("deaf")];
    }
    expect(hits).toBeLessThan(40);
    const waiting = open("HitBatch", { "grpc-timeout": "200m" });
    waiting.stream.end(framed("HitBatch", { requests: Array(200).fill({ key: "deaf" }) }));
    expect(await waiting.code).toBe(4);
    await Promise.all(calls.map(({ stream, code }) => (stream.resume(), code)));
    expect(await weir.hitsOf("deaf")).toBe(60);
  });
});

it.each([1, 50])("runs another call ahead of 200 full batches that came on %i connections", async (count) => {
  const weir = await start();
  const connections = await Promise.all(times(count, () => rawConnection(weir.address)));
  const other = await rawConnection(weir.address);
  const body = framed("HitBatch", { requests: Array(MAX_BATCH_ITEMS).fill({ key: "bulk" }) });
  const batches = times(200, (index) => connections[index % count]!.send("HitBatch", body));
  await Promise.race(batches);

  // With the server stopped, the two calls are there when it next reads. The second is not small.
  const countIn = async (items: number) => {
    const { stream } = other.open("HitBatch");
    stream.end(framed("HitBatch", { requests: Array(items).fill({ key: "bulk", count: 0 }) }));
    const [reply] = await once(stream, "data");
    return METHODS.HitBatch!.responseDeserialize(reply.subarray(5)).responses[0].hits / MAX_BATCH_ITEMS;
  };
  let counts!: Promise<number[]>;
  await weir.pause(() => ((counts = Promise.all([countIn(1), countIn(300)])), sleep(50)));
  const [small, middling] = await counts;
  expect(small).toBeLessThan(150);
  expect(middling! - small!).toBeLessThanOrEqual(2);
  expect(new Set(await Promise.all(batches))).toEqual(new Set([0]));
  expect(await weir.hitsOf("bulk")).toBe(200 * MAX_BATCH_ITEMS);
});

it("keeps a healthy stream through 1,050 cancellations on its connection", async () => {
  const weir = await start();
  const { call } = weir.rpc.stream("HitStream");
  const hit = async () => (
    call.write({ requests: [{ key: "healthy" }] }),
    (await once(call, "data"))[0].responses[0].hits
  );
  expect(await hit()).toBe(1);
  for (let round = 0; round < 21; round++) {
    const doomed = times(50, () => weir.rpc.stream("HitStream").call);
    await Promise.all(doomed.map((each) => (each.write({}), once(each, "data"))));
    for (const each of doomed) each.cancel();
  }
  expect(await weir.hitsOf("healthy")).toBe(1);
  expect(await hit()).toBe(2);
});

describe("with thousands of calls waiting", () => {
  async function flood(headers: object) {
    const weir = await start();
    const connections = await Promise.all(times(8, () => rawConnection(weir.address)));
    const allowances = connections.map(({ session }) => {
      const seen: number[] = [];
      session.on("remoteSettings", ({ maxConcurrentStreams }) => seen.push(maxConcurrentStreams!));
      return seen;
    });
    const body = framed("Hit", { key: "flood" });
    let closed!: Promise<number>[];
    await weir.pause(() => {
      closed = connections.flatMap(({ open }) =>
        times(500, () => {
          const stream = open("Hit", { ...headers })
            .stream.end(body)
            .resume();
          return new Promise<number>((resolve) => stream.on("close", () => resolve(stream.rstCode)));
        }),
      );
      return sleep(500);
    });
    const refused = (await Promise.all(closed)).filter(
      (code) => code === constants.NGHTTP2_REFUSED_STREAM,
    ).length;
    return { weir, allowances, refused };
  }

  it("holds back connections whose callers cannot wait, says so, and lets them all go on", async () => {
    const { weir, allowances, refused } = await flood({ "grpc-timeout": "5m" });
    expect(refused).toBeGreaterThan(0);
    expect(await weir.hitsOf("flood")).toBeLessThanOrEqual(4000 - refused);
    await expect
      .poll(() => allowances.map((seen) => seen.at(-1) ?? MAX_CALLS_PER_CONNECTION))
      .toEqual(times(8, () => MAX_CALLS_PER_CONNECTION));
    expect(allowances.flat()).toContain(0);
    expect(await weir.metric("weir_overload_seconds_total")).toBeGreaterThan(0);
    await weir.waitForLog(/^overloaded/);
  });

  it("answers them all if their callers can wait", async () => {
    const { weir, allowances, refused } = await flood({ "grpc-timeout": "1H" });
    expect([refused, allowances.flat(), await weir.hitsOf("flood")]).toEqual([0, [], 4000]);
  });
});

it("warms up on a store of its own before it says that it serves", async () => {
  const weir = await weirForTest(["--ephemeral", "--envoy-config", "examples/envoy/limits"], {
    env: { WEIR_SKIP_WARM_UP: "false" },
  });
  const rpc = connectForTest(weir.address);
  expect(await rpc.call("Check")).toEqual({ status: "SERVING" });
  expect(await rpc.call("GetStatus")).toMatchObject({ keys: 0, allowed: 0, refused: 0 });
  expect(weir.logs.map(({ msg }) => msg)).toEqual(["listening", "serving"]);
});
