import { createServer } from "node:net";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { isOutage, rateLimitHeaders, type ClientOptions } from "../../src/client/index.js";
import { makeCertificate } from "../support/certificate.js";
import { deadAddress, listenOnLoopback } from "../support/ports.js";
import { mustRun } from "../support/program.js";
import { tempDir, tempFile } from "../support/temp.js";
import { describeWith } from "../support/tools.js";
import { weirForTest } from "../support/weir-process.js";
import { clientForTest, relayForTest, sharedWeir, times } from "./support.js";

const weir = sharedWeir();
const HIT = { key: "k" };
const CHECK = { ...HIT, limit: 5, windowMs: 60_000 };
const PATIENTLY = { timeout: 40_000 };

/** Keeps 2,000 calls going through two graceful restarts. Each must count once. */
async function restartUnderLoad(args: string[], options: ClientOptions) {
  const serve = ["--data-dir", tempDir(), ...args];
  let server = await weirForTest(serve);
  const client = clientForTest(server.address, options);
  let made = 0;
  let isDone = false;
  const callers = times(2000, async (caller) => {
    const key = `caller:${caller}`;
    for (let count = 1; !isDone; count++, made++) {
      const { hits } = await client.hit({ key });
      if (hits !== count) throw new Error(`hit ${count} was counted as ${hits}`);
      if (caller === 0) expect(await client.getHits({ key })).toMatchObject({ hits });
    }
  });
  const finished = Promise.all(callers).finally(() => (isDone = true));
  finished.catch(() => undefined);
  const progress = (from = made) => vi.waitUntil(() => isDone || made > from + 10_000, PATIENTLY);
  for (let restart = 0; restart < 2; restart++) {
    await progress();
    await server.stop();
    server = await weirForTest([...serve, "--listen", server.address]);
  }
  await progress();
  isDone = true;
  await finished;
}

it("rides out graceful restarts with no error and no call counted twice", () => restartUnderLoad([], {}));

describe("with no server", () => {
  it("rejects by default, naming the cause", async () => {
    const client = clientForTest(await deadAddress(), { timeoutMs: 300 });
    await vi.waitFor(() => expect(client.allow(CHECK)).rejects.toThrow("ECONNREFUSED"), PATIENTLY);
    const error = await client.hit(HIT).catch((error) => error);
    expect(error).toMatchObject({ reason: "NOT_SERVING", code: 14 });
    expect(isOutage(error)).toBe(true);
  });

  it("fails open or closed as chosen, and shows it", async () => {
    const client = clientForTest(await deadAddress(), { timeoutMs: 50, onOutage: "allow" });
    const error = { reason: "NOT_SERVING" };
    const open = await client.allow(CHECK);
    expect(open).toMatchObject({ allowed: true, remaining: undefined, error });
    expect(rateLimitHeaders(open)).toEqual({});
    const closed = await client.allowAll([CHECK, CHECK], { onOutage: "refuse" });
    expect(closed).toMatchObject({ allowed: false, error, decisions: [{ error }, { error }] });
    expect(rateLimitHeaders(closed)).toEqual({ "Retry-After": "1" });
    await expect(client.allow(CHECK, { onOutage: "reject" })).rejects.toMatchObject(error);
  });

  it("stops waiting out each deadline, and recovers without sending what it gave up on", async () => {
    const address = await deadAddress();
    const client = clientForTest(address, { timeoutMs: 500 });
    // Had each waited, these would outlast the test.
    for (let call = 0; call < 500; call++) {
      await expect(client.hit(HIT)).rejects.toThrow("cannot reach Weir");
    }
    await weirForTest(["--ephemeral", "--listen", address]);
    expect(await client.hit(HIT, { timeoutMs: 50_000 })).toMatchObject({ hits: 1 });
  });
});

describe("a call with no answer", () => {
  const setUp = async (key: string) => {
    const link = await relayForTest(weir.address);
    const client = clientForTest(link.address);
    await client.hit({ key });
    link.mute();
    return { link, client };
  };

  it("is not sent again when the connection breaks", async () => {
    const key = "broken";
    const { link, client } = await setUp(key);
    const lost = expect(client.hit({ key })).rejects.toMatchObject({ reason: "OUTCOME_UNKNOWN" });
    const direct = clientForTest(weir.address);
    await vi.waitUntil(async () => (await direct.getHits({ key })).hits === 2, PATIENTLY);
    link.cut();
    await lost;
    expect(await client.hit({ key })).toMatchObject({ hits: 3 });
  });

  it("has the silent connection replaced once it times out", async () => {
    const key = "silent";
    const { client } = await setUp(key);
    await expect(client.hit({ key }, { timeoutMs: 1100 })).rejects.toMatchObject({
      reason: "OUTCOME_UNKNOWN",
      code: 4,
    });
    await vi.waitFor(
      async () => expect(await client.getHits({ key }, { timeoutMs: 500 })).toMatchObject({ hits: 2 }),
      PATIENTLY,
    );
  });

  it("ends before a distant deadline, when probes go unanswered", async () => {
    const { client } = await setUp("pinged");
    await expect(client.hit({ key: "pinged" }, { timeoutMs: 3_600_000 })).rejects.toMatchObject({
      reason: "OUTCOME_UNKNOWN",
      code: 14,
    });
  });
});

