import { createHash } from "node:crypto";
import { writeFileSync } from "node:fs";
import { pino } from "pino";
import { expect, it } from "vitest";
import { SetOverrideRequest } from "../../generated/weir/v1/admin.js";
import { readPolicyFile } from "../../src/policy/policy-file.js";
import { PolicySet } from "../../src/policy/policy-set.js";
import { clockedNode } from "../support/clocked-node.js";
import { openLocal } from "../support/local.js";
import { tempDir, tempFile } from "../support/temp.js";

const HOURLY = "{ name: hourly, limit: 2, window: 1h }";
const DAILY = "{ name: daily, limit: 10, window: 1d }";
const FULL = `policies: { api: { rules: [${HOURLY}, ${DAILY}], tiers: { pro: { rules: [{ limit: 7, window: 1h }] } } } }`;

async function serve(settings = {}, clock?: Parameters<typeof clockedNode>[1]) {
  const path = tempFile("policies.yaml", FULL);
  const node = await clockedNode({ policies: path, ...settings }, clock);
  const call = (rpc: string, fields = {}) => node.rpc.call(rpc, { key: "k", policy: "api", ...fields });
  return {
    ...node,
    call,
    load: (text: string) => node.reload(() => writeFileSync(path, text)),
    list: async () => (await node.rpc.call("ListOverrides")).overrides,
    limits: async (key = "k") =>
      (await call("Allow", { key, cost: 0, detail: true })).rules.map(
        ({ limit }: { limit: number }) => limit,
      ),
  };
}

it("ends an override at its last millisecond, though the node restarts meanwhile", async () => {
  const dataDir = tempDir();
  const first = await serve({ dataDir });
  const { clock } = first;
  const { override } = await first.call("SetOverride", { limits: { hourly: 5 }, ttl_ms: 60_000 });
  expect(override.expires_at_ms).toBe((await first.call("Allow")).timestamp_ms + 60_000);
  clock.ms += 30_000;
  await first.close();
  clock.ms += 29_999;
  const { call, limits, list } = await serve({ dataDir }, clock);
  expect([await limits(), await list()]).toEqual([[5, 10], [override]]);
  clock.ms += 1;
  expect([await limits(), await list()]).toEqual([[2, 10], []]);
  expect(await call("Inspect")).toMatchObject({ overrides: [], logs: [{ limit: 2, used: 1 }] });
  expect(await call("DeleteOverride")).toEqual({ deleted: false });
});

it("ignores the part of an override that a reload removes, says so, and applies it again when it is back", async () => {
  const { call, load, limits, list } = await serve();
  await call("SetOverride", { key: "limits", limits: { hourly: 5, daily: 50 } });
  await call("SetOverride", { key: "tier", tier: "pro" });
  const problems = async () => (await list()).map(({ problem }: { problem: string }) => problem);
  const both = async () => [await limits("limits"), await limits("tier")];

  await load(`policies: { api: { rules: [${HOURLY}] } }`);
  expect(await both()).toEqual([[5], [2]]);
  expect(await problems()).toEqual([
    expect.stringMatching(/no rule "daily"/),
    expect.stringMatching(/no tier "pro"/),
  ]);
  await load(`policies: { other: { rules: [${HOURLY}] } }`);
  expect(await problems()).toEqual(Array(2).fill(expect.stringMatching(/no policy "api"/)));
  await load(FULL);
  expect(await both()).toEqual([[5, 50], [7]]);
  expect(await problems()).toEqual(["", ""]);
});

it("logs each change of an override with its reason, and with a digest in place of the key", async () => {
  const lines: string[] = [];
  const logger = pino({}, { write: (line) => void lines.push(line) });
  const { definitions } = await readPolicyFile(tempFile("policies.yaml", FULL));
  const { owner } = await openLocal({ logger, policies: new PolicySet(definitions) });
  const on = { namespace: "shop", key: "ann@example.com", policy: "api" };
  const reason = 'ticket "812"';
  await owner.run("setOverride", SetOverrideRequest.create({ ...on, blocked: true, ttlMs: 5000, reason }));
  await owner.run("deleteOverride", on);
  await owner.run("deleteOverride", on);

  const keySha256 = createHash("sha256").update(on.key).digest("hex").slice(0, 16);
  const named = { namespace: "shop", policy: "api", keySha256 };
  expect(lines.map((line) => JSON.parse(line))).toMatchObject([
    { ...named, msg: "set an override", reason, ttlMs: 5000 },
    { ...named, msg: "deleted an override" },
  ]);
  expect(lines.join()).not.toContain(on.key);
});
