import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, it } from "vitest";
import { seeded } from "../support/random.js";
import { connectForTest } from "../support/rpc.js";
import { tempDir } from "../support/temp.js";
import { describeWith } from "../support/tools.js";
import { runWeir, weirForTest } from "../support/weir-process.js";

const HOUR = 3_600_000;

async function serve(directory: string, ...args: string[]) {
  const weir = await weirForTest(["--data-dir", directory, ...args]);
  return { ...weir, rpc: connectForTest(weir.address) };
}

it("keeps hits, admissions, refunds and resets through kill -9", async () => {
  const directory = tempDir();
  const check = (key: string, fields = {}) => ({ key, limit: 5, window_ms: HOUR, ...fields });
  const before = await serve(directory);
  const { timestamp_ms } = await before.rpc.call("Allow", check("refunded", { cost: 4 }));
  await before.rpc.call("Refund", check("refunded", { admitted_at_ms: timestamp_ms }));
  await before.rpc.call("Allow", check("reset"));
  await before.rpc.call("Reset", check("reset"));
  await before.rpc.call("HitBatch", { requests: [{ key: "hit", count: 6 }, { key: "reset" }] });
  await before.rpc.call("ResetHits", { key: "reset" });
  await before.stop("SIGKILL");

  const { rpc } = await serve(directory);
  expect(await rpc.call("Allow", check("refunded", { cost: 0 }))).toMatchObject({ remaining: 2 });
  expect(await rpc.call("Inspect", { key: "reset" })).toMatchObject({ counter: null, logs: [] });
  expect(await rpc.call("GetHits", { key: "hit" })).toMatchObject({ hits: 6 });
});

it("holds between what it acknowledged and what was sent, killed again and again under load", async () => {
  const random = seeded(1);
  const directory = tempDir();
  // Long keys fill the journal quickly, so that kills also land in compactions.
  const requests = Array.from({ length: 200 }, (_, n) => ({
    key: `${n}`.padEnd(1000),
    limit: 1e9,
    window_ms: HOUR,
  }));
  let [acknowledged, sent] = [0, 0];
  for (let life = 0; life < 8; life++) {
    const weir = await serve(directory);
    const { responses } = await weir.rpc.call("AllowBatch", {
      requests: requests.map((item) => ({ ...item, cost: 0 })),
    });
    const used = new Set<number>(
      responses.map((response: { remaining: number }) => 1e9 - response.remaining),
    );
    expect(used.size).toBe(1);
    expect([...used][0]).toBeGreaterThanOrEqual(acknowledged);
    expect([...used][0]).toBeLessThanOrEqual(sent);
    acknowledged = sent = [...used][0]!;

    const { call, status } = weir.rpc.stream("AllowStream");
    const send = () => void (sent++, call.write({ requests }));
    const killAt = acknowledged + 5 + random.below(60);
    call.on("data", () =>
      ++acknowledged === killAt ? void sleep(random.below(5)).then(() => weir.stop("SIGKILL")) : send(),
    );
    for (let ahead = 0; ahead < 4; ahead++) send();
    await Promise.all([status, weir.exited]);
  }
  expect(readdirSync(directory)).not.toContain("journal-0000000000000000.log");
});

it("refuses a second server on its directory, and keeps its files to its owner", async () => {
  const directory = join(tempDir(), "a directory with a name too long for a socket's path".repeat(3));
  const { rpc } = await serve(directory);
  expect(await runWeir(["serve", "--listen", "127.0.0.1:0", "--data-dir", directory])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`another Weir is using ${directory}`),
  });
  expect(await rpc.call("Hit", { key: "k" })).toMatchObject({ hits: 1 });
  const paths = [directory, ...readdirSync(directory).map((name) => join(directory, name))];
  expect(paths.map((path) => statSync(path).mode & 0o077)).toEqual([0, 0, 0, 0]);
});

