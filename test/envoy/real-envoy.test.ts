import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { expect, it, onTestFinished, vi } from "vitest";
import { clockedNode } from "../support/clocked-node.js";
import { freePorts } from "../support/ports.js";
import { connectForTest } from "../support/rpc.js";
import { tempFile } from "../support/temp.js";
import { describeWith } from "../support/tools.js";

const example = (path: string) => fileURLToPath(new URL(`../../examples/envoy/${path}`, import.meta.url));

/** The example as it ships, but for its ports and a timeout that a busy machine cannot miss. */
async function startBoth(envoyConfig = example("limits")) {
  const node = await clockedNode({
    envoyConfig,
    tokenFile: tempFile("tokens", "change-me\n"),
    adminTokenFile: tempFile("admin-tokens", "admin\n"),
  });
  const [port, otherPort] = await freePorts(2);
  const config = readFileSync(example("envoy.yaml"), "utf8")
    .replace("port_value: 8080 ", `port_value: ${port} `)
    .replaceAll("port_value: 8081", `port_value: ${otherPort}`)
    .replace("port_value: 50051", `port_value: ${node.address.split(":")[1]}`)
    .replace(/( +)domain: edge\n/, "$&$1timeout: 30s\n");
  const envoy = spawn("envoy", [
    "-c",
    tempFile("envoy.yaml", config),
    "--concurrency",
    "1",
    "--disable-hot-restart",
  ]);
  const closed = once(envoy, "close");
  onTestFinished(async () => void (envoy.kill("SIGKILL"), await closed));
  let log = "";
  envoy.stderr.on("data", (chunk) => (log += chunk));
  await vi.waitFor(() => expect(log).toContain("starting workers"), { timeout: 40_000 });

  const get = async (path: string, user: string) => {
    const response = await fetch(`http://127.0.0.1:${port}${path}`, { headers: { "x-user": user } });
    await response.text();
    return { status: response.status, ...Object.fromEntries(response.headers) };
  };
  await vi.waitFor(() => get("/chat", "warm-up"), { timeout: 15_000 });
  const admin = connectForTest(node.address, { token: "admin" });
  const used = async (key: string) =>
    (await admin.call("Inspect", { namespace: "envoy:edge", key })).logs[0]?.used;
  return { get, used, clock: node.clock };
}

describeWith(["envoy"], "behind Envoy", () => {
  it("gives 200s, then 429 with the wait, and a refused user spends none of the shared limit", async () => {
    const { get, used, clock } = await startBoth();
    for (const remaining of ["2", "1", "0"]) {
      expect(await get("/", "ann")).toMatchObject({
        status: 200,
        "x-ratelimit-limit": "3, 3;w=60, 10;w=60",
        "x-ratelimit-remaining": remaining,
        "x-ratelimit-reset": "60",
      });
      clock.ms += 5500;
    }
    for (let tries = 0; tries < 20; tries++) {
      expect(await get("/", "ann")).toMatchObject({
        status: 429,
        "retry-after": "44",
        "x-ratelimit-remaining": "0",
        "x-ratelimit-reset": "44",
      });
    }
    expect(await used("site=all")).toBe(3);
    expect(await get("/", "bob")).toMatchObject({ status: 200 });
    clock.ms += 44_000;
    expect(await get("/", "ann")).toMatchObject({ status: 200 });
  });

  it.each([
    ["gives one wait for two spent limits", false, "2, 2;w=60, 2;w=3600"],
    ["keeps a shadow rule out of the headers", true, "2, 2;w=3600"],
  ])("%s", async (_, isShadow, limits) => {
    const text = `domain: edge
descriptors:
- { key: user, shadow_mode: ${isShadow}, rate_limit: { unit: minute, requests_per_unit: 2 } }
- { key: site, rate_limit: { unit: hour, requests_per_unit: 2 } }`;
    const { get } = await startBoth(tempFile("edge.yaml", text));
    await get("/", "ann");
    await get("/", "ann");
    expect(await get("/", "ann")).toMatchObject({
      status: 429,
      "retry-after": "3600",
      "x-ratelimit-reset": "3600",
      "x-ratelimit-limit": limits,
    });
  });

  it("enforces costs that are reported after the response", async () => {
    const { get, used, clock } = await startBoth();
    for (const total of [600, 1200]) {
      expect(await get("/chat", "ann")).toMatchObject({ status: 200 });
      await expect.poll(() => used("tokens=ann"), { timeout: 20_000 }).toBe(total);
      clock.ms += 60_000;
    }
    expect(await get("/chat", "ann")).toMatchObject({ status: 429, "retry-after": "3480" });
    expect(await get("/chat", "bob")).toMatchObject({ status: 200 });
    await expect.poll(() => used("tokens=bob"), { timeout: 20_000 }).toBe(600);
    expect(await used("tokens=ann")).toBe(1200);
  });
});
