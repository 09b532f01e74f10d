import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it, vi } from "vitest";
import { natsForTest, nodeForTest, untilBalanced } from "../cluster/nodes.js";
import { connectForTest } from "../support/rpc.js";
import { tempDir, tempFile } from "../support/temp.js";
import { describeWith } from "../support/tools.js";
import { runWeir, spawnWeir, weirForTest } from "../support/weir-process.js";

type Server = { address: string };

const LIMIT = { limit: 1_000_000, window_ms: 3_600_000 };
const keys = (count: number, from = 0) =>
  Array.from({ length: count }, (_, n) => ({ key: `k${from + n}`, ...LIMIT }));
const weir = ({ address }: Server, ...args: string[]) =>
  runWeir([...args, "--address", address], { WEIR_TIMEOUT: "30s" });

async function usedOf({ address }: Server, requests: object[]) {
  const peeks = requests.map((request) => ({ ...request, cost: 0 }));
  const { responses } = await connectForTest(address).call("AllowBatch", { requests: peeks });
  return [...new Set(responses.map(({ remaining }: { remaining: number }) => LIMIT.limit - remaining))];
}

async function backupOf(count: number) {
  const source = await weirForTest(["--ephemeral"]);
  const rpc = connectForTest(source.address);
  for (let from = 0; from < count; from += 10_000) {
    await rpc.call("AllowBatch", { requests: keys(Math.min(count, 10_000), from) });
  }
  const directory = tempDir();
  const file = join(directory, "weir.backup");
  expect(await weir(source, "backup", file)).toMatchObject({ code: 0, stderr: "" });
  return { source, rpc, directory, file };
}

it("writes a private file, and overwrites keys only when told to", async () => {
  const { source, rpc, directory, file } = await backupOf(100);
  expect(statSync(file).mode & 0o777).toBe(0o600);
  expect(readdirSync(directory)).toEqual(["weir.backup"]);
  await rpc.call("AllowBatch", { requests: keys(101) });
  await rpc.call("Reset", { key: "k0", window_ms: LIMIT.window_ms });

  const refusal = await weir(source, "restore", file);
  expect(refusal).toMatchObject({ code: 2, stderr: expect.stringMatching(/already has 99 .* --overwrite/) });
  expect(await usedOf(source, keys(100))).toEqual([0, 2]);
  expect((await weir(source, "restore", file, "--overwrite")).stdout).toMatch(/^restored 100 entries/);
  expect(await usedOf(source, keys(101))).toEqual([1]);
  expect((await weir(source, "restore", file)).code).toBe(2);
});

it("changes nothing if the file is damaged anywhere, and keeps the old file if a backup fails", async () => {
  const { source, directory, file } = await backupOf(1000);
  const bytes = readFileSync(file);
  const target = await weirForTest(["--ephemeral", "--admin-token-file", tempFile("admins", "a".repeat(32))]);
  const flipped = (at: number, to: number) => Buffer.from(bytes).fill(to, at, at + 1);
  for (const [content, cause] of [
    [flipped(bytes.length - 30, bytes.at(-30)! ^ 1), /damaged: a checksum fails/],
    [bytes.subarray(0, -9), /damaged: it is cut short/],
    [flipped(8, 3), /has format 3/],
    [Buffer.alloc(0), /not a file that weir backup wrote/],
  ] as const) {
    const path = join(tempDir(), "bad");
    writeFileSync(path, content);
    const { code, stderr } = await runWeir(["restore", path, "--address", target.address], {
      WEIR_TOKEN: "a".repeat(32),
    });
    expect([code, stderr]).toEqual([2, expect.stringMatching(cause)]);
  }
  expect(await usedOf(target, keys(1000))).toEqual([0]);

  expect((await weir(target, "backup", file)).stderr).toMatch(/token/);
  expect((await weir(source, "backup", directory)).stderr).toMatch(/not a regular file/);
  expect([readdirSync(directory), readFileSync(file).equals(bytes)]).toEqual([["weir.backup"], true]);
});

it("finishes an interrupted restore when it is run again, and keeps what was charged in between", async () => {
  const { file } = await backupOf(200_000);
  const target = await weirForTest(["--ephemeral"]);
  const rpc = connectForTest(target.address);
  const first = spawnWeir(["restore", file, "--address", target.address]);
  await vi.waitUntil(async () => (await rpc.call("GetStatus")).keys > 15_000, {
    timeout: 30_000,
    interval: 2,
  });
  await first.stop("SIGKILL");
  const { logs } = await rpc.call("TopKeys", { count: 1 });
  const busy = { key: logs[0].key, ...LIMIT };
  await rpc.call("Allow", { ...busy, cost: 5 });

  const { restored, kept } = JSON.parse((await weir(target, "restore", file, "--json")).stdout);
  expect([restored > 0, kept > 0, restored + kept]).toEqual([true, true, 200_000]);
  expect(await usedOf(target, [busy])).toEqual([6]);
  expect(
    await usedOf(
      target,
      keys(10_000, 190_000).filter(({ key }) => key !== busy.key),
    ),
  ).toEqual([1]);
});

describeWith(["nats-server"], "with a cluster", () => {
  it("moves a node's keys into it and back out, a log that is larger than a message too", async () => {
    const { source, rpc, file } = await backupOf(2000);
    const long = { key: "long", limit: 1e15, window_ms: 3_600_000, cost: 1e9 };
    for (let from = 0; from < 250_000; from += 10_000) {
      await rpc.call("AllowBatch", {
        requests: Array.from({ length: 10_000 }, (_, n) => ({ ...long, timestamp_ms: from + n })),
      });
    }
    await weir(source, "backup", file);
    expect(statSync(file).size).toBeGreaterThan(1024 * 1024);

    const nats = await natsForTest();
    const nodes = [await nodeForTest(nats.url), await nodeForTest(nats.url, "--workers", "2")];
    await untilBalanced(nodes);
    expect(await weir(nodes[0]!, "restore", file)).toMatchObject({ code: 0 });
    await nodes[0]!.stop("SIGKILL");
    expect(await weir(nodes[1]!, "backup", file)).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/2,001 entries/),
    });

    const single = await weirForTest(["--ephemeral"]);
    await weir(single, "restore", file);
    expect(await usedOf(single, keys(2000))).toEqual([1]);
    const { logs } = await connectForTest(single.address).call("Inspect", { key: "long" });
    expect(logs).toMatchObject([{ used: 250_000 * 1e9 }]);
  });
});
