import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, it } from "vitest";
import { describeWith } from "../support/tools.js";
import { serveEnvoy } from "./envoy-rpc.js";

const SECONDS = {
  SECOND: 1,
  MINUTE: 60,
  HOUR: 3600,
  DAY: 86_400,
  WEEK: 604_800,
  MONTH: 2_592_000,
  YEAR: 31_536_000,
};
const LIMITS = Object.keys(SECONDS)
  .map((unit) => `\n- { key: ${unit}, rate_limit: { unit: ${unit}, requests_per_unit: 10, name: n } }`)
  .concat("\n- { key: free, rate_limit: { unlimited: true }, metadata: { a: [1.5, true, x, null] } }")
  .join("");

const entry = (key: string, fields = {}) => ({ entries: [{ key, value: "v" }], ...fields });
const status = (unit: keyof typeof SECONDS, remaining: number) => ({
  code: "OK",
  current_limit: { name: "n", requests_per_unit: 10, unit },
  limit_remaining: remaining,
  duration_until_reset: `${SECONDS[unit]}s`,
});

describeWith(["go"], "Envoy's own generated types", () => {
  // The first run compiles them.
  it("write and read every field as Weir does", { timeout: 600_000 }, async () => {
    const { address } = await serveEnvoy(LIMITS);
    const units = Object.keys(SECONDS) as (keyof typeof SECONDS)[];
    const limit = { requests_per_unit: 4, unit: "HOUR", unit_multiplier: 2 };
    const requests = [
      { hits_addend: 3, descriptors: units.map((unit) => entry(unit)) },
      {
        descriptors: [
          entry("DAY", { hits_addend: 0 }),
          entry("HOUR", { hits_addend: 2, is_negative_hits: true }),
        ],
      },
      { descriptors: [entry("free"), entry("none"), entry("own", { limit, hits_addend: 5 })] },
    ];
    const running = promisify(execFile)("go", ["run", ".", address], {
      cwd: fileURLToPath(new URL("go", import.meta.url)),
    });
    running.child.stdin!.end(
      requests.map((request) => JSON.stringify({ domain: "d", ...request })).join("\n"),
    );
    const lines = (await running).stdout.trim().split("\n");
    expect(lines.map((line) => JSON.parse(line))).toEqual([
      { overall_code: "OK", statuses: units.map((unit) => status(unit, 7)) },
      { overall_code: "OK", statuses: [status("DAY", 7), status("HOUR", 9)] },
      {
        overall_code: "OVER_LIMIT",
        statuses: [
          { code: "OK", limit_remaining: 4294967295 },
          { code: "OK" },
          { code: "OVER_LIMIT", current_limit: limit, duration_until_reset: "7200s" },
        ],
        dynamic_metadata: { metadata: { a: [1.5, true, "x", null] } },
      },
    ]);
  });
});
