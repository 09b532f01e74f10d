import { dirname } from "node:path";
import { fileURLToPath } from "node:url";
import { describe, expect, it } from "vitest";
import { clockedNode } from "../support/clocked-node.js";
import { tempFile } from "../support/temp.js";
import { runWeir } from "../support/weir-process.js";

const example = (path: string) => fileURLToPath(new URL(`../../examples/${path}`, import.meta.url));

describe("weir check", () => {
  it("passes the examples, with the digests that a server shows", async () => {
    const [policies, envoyConfig] = [example("policies.yaml"), example("envoy/limits")];
    const status = await (await clockedNode({ policies, envoyConfig })).rpc.call("GetStatus");
    expect(await runWeir(["check", policies])).toMatchObject({
      code: 0,
      stdout: `valid; policies: "api", "login", "llm", "signups"; digest ${status.policies.digest}\n`,
    });
    for (const path of [envoyConfig, example("envoy/limits/edge.yaml")]) {
      const { code, stdout } = await runWeir(["check", "--json", path]);
      const { digest } = status.envoy;
      expect([code, JSON.parse(stdout)]).toEqual([
        0,
        { valid: true, kind: "envoy", names: ["edge"], digest },
      ]);
    }
  });

  it("names a file that it skips in an Envoy directory", async () => {
    const file = tempFile("notes.txt", "Ask Ann.");
    const { code, stderr } = await runWeir(["check", dirname(file)]);
    expect([code, stderr]).toEqual([0, expect.stringContaining(`warning: ${file}: skipped`)]);
  });

  it("exits 1 with the file, the line and the cause", async () => {
    const file = tempFile("p.yaml", "policies:\n  api: {}\n");
    const cause = "rules is missing: give rules, or else unlimited: true";
    expect(await runWeir(["check", file])).toEqual({ code: 1, stdout: "", stderr: `${file}:2: ${cause}\n` });
    const { code, stdout } = await runWeir(["check", file, "--json"]);
    expect([code, JSON.parse(stdout)]).toEqual([1, { valid: false, problems: [{ file, line: 2, cause }] }]);
  });
});

it("checks a namespaces file", async () => {
  const check = (text: string) =>
    runWeir(["check", tempFile("teams.yaml", `namespaces:\n  payments: ${text}\n`)]);
  expect(await check("{ max_memory: 256MiB }")).toMatchObject({
    code: 0,
    stdout: 'valid; namespaces: "payments"\n',
  });
  expect(await check("{ max_memory: 256 }")).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/:2: max_memory/),
  });
});
