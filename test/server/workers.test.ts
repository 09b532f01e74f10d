import { execFileSync } from "node:child_process";
import { expect, it } from "vitest";
import { connect, connectForTest } from "../support/rpc.js";
import { tempDir, tempFile } from "../support/temp.js";
import { describeWith } from "../support/tools.js";
import { weirForTest } from "../support/weir-process.js";

/** The running processes, by id, with their parents. */
function processes() {
  const rows = execFileSync("ps", ["-A", "-o", "pid=,ppid=,stat="], { encoding: "utf8" }).trim().split("\n");
  const fields = rows.map((row) => row.trim().split(/\s+/)).filter(([, , state]) => !state!.startsWith("Z"));
  return new Map(fields.map(([pid, parent]) => [Number(pid), Number(parent)]));
}

const childrenOf = (parent: number) => [...processes()].filter(([, of]) => of === parent).map(([pid]) => pid);

describeWith(["ps"], "workers", () => {
  it("makes no other process with one worker", async () => {
    expect(childrenOf((await weirForTest(["--ephemeral"])).pid)).toEqual([]);
  });

  it("replaces dead fronts, on the same port, and loses nothing that was acknowledged", async () => {
    const weir = await weirForTest(["--data-dir", tempDir(), "--workers", "2"]);
    const { call, status } = connectForTest(weir.address).stream("HitStream");
    const fronts = childrenOf(weir.pid);
    let acknowledged = 0;
    call.on("data", () => {
      if (++acknowledged === 100) for (const pid of fronts) process.kill(pid, "SIGKILL");
      call.write({ requests: [{ key: "k" }] });
    });
    call.write({ requests: [{ key: "k" }] });
    await status;

    const hits = async () => {
      const rpc = connect(weir.address);
      return (await rpc.call("GetHits", { key: "k" }).finally(rpc.close)).hits;
    };
    await expect.poll(hits, { timeout: 30_000 }).toBeOneOf([acknowledged, acknowledged + 1]);
    await expect.poll(() => childrenOf(weir.pid).filter((pid) => !fronts.includes(pid))).toHaveLength(2);
  });

  it("leaves no front behind when the owner is killed", async () => {
    const weir = await weirForTest(["--ephemeral", "--workers", "2"]);
    const fronts = childrenOf(weir.pid);
    expect(fronts).toHaveLength(2);
    await weir.stop("SIGKILL");
    await expect.poll(() => fronts.filter((pid) => processes().has(pid)), { timeout: 20_000 }).toEqual([]);
  });
});

it("passes on a reply with more fields than a caller's own message may have", async () => {
  const rules = Array.from({ length: 100 }, (_, n) => `{ limit: 9, window: ${n + 1}m }`);
  const policies = tempFile("policies.yaml", `policies: { wide: { rules: [${rules.join(", ")}] } }`);
  const { address } = await weirForTest(["--ephemeral", "--workers", "2", "--policies", policies]);
  const requests = Array.from({ length: 800 }, (_, n) => ({ key: `k${n}`, policy: "wide", detail: true }));
  expect(await connectForTest(address).call("AllowBatch", { requests })).toMatchObject({ allowed: true });
});
