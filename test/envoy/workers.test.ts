import { readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { writeConfigMap } from "../support/config-map.js";
import { connectForTest } from "../support/rpc.js";
import { tempDir } from "../support/temp.js";
import { weirForTest } from "../support/weir-process.js";
import { connectEnvoy, descriptor } from "./envoy-rpc.js";

const PATIENT = { timeout: 30_000 };
const filesOf = (limit: number | string) => ({
  "d.yaml": `domain: d\ndescriptors:\n- { key: k, rate_limit: { unit: hour, requests_per_unit: ${limit} } }\n`,
});

async function serve(...flags: string[]) {
  const directory = tempDir();
  writeConfigMap(directory, filesOf(100));
  const weir = await weirForTest(["--ephemeral", "--workers", "2", "--envoy-config", directory, ...flags]);
  return { weir, directory };
}

describe("Envoy's protocol on two workers", () => {
  it("refuses nothing with --envoy-shadow-mode, and says so at the start", async () => {
    const { weir } = await serve("--envoy-shadow-mode");
    await weir.waitForLog(/no Envoy request will be refused/);
    expect(await connectEnvoy(weir.address).ask(descriptor("k=a", 150))).toBe("OK: OK 0");
  });

  it.runIf(process.platform === "linux")("reloads, and gives a new worker the last good files", async () => {
    const { weir, directory } = await serve();
    const limits = () =>
      Promise.all([1, 2, 3, 4].map(() => connectEnvoy(weir.address).ask(descriptor("k=a", 0))));
    writeConfigMap(directory, filesOf(7));
    await expect.poll(limits, { ...PATIENT, interval: 300 }).toEqual(Array(4).fill("OK: OK 7/7 0s"));

    writeConfigMap(directory, filesOf("many"));
    await weir.waitForLog(/could not reload the Envoy configuration/);
    const { envoy } = await connectForTest(weir.address).call("GetStatus");
    expect(envoy).toMatchObject({
      names: ["d"],
      error: expect.stringContaining('d.yaml:3: requests_per_unit is "many"'),
    });

    for (const pid of readFileSync(`/proc/${weir.pid}/task/${weir.pid}/children`, "utf8").match(/\d+/g)!) {
      process.kill(Number(pid), "SIGKILL");
    }
    await weir.waitForLog(/a worker died/);
    await expect.poll(limits, { ...PATIENT, interval: 300 }).toEqual(Array(4).fill("OK: OK 7/7 0s"));
  });
});
