import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Registry } from "prom-client";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { parse } from "yaml";
import { formatAddress } from "../../src/config/address.js";
import { startProbes } from "../../src/node/probes.js";
import { mustRun, ROOT } from "../support/program.js";
import { connectForTest } from "../support/rpc.js";
import { tempDir, tempFile } from "../support/temp.js";
import { describeWith } from "../support/tools.js";
import { weirForTest } from "../support/weir-process.js";
import { scrape, teamFiles } from "./teams.js";

const ALERTS = join(ROOT, "deploy/prometheus/alerts.yml");
const POLICIES = `
policies:
  api: { rules: [{ limit: 2, window: 1h }] }
  trial: { shadow: true, rules: [{ limit: 1, window: 1h }] }
`;
const CHECK = { key: "inline", limit: 3, window_ms: 3_600_000 };

async function monitoredWeir(...args: string[]) {
  const policies = tempFile("policies.yml", POLICIES);
  const weir = await weirForTest([
    ...["--data-dir", tempDir(), "--policies", policies, "--metrics-listen", "127.0.0.1:0"],
    ...args,
  ]);
  const page = async () => (await fetch(`http://${weir.metricsAddress}/metrics`)).text();
  return { ...weir, policies, page, scrape: () => scrape(weir.metricsAddress) };
}

/** Each call has a connection of its own, so that workers share them. */
async function sendTraffic(address: string) {
  const call = (name: string, request: object) => connectForTest(address).call(name, request);
  for (let i = 0; i < 5; i++) await call("Allow", CHECK);
  await call("Allow", { ...CHECK, mode: "MODE_PEEK" });
  await call("AllowBatch", { requests: Array(3).fill({ key: "a", policy: "api" }) });
  await call("AllowBatch", { requests: Array(4).fill({ key: "a", policy: "trial" }) });
  await call("Hit", { key: "page", count: 7 });
  await expect(call("Allow", { key: "a", policy: "missing" })).rejects.toThrow();
  await connectForTest(address)
    .stream("HitStream")
    .exchange(Array(17).fill({ requests: [{ key: "page" }, { key: "" }] }));
}

const AFTER_TRAFFIC = {
  'weir_decisions_total{policy="",verdict="allowed"}': 3,
  'weir_decisions_total{policy="",verdict="refused"}': 2,
  'weir_decisions_total{policy="api",verdict="allowed"}': 2,
  'weir_decisions_total{policy="api",verdict="refused"}': 1,
  'weir_decisions_total{policy="trial",verdict="allowed"}': 4,
  'weir_decisions_total{policy="trial",verdict="refused"}': 0,
  'weir_shadow_refusals_total{policy="trial"}': 3,
  'weir_errors_total{reason="POLICY_NOT_FOUND"}': 1,
  'weir_errors_total{reason="INVALID_FIELD"}': 17,
  'weir_call_seconds_count{method="Allow"}': 6,
  'weir_call_seconds_bucket{le="+Inf",method="Allow"}': 6,
  'weir_call_seconds_count{method="AllowBatch"}': 2,
  'weir_call_seconds_count{method="HitStream"}': 2,
  weir_hits_total: 24,
  weir_keys: 4,
  weir_serving: 1,
};

