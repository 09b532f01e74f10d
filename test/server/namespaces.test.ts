import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { readNamespacesFile } from "../../src/config/namespaces-file.js";
import { reloadAll } from "../../src/config/reloading.js";
import { ANY_PORT } from "../http/support.js";
import { clockedNode } from "../support/clocked-node.js";
import { connectForTest, type Rpc } from "../support/rpc.js";
import { tempDir, tempFile } from "../support/temp.js";
import { runWeir } from "../support/weir-process.js";
import { outcomeOf, scrape, teamFiles } from "./teams.js";

const SOON = { timeout: 30_000 };

describe("a namespaces file", () => {
  it.each([
    ["red: { tokenfile: a }", 'unknown field "tokenfile"'],
    ["red: { max_memory: 256 }", "at least 16KiB"],
    ["red: { max_memory: lots }", "is not a size"],
    ["red: { token_file: }", "token_file is empty"],
    ["red: red.txt", "must be a map"],
    ['"envoy:*": {}', "no patterns"],
    ['"red ": {}', "a space at one end"],
    [`${"r".repeat(129)}: {}`, "129 bytes"],
  ])("is refused with the line and the cause: %s", async (entry, cause) => {
    const file = tempFile("n.yaml", `namespaces:\n  ${entry}\n`);
    await expect(readNamespacesFile(file)).rejects.toThrow(
      new RegExp(`n.yaml:2: .*${cause.replace("*", ".")}`),
    );
  });

  it("stops the start if a token file is missing", async () => {
    const file = tempFile("n.yaml", "namespaces: { red: { token_file: red.txt } }");
    expect(
      await runWeir(["serve", "--ephemeral", "--listen", "127.0.0.1:0", "--namespaces", file]),
    ).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(join(file, "../red.txt")),
    });
  });
});

describe("max_memory", () => {
  const CAP = 256 * 1024;
  /** The names have one length, so the same keys take the same bytes in both. */
  const CAPPED = "namespaces: { red: { max_memory: 256KiB }, tan: { max_memory: 256KiB } }";

  async function start(files: ReturnType<typeof teamFiles>, settings = {}) {
    const node = await clockedNode({ ...files.settings, metricsListen: ANY_PORT, ...settings });
    const bytesOf = async (namespace: string) =>
      (await scrape(node.metricsAddress))[`weir_namespace_memory_bytes{namespace="${namespace}"}`];
    return { ...node, rpc: connectForTest(node.address, { token: "secret-operators" }), bytesOf };
  }

  /** Offers more new keys than fit under the cap, and returns how many went in. */
  async function flood(rpc: Rpc, namespace: string) {
    const requests = Array.from({ length: 5000 }, (_, n) => ({ namespace, key: `k${n}`, policy: "api" }));
    const { responses } = await rpc.call("AllowBatch", { requests });
    return responses.filter(({ allowed }: { allowed?: boolean }) => allowed).length;
  }

  it("stops one team and no other, lets its known keys grow to the cap, and gives expired keys' room back", async () => {
    const { rpc, clock, bytesOf } = await start(teamFiles(CAPPED));
    const admitted = await flood(rpc, "red");
    expect(admitted).toBeLessThan(5000);
    expect((await bytesOf("red"))! / CAP).toBeCloseTo(7 / 8, 2);
    await expect(rpc.call("Hit", { namespace: "red", key: "new".repeat(20) })).rejects.toMatchObject({
      reason: "MEMORY_FULL",
      details: expect.stringMatching(/namespace "red" has \d+ of its max_memory's 262144 bytes/),
    });
    expect([await flood(rpc, "unlisted"), await flood(rpc, "tan")]).toEqual([5000, admitted]);

    do clock.ms++;
    while ((await flood(rpc, "red")) === admitted);
    expect(await bytesOf("red")).toBeLessThanOrEqual(CAP);
    expect((await bytesOf("red"))! / CAP).toBeCloseTo(1, 2);

    clock.ms += 2 * 3_600_000;
    await expect.poll(() => bytesOf("red"), SOON).toBe(0);
    expect(await flood(rpc, "red")).toBe(admitted);
  });

  it("does not count thousands of other namespaces against a team", async () => {
    const { rpc } = await start(teamFiles(CAPPED));
    const alone = await flood(rpc, "red");
    for (let round = 0; round < 5; round++) {
      const requests = Array.from({ length: 10_000 }, (_, n) => ({ namespace: `${round} ${n}`, key: "k" }));
      await rpc.call("HitBatch", { requests });
    }
    expect(await flood(rpc, "tan")).toBe(alone);
  });

  it("applies to the keys that a reload finds, and drops none at a restart", async () => {
    const [files, dataDir] = [teamFiles("namespaces: { tan: }"), tempDir()];
    const first = await start(files, { dataDir });
    expect([await flood(first.rpc, "red"), await flood(first.rpc, "tan")]).toEqual([5000, 5000]);
    const bytes = await first.bytesOf("tan");
    files.write("namespaces.yaml", CAPPED);
    reloadAll();
    await expect.poll(() => first.bytesOf("red"), SOON).toBe(bytes);
    const hitNew = (rpc: Rpc) => outcomeOf(rpc.call("Hit", { namespace: "red", key: "new".repeat(20) }));
    expect([await hitNew(first.rpc), await first.bytesOf("tan")]).toEqual(["MEMORY_FULL", bytes]);

    await first.close();
    const { rpc, bytesOf } = await start(files, { dataDir });
    expect([await hitNew(rpc), await bytesOf("red")]).toEqual(["MEMORY_FULL", bytes]);
    await rpc.call("ForgetNamespace", { namespace: "red" });
    expect([await bytesOf("red"), await hitNew(rpc)]).toEqual([0, "ok"]);
  });
});

it("labels metrics with the file's namespaces alone, and counts lock-outs, bookings and replays", async () => {
  const node = await clockedNode({ ...teamFiles().settings, metricsListen: ANY_PORT });
  const rpc = connectForTest(node.address, { token: "secret-operators" });
  const requests = [
    ...Array(3).fill({
      namespace: "red",
      key: "k",
      rules: [{ limit: 1, window_ms: 1000, lockout_ms: [5000] }],
    }),
    ...Array(3).fill({ namespace: "blue", key: "k", policy: "api", request_id: "r" }),
    ...Array(2).fill({ namespace: "made-up", key: "k", limit: 1, window_ms: 1000, max_wait_ms: 5000 }),
  ];
  await rpc.call("AllowBatch", { requests });
  for (const namespace of ["red", "made-up", ""]) await rpc.call("Hit", { namespace, key: "k", count: 7 });

  const values = await scrape(node.metricsAddress);
  expect(values).toMatchObject({
    'weir_decisions_total{namespace="red",policy="",verdict="refused"}': 2,
    'weir_locked_out_total{namespace="red",policy=""}': 2,
    'weir_decisions_total{namespace="blue",policy="api",verdict="allowed"}': 1,
    'weir_replayed_total{namespace="blue",policy="api"}': 2,
    'weir_decisions_total{policy="",verdict="allowed"}': 2,
    'weir_booked_total{policy=""}': 1,
    'weir_hits_total{namespace="red"}': 7,
    'weir_hits_total{namespace="blue"}': 0,
    weir_hits_total: 14,
  });
  expect(JSON.stringify(values)).not.toContain("made-up");
  expect(await rpc.call("GetStatus")).toMatchObject({ allowed: 4, refused: 2, hits: 21 });
});
