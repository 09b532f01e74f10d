import { once } from "node:events";
import { connect } from "node:net";
import { describe, expect, it, onTestFinished } from "vitest";
import { connectForTest } from "../support/rpc.js";
import { tempDir } from "../support/temp.js";
import { runWeir, spawnForTest, weirForTest } from "../support/weir-process.js";

describe.each(["1", "2"])("with --workers %s", (workers) => {
  it("answers all that it applied at SIGTERM, ends open streams with UNAVAILABLE, and exits", async () => {
    const args = ["--data-dir", tempDir(), "--workers", workers];
    const weir = await weirForTest(args);
    const rpc = connectForTest(weir.address);
    const idle = rpc.stream("AllowStream");
    idle.call.resume();
    const [host, port] = weir.address.split(":");
    const silent = connect(Number(port), host).on("error", () => undefined);
    onTestFinished(() => void silent.destroy());

    const { call, status } = rpc.stream("HitStream");
    const send = () => call.write({ requests: [{ key: "k" }] });
    let answered = 0;
    call.on("data", () => {
      if (++answered === 500) weir.child.kill("SIGTERM");
      if (call.writable) send();
    });
    for (let ahead = 0; ahead < 50; ahead++) send();

    expect(await status).toMatchObject({ code: 14, reason: "NOT_SERVING", replies: answered });
    expect(await idle.status).toMatchObject({ code: 14, reason: "NOT_SERVING" });
    expect(await weir.exited).toMatchObject({ code: 0, stderr: "" });
    expect(
      await connectForTest((await weirForTest(args)).address).call("GetHits", { key: "k" }),
    ).toMatchObject({ hits: answered });
  });

  it("says plainly that its port is taken", async () => {
    const { address } = await weirForTest(["--ephemeral"]);
    expect(await runWeir(["serve", "--ephemeral", "--workers", workers, "--listen", address])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(`cannot listen on ${address}: the port is already in use`),
    });
  });
});

it("answers calls while it warms up, and stops as cleanly then as later", async () => {
  const weir = spawnForTest(["--ephemeral"], { env: { WEIR_SKIP_WARM_UP: "false" } });
  const { address } = await weir.waitForLog(/^listening$/);
  const { call, status } = connectForTest(address as string).stream("HitStream");
  call.write({ requests: [{ key: "k" }] });
  await once(call, "data");
  expect(await weir.stop()).toMatchObject({ code: 0, stderr: "" });
  expect(await status).toMatchObject({ code: 14, reason: "NOT_SERVING", replies: 1 });
});

it("logs JSON lines, with no key in them, and outlives SIGHUP", async () => {
  const weir = await weirForTest(["--ephemeral"]);
  const rpc = connectForTest(weir.address);
  weir.child.kill("SIGHUP");
  await rpc.call("HitBatch", { requests: [{ key: "a-customer" }, { key: "a-customer", count: -1 }] });
  const { stdout, code } = await weir.stop();
  expect(
    stdout
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line).msg),
  ).toEqual(["listening", "serving", "stopping", "stopped"]);
  expect([code, stdout.includes("a-customer")]).toEqual([0, false]);
});

it("tells health watchers that it serves, and that it stops", async () => {
  const weir = await weirForTest(["--ephemeral"]);
  const rpc = connectForTest(weir.address);
  expect(await rpc.call("Check", { service: "weir.v1.RateLimiterService" })).toEqual({ status: "SERVING" });
  await expect(rpc.call("Check", { service: "other" })).rejects.toMatchObject({ code: 5 });
  const { call } = rpc.stream("Watch");
  const seen: string[] = [];
  call.on("data", ({ status }) => seen.push(status)).end({});
  await once(call, "data");
  await weir.stop();
  await expect.poll(() => seen).toEqual(["SERVING", "NOT_SERVING"]);
});

it("takes every flag from the environment too, and reads a switch's value", async () => {
  const env = { WEIR_EPHEMERAL: "TRUE", WEIR_MAX_MEMORY: "64 MiB", WEIR_COUNTER_RETENTION: "1h" };
  const rpc = connectForTest((await weirForTest([], { env })).address);
  expect(await rpc.call("GetStatus")).toMatchObject({
    max_memory_bytes: 64 * 2 ** 20,
    shards: { length: 16 },
  });
  expect(await rpc.call("GetHits", { key: "k", window_seconds: 3600 })).toMatchObject({ hits: 0 });
  expect(
    await runWeir(["serve", "--ephemeral"], {
      WEIR_LISTEN: "0.0.0.0:0",
      WEIR_ALLOW_UNAUTHENTICATED: "false",
    }),
  ).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("--allow-unauthenticated"),
  });
});

it.each([
  [["--counter-retention", "4m"], /--counter-retention.*from 5m/],
  [["--counter-retention", "600"], /has no unit/],
  [["--max-memory", "lots"], /--max-memory.*is not a size/],
  [["--listen", "50051"], /HOST:PORT/],
  [["--fsync", "never"], /second, always/],
  [["--ephemeral", "--data-dir", "x"], /--ephemeral.*--data-dir/],
  [["--tls-cert", "x"], /--tls-cert and --tls-key/],
])("refuses %j", async (args, message) => {
  const { code, stderr } = await runWeir(["serve", ...args]);
  expect(stderr).toMatch(message);
  expect(code).not.toBe(0);
});
