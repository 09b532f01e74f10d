import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { ANY_PORT, httpClient } from "../http/support.js";
import { clockedNode } from "../support/clocked-node.js";
import { deadAddress } from "../support/ports.js";
import { ROOT } from "../support/program.js";
import { connectForTest } from "../support/rpc.js";
import { tempDir, tempFile } from "../support/temp.js";
import { describeWith } from "../support/tools.js";
import { teamFiles } from "./teams.js";

interface Dashboard {
  panels: { targets?: { expr: string }[] }[];
  templating: { list: { type: string; query: string }[] };
}

const DASHBOARD: Dashboard = JSON.parse(readFileSync(join(ROOT, "deploy/grafana/weir.json"), "utf8"));
const VARIABLES: Record<string, string> = {
  job: "weir",
  instance: ".*",
  namespace: ".*",
  __rate_interval: "1m",
};

/** Starts a Prometheus that scrapes `target`, and returns a way to ask it for a query's values. */
async function prometheusForTest(target: string) {
  const address = await deadAddress();
  const config = `scrape_configs: [{ job_name: weir, scrape_interval: 200ms, static_configs: [{ targets: ["${target}"] }] }]`;
  const child = spawn(
    "prometheus",
    [
      `--config.file=${tempFile("p.yml", config)}`,
      `--storage.tsdb.path=${tempDir()}`,
      `--web.listen-address=${address}`,
    ],
    { stdio: "ignore" },
  );
  const exited = once(child, "exit");
  onTestFinished(async () => void (child.kill("SIGKILL"), await exited));
  return async (expression: string) => {
    const query = expression.replace(/\$(\w+)/g, (variable, name) => VARIABLES[name] ?? variable);
    const reply = await fetch(`http://${address}/api/v1/query?${new URLSearchParams({ query })}`);
    const { data } = (await reply.json()) as { data?: { result: { value: [number, string] }[] } };
    return data?.result.map(({ value }) => Number(value[1])) ?? [];
  };
}

describeWith(["prometheus"], "the Grafana dashboard", () => {
  it("gets data for every query from a Prometheus that scrapes a loaded Weir", async () => {
    const node = await clockedNode({
      ...teamFiles("namespaces: { red: { max_memory: 1MiB } }").settings,
      dataDir: tempDir(),
      envoyConfig: join(ROOT, "examples/envoy/limits"),
      httpListen: ANY_PORT,
      metricsListen: ANY_PORT,
    });
    const valuesOf = await prometheusForTest(node.metricsAddress!);
    const rpc = connectForTest(node.address, { token: "secret-all" });
    const load = async () => {
      const requests = ["api", "login", "missing"].map((policy) => ({ namespace: "red", key: "k", policy }));
      await rpc.call("AllowBatch", { requests });
      await rpc.call("Hit", { key: "k" });
      const descriptors = [{ entries: [{ key: "user", value: "a" }] }];
      await httpClient(node.httpAddress!).post(
        "/json",
        { domain: "edge", descriptors },
        { authorization: "Bearer secret-all" },
      );
    };

    const queries = [
      ...DASHBOARD.panels.flatMap(({ targets = [] }) => targets.map(({ expr }) => expr)),
      ...DASHBOARD.templating.list
        .filter(({ type }) => type === "query")
        .map(({ query }) => query.replace(/^label_values\((.*), (\w+)\)$/, '$1 and on ($2) {$2!=""}')),
    ];
    expect(queries.length).toBeGreaterThan(20);
    let withoutData = queries;
    const askAgain = async () => {
      await load();
      const values = await Promise.all(withoutData.map(valuesOf));
      return (withoutData = withoutData.filter((_, index) => !values[index]!.some(Number.isFinite)));
    };
    await expect.poll(askAgain, { timeout: 40_000, interval: 300 }).toEqual([]);
  });
});