it("fails over past dead, paused and killed nodes", async () => {
  const [first, second] = await Promise.all([weirForTest(["--ephemeral"]), weirForTest(["--ephemeral"])]);
  const client = clientForTest([await deadAddress(), first.address, second.address, weir.address]);
  const inUse = async () => (await client.getStatus({ timeoutMs: 1000 })).nodes[0]!.address;
  const movesFrom = (gone: string[]) =>
    vi.waitFor(async () => expect(gone).not.toContain(await inUse()), PATIENTLY);
  await movesFrom([]);
  first.child.kill("SIGSTOP");
  await movesFrom([first.address]);
  await second.stop("SIGKILL");
  await movesFrom([first.address, second.address]);
  expect(await client.hit({ key: "moved" })).toMatchObject({ hits: 1 });
});

it("sends its token, and does not fail open on a bad one", async () => {
  const { address } = await weirForTest(["--ephemeral", "--token-file", tempFile("tokens", "right\n")]);
  const client = clientForTest(address, { token: "right\n" });
  expect(await client.allow(CHECK)).toMatchObject({ remaining: 4 });
  await expect(client.getStatus()).rejects.toMatchObject({ reason: "ADMIN_TOKEN_REQUIRED" });
  const stranger = clientForTest(address, { token: "wrong", onOutage: "allow" });
  expect(await stranger.health()).toEqual({ serving: true });
  const results = await Promise.allSettled(times(5000, () => stranger.allow(CHECK)));
  expect(results).toMatchObject(times(5000, () => ({ reason: { reason: "TOKEN_REQUIRED" } })));
});

describeWith(["openssl"], "over TLS", () => {
  it("shows its certificate, and checks the server's", async () => {
    const { cert, pem, serveArgs } = makeCertificate();
    const { address } = await weirForTest(["--ephemeral", ...serveArgs, "--tls-client-ca", cert]);
    expect(await clientForTest(address, { tls: pem }).hit(HIT)).toMatchObject({ hits: 1 });
    const wary = clientForTest(address, { tls: { ...pem, ca: undefined }, timeoutMs: 300 });
    await vi.waitFor(() => expect(wary.hit(HIT)).rejects.toThrow(/self.signed/), PATIENTLY);
    const misnamed = clientForTest(address, { tls: { ...pem, serverName: undefined }, timeoutMs: 300 });
    await vi.waitFor(() => expect(misnamed.hit(HIT)).rejects.toThrow("IP: 127.0.0.1 is not in"), PATIENTLY);
  });

  it("rides out graceful restarts", () => {
    const { pem, serveArgs } = makeCertificate();
    return restartUnderLoad(serveArgs, { tls: pem });
  });
});

describe("in a process of its own", () => {
  const run = (code: string, flags: string[] = []) =>
    mustRun([process.execPath, ...flags, "--input-type=module", "-e", code], { timeout: 40_000 });
  const IMPORT = 'import { WeirClient } from "weir-grpc/client";';

  it("lets the process exit when idle, and not before", async () => {
    const stdout = await run(`${IMPORT}
      const client = new WeirClient("${weir.address}", { timeoutMs: 3600000 });
      client.hit({ key: "exits" }).then(({ hits }) => console.log(hits));
      new WeirClient("${await deadAddress()}", { timeoutMs: 50 }).hit({ key: "k" }).catch(() => {});`);
    expect(stdout).toBe("1\n");
  });

  it("lets the process exit soon after its last call to a silent server", async () => {
    const silent = createServer((socket) => socket.on("error", () => undefined).resume());
    const port = await listenOnLoopback(silent);
    onTestFinished(() => void silent.close());
    const stdout = await run(`${IMPORT}
      await new WeirClient("127.0.0.1:${port}", { timeoutMs: 100 }).hit({ key: "k" }).catch(() => {});
      const doneAt = performance.now();
      process.on("exit", () => console.log(performance.now() - doneAt));`);
    expect(parseFloat(stdout)).toBeLessThan(1000);
  });

  it("loads no server module", async () => {
    const hook = `import { writeSync } from "node:fs";
      export const load = (url, context, next) => (writeSync(1, url + "\\n"), next(url, context));`;
    const stdout = await run(IMPORT, ["--no-warnings", "--loader", tempFile("hook.mjs", hook)]);
    const ours = [...stdout.matchAll(/\/dist\/src\/(.*)/g)].map((match) => match[1]!);
    expect(ours).toContain("client/index.js");
    expect(stdout).not.toContain("grpc-js");
    expect(
      ours.filter(
        (path) =>
          !/^(client|api)\/|^core\/(errors|bounds|bytes|key-bytes|keyed-hash|period|rule|shard-of|time-zone)\.js$/.test(
            path,
          ),
      ),
    ).toEqual([]);
  });
});
