import { renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { writeConfigMap } from "../support/config-map.js";
import { connectForTest } from "../support/rpc.js";
import { tempDir, tempFile } from "../support/temp.js";
import { runWeir, weirForTest } from "../support/weir-process.js";

const PATIENT = { timeout: 30_000 };
const fileOf = (limit: number) => `policies:\n  api:\n    rules: [{ limit: ${limit}, window: 1h }]\n`;

async function serve(path: string) {
  const weir = await weirForTest(["--ephemeral", "--policies", path, "--metrics-listen", "127.0.0.1:0"]);
  const rpc = connectForTest(weir.address);
  return {
    weir,
    limit: async (key = "k") => (await rpc.call("Allow", { key, policy: "api", cost: 0 })).limit,
    status: async () => (await rpc.call("GetStatus")).policies,
    metrics: async () => (await fetch(`http://${weir.metricsAddress}/metrics`)).text(),
  };
}

describe("a running server's policies", () => {
  it("follow a symlink swap, a rename, a write in place and SIGHUP", async () => {
    const directory = tempDir();
    const path = join(directory, "policies.yaml");
    writeConfigMap(directory, { "policies.yaml": fileOf(1) });
    const { weir, limit, status } = await serve(path);

    writeConfigMap(directory, { "policies.yaml": fileOf(2) });
    await expect.poll(() => limit(), PATIENT).toBe(2);
    writeFileSync(`${path}.new`, fileOf(3));
    renameSync(`${path}.new`, path);
    await expect.poll(() => limit(), PATIENT).toBe(3);
    const overrides = Array.from({ length: 10_000 }, (_, index) => `      t${index}:*: pro\n`).join("");
    writeFileSync(
      path,
      `${fileOf(4)}    tiers: { pro: { rules: [{ limit: 9, window: 1s }] } }\n    overrides:\n${overrides}`,
    );
    await expect.poll(() => limit(), PATIENT).toBe(4);
    expect(await limit("t9999:a")).toBe(9);

    const before = await status();
    weir.child.kill("SIGHUP");
    await expect
      .poll(async () => (await status()).loaded_at_ms, PATIENT)
      .toBeGreaterThan(before.loaded_at_ms);
    expect(await status()).toMatchObject({ names: ["api"], digest: before.digest, error: "" });
  });

  it("outlast a half-written, empty or missing file, which shows in the log, the status and a metric", async () => {
    const path = tempFile("policies.yaml", fileOf(1));
    const { weir, limit, status, metrics } = await serve(path);
    for (const [damage, cause] of [
      [() => writeFileSync(path, fileOf(2).slice(0, -8)), `${path}:3: not valid YAML`],
      [() => writeFileSync(path, ""), `${path}:1: the file is empty`],
      [() => rmSync(path), `${path}: there is no such file`],
    ] as const) {
      damage();
      await expect.poll(async () => (await status()).error, PATIENT).toContain(cause);
      await expect.poll(() => weir.output.stdout, PATIENT).toContain(cause);
      expect(await metrics()).toContain('weir_config_ok{config="policies"} 0');
      expect(await limit()).toBe(1);
    }
    writeFileSync(path, fileOf(2));
    await expect.poll(() => limit(), PATIENT).toBe(2);
    expect(await metrics()).toContain('weir_config_ok{config="policies"} 1');
  });

  it("must be valid for it to start", async () => {
    const path = tempFile("policies.yaml", fileOf(1).replace("1h", "60"));
    const { code, stderr } = await runWeir([
      "serve",
      "--ephemeral",
      "--listen",
      "127.0.0.1:0",
      "--policies",
      path,
    ]);
    expect([code, stderr]).toEqual([
      1,
      `weir: ${path}:3: window "60" has no unit: write ms, s, m, h, d or w\n`,
    ]);
  });
});