it("journals by default, in the user's state directory", async () => {
  const env = { XDG_STATE_HOME: tempDir() };
  for (const hits of [1, 2]) {
    const weir = await weirForTest([], { env });
    expect(await connectForTest(weir.address).call("Hit", { key: "k" })).toMatchObject({ hits });
    await weir.stop();
  }
  expect(readdirSync(env.XDG_STATE_HOME)).toEqual(["weir"]);
});

it("does not start with a cap below the stored state, and drops nothing", async () => {
  const directory = tempDir();
  const requests = Array.from({ length: 3000 }, (_, n) => ({ key: `${n}`.padEnd(1000) }));
  const before = await serve(directory);
  await before.rpc.call("HitBatch", { requests });
  await before.stop();
  expect(
    await runWeir(["serve", "--listen", "127.0.0.1:0", "--data-dir", directory, "--max-memory", "2MiB"]),
  ).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/stored state takes \d+ bytes.*Raise --max-memory/),
  });
  expect(await (await serve(directory)).rpc.call("GetStatus")).toMatchObject({ keys: 3000 });
});

it("restarts under the cap that it had filled", async () => {
  const directory = tempDir();
  const before = await serve(directory, "--max-memory", "2MiB");
  const requests = Array.from({ length: 3000 }, (_, n) => ({ key: `${n}`.padEnd(1000) }));
  const { responses } = await before.rpc.call("HitBatch", { requests });
  expect(responses.at(-1)).toMatchObject({ error: { code: 8, reason: "MEMORY_FULL" } });
  await before.stop("SIGKILL");
  const { rpc } = await serve(directory, "--max-memory", "2MiB");
  expect(await rpc.call("GetStatus")).toMatchObject({
    keys: responses.filter((r: { hits?: number }) => r.hits).length,
  });
});

it("stops at a zeroed tail, and starts from what `weir salvage` then copies", async () => {
  const [directory, copy] = [tempDir(), join(tempDir(), "new")];
  const before = await serve(directory);
  await before.rpc.call("Hit", { key: "early", count: 7 });
  for (let n = 0; n < 5; n++) await before.rpc.call("Hit", { key: `${n}`.padEnd(1000) });
  await before.stop();
  const file = join(directory, "journal-0000000000000000.log");
  const content = readFileSync(file);
  writeFileSync(file, content.fill(0, content.length - 4096));

  expect(await runWeir(["serve", "--listen", "127.0.0.1:0", "--data-dir", directory])).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/0\.log is damaged.*weir salvage/),
  });
  expect(await runWeir(["salvage", directory, copy])).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(
      /^Copied 2 .*\nLost 4\d{3} bytes .*0\.log: the calls made after 2\S+Z\.\n$/,
    ),
  });
  expect((await runWeir(["salvage", directory, copy])).stderr).toContain("is not empty");
  expect(readFileSync(file)).toEqual(content);
  expect(await (await serve(copy)).rpc.call("GetHits", { key: "early" })).toMatchObject({ hits: 7 });
});

describeWith(["prlimit"], "a full disk", () => {
  it("gives UNAVAILABLE, charges nothing, and is over when there is room again", async () => {
    const { rpc, pid } = await serve(tempDir());
    const limitFileSize = (limit: string) => execFileSync("prlimit", [`--pid=${pid}`, `--fsize=${limit}:`]);
    const health = async () => (await rpc.call("Check")).status;
    limitFileSize("2000");
    let acknowledged = 0;
    const hitUntilFull = async () => {
      for (;;) acknowledged = (await rpc.call("Hit", { key: "k" })).hits;
    };
    await expect(hitUntilFull()).rejects.toMatchObject({ code: 14, reason: "JOURNAL_FAILED" });
    await sleep(600);
    await expect(rpc.call("GetHits", { key: "k" })).rejects.toMatchObject({ code: 14 });
    expect(await health()).toBe("NOT_SERVING");

    limitFileSize("unlimited");
    await expect.poll(health, { timeout: 20_000 }).toBe("SERVING");
    expect(await rpc.call("Hit", { key: "k" })).toMatchObject({ hits: acknowledged + 1 });
  });
});