describe("metrics", () => {
  it.each(["1", "2"])("are right after known traffic, with --workers %s", async (workers) => {
    const weir = await monitoredWeir("--workers", workers, "--max-memory", "64MiB");
    await sendTraffic(weir.address);
    const status = await connectForTest(weir.address).call("GetStatus");
    const values = await weir.scrape();
    expect(values).toMatchObject({
      ...AFTER_TRAFFIC,
      weir_memory_bytes: status.memory_bytes,
      weir_memory_max_bytes: 64 * 2 ** 20,
    });
    for (const series of [
      "weir_memory_bytes",
      "weir_journal_bytes",
      'weir_call_seconds_sum{method="Allow"}',
    ]) {
      expect(values[series], series).toBeGreaterThan(0);
    }
    expect(values.process_start_time_seconds).toBeLessThan(Date.now() / 1000);
    expect(await weir.scrape()).toMatchObject(AFTER_TRAFFIC);
  });

  it("show zero before the first event, so that it counts as an increase", async () => {
    expect(await (await monitoredWeir()).scrape()).toMatchObject({
      'weir_decisions_total{policy="",verdict="refused"}': 0,
      'weir_decisions_total{policy="api",verdict="refused"}': 0,
      'weir_shadow_refusals_total{policy="trial"}': 0,
      'weir_errors_total{reason="INTERNAL"}': 0,
      'weir_errors_total{reason="MEMORY_FULL"}': 0,
      weir_journal_failures_total: 0,
    });
  });

  it("never hold a caller's text", async () => {
    const weir = await monitoredWeir();
    const text = 'from-caller"} 1\n';
    const rpc = connectForTest(weir.address);
    const { responses } = await rpc.call("AllowBatch", {
      requests: [
        { ...CHECK, key: text, namespace: text },
        { key: text, policy: text },
        { key: text, policy: "api", tier: text },
      ],
    });
    expect(responses).toMatchObject([
      { allowed: true },
      { error: { reason: "POLICY_NOT_FOUND" } },
      { error: { reason: "TIER_NOT_FOUND" } },
    ]);
    await rpc.call("Hit", { key: text, namespace: text });
    expect(await weir.page()).not.toContain("from-caller");
  });

  it("show a policy file that failed to reload", async () => {
    const weir = await monitoredWeir();
    const isOk = async () => (await weir.scrape())['weir_config_ok{config="policies"}'];
    expect(await isOk()).toBe(1);
    writeFileSync(weir.policies, "policies: [");
    await expect.poll(isOk, { timeout: 30_000 }).toBe(0);
  });

  it("show a stall to every scraper", async () => {
    const weir = await monitoredWeir();
    const delay = async () => (await weir.scrape()).weir_event_loop_delay_seconds;
    await delay();
    weir.child.kill("SIGSTOP");
    await sleep(500);
    weir.child.kill("SIGCONT");
    await expect.poll(delay, { timeout: 10_000 }).toBeGreaterThan(0.3);
    expect(await delay()).toBeGreaterThan(0.3);
  });

  it("are all in the manual, and no others are", async () => {
    const manual = readFileSync(join(ROOT, "docs/monitoring.md"), "utf8");
    const documented = [...manual.matchAll(/^\| `((?:weir|process)_\w+)` /gm)].map(([, name]) => name);
    const weir = await monitoredWeir("--envoy-config", join(ROOT, "examples/envoy/limits"));
    const served = [...(await weir.page()).matchAll(/^# TYPE (\w+)/gm)].map(([, name]) => name);
    expect(documented.sort()).toEqual(served.sort());
  });

  it("include every one that the alerts name", async () => {
    const { namespaces } = teamFiles("namespaces: { red: { max_memory: 1MiB } }").settings;
    const weir = await monitoredWeir("--namespaces", namespaces);
    await connectForTest(weir.address).call("Check");
    const served = Object.keys(await weir.scrape()).map((series) => series.split("{")[0]);
    const rules: { expr: string }[] = parse(readFileSync(ALERTS, "utf8")).groups[0].rules;
    const named = rules.flatMap(({ expr }) => expr.match(/\b(weir|process)_\w+/g) ?? []);
    expect(named).toContain("weir_serving");
    expect(named.filter((name) => !served.includes(name))).toEqual([]);
  });
});

describeWith(["pgrep"], "metrics of workers", () => {
  it("never go down when the workers are killed", async () => {
    const weir = await monitoredWeir("--workers", "2");
    await sendTraffic(weir.address);
    let last = await weir.scrape();
    const scrapeAgain = async () => {
      const next = await weir.scrape();
      const counters = Object.keys(last).filter((series) => /_(total|bucket|sum|count)\b/.test(series));
      expect(counters.filter((series) => !(next[series]! >= last[series]!))).toEqual([]);
      return (last = next);
    };

    const workers = (await mustRun(["pgrep", "-P", String(weir.pid)])).trim().split("\n");
    expect(workers).toHaveLength(2);
    for (const pid of workers) {
      const from = weir.logs.length;
      process.kill(Number(pid), "SIGKILL");
      await scrapeAgain();
      await weir.waitForLog(/a worker died/, from);
      expect(await scrapeAgain()).toMatchObject(AFTER_TRAFFIC);
    }
    await vi.waitFor(() => connectForTest(weir.address).call("Allow", CHECK), {
      timeout: 40_000,
      interval: 200,
    });
    expect(await scrapeAgain()).toMatchObject({ 'weir_call_seconds_count{method="Allow"}': 7 });
  });
});

describeWith(["promtool"], "promtool", () => {
  it("accepts the alerts", async () => {
    expect(await mustRun(["promtool", "check", "rules", ALERTS])).toContain("SUCCESS");
  });

  it("sees them fire when they should", async () => {
    const tests = join(ROOT, "deploy/prometheus/alerts.test.yml");
    expect(await mustRun(["promtool", "test", "rules", tests])).toContain("SUCCESS");
  });

  it.each(["1", "2"])("finds no fault with the page, with --workers %s", async (workers) => {
    const weir = await monitoredWeir("--workers", workers);
    await sendTraffic(weir.address);
    expect(await mustRun(["promtool", "check", "metrics"], { input: await weir.page() })).toBe("");
  });
});

describe("probes", () => {
  const statusesAt = (address: string, ...paths: string[]) =>
    Promise.all(paths.map(async (path) => (await fetch(`http://${address}${path}`)).status));

  it("answer on a running server", async () => {
    const { metricsAddress } = await monitoredWeir();
    expect(await statusesAt(metricsAddress, "/livez", "/readyz?verbose", "/")).toEqual([200, 200, 404]);
  });

  it("are live but not ready while the node does not serve", async () => {
    const probes = await startProbes(
      { host: "127.0.0.1", port: 0 },
      () => false,
      async () => new Registry(),
    );
    onTestFinished(probes.close);
    const address = formatAddress(probes.address);
    expect(await statusesAt(address, "/livez", "/readyz", "/metrics")).toEqual([200, 503, 200]);
  });
});
