import { writeFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { clockedNode } from "../support/clocked-node.js";
import { tempDir, tempFile } from "../support/temp.js";

const POLICIES = `
policies:
  api:
    rules: [{ limit: 2, window: 1s }, { limit: 3, window: 1m }]
    tiers:
      pro: { rules: [{ limit: 5, window: 1h }] }
      internal: { unlimited: true }
    overrides: { "svc:*": internal, "svc:slow*": pro, "svc:slower": internal, 007: pro }
  trial: { shadow: true, rules: [{ limit: 1, window: 1m }] }
`;

async function serve(text = POLICIES) {
  const node = await clockedNode({ policies: tempFile("policies.yaml", text) });
  return { ...node, allow: (fields = {}) => node.rpc.call("Allow", { key: "k", policy: "api", ...fields }) };
}

describe("a policy", () => {
  it("needs every rule to pass, describes the deciding one, and charges none for a refusal", async () => {
    const { allow, clock } = await serve();
    expect(await allow({ cost: 2 })).toMatchObject({ allowed: true, remaining: 0, window_ms: 1000 });
    expect(await allow()).toMatchObject({ allowed: false, retry_after_ms: 1000, limit: 2 });
    clock.ms += 1000;
    expect(await allow()).toMatchObject({ allowed: true, remaining: 0, window_ms: 60_000 });
    expect(await allow()).toMatchObject({ allowed: false, retry_after_ms: 59_000, limit: 3 });
  });

  it("carries usage between tiers, for the longest window of any", async () => {
    const { allow, clock } = await serve();
    await allow({ cost: 2 });
    clock.ms += 1_800_000;
    expect(await allow({ tier: "pro" })).toMatchObject({ allowed: true, limit: 5, remaining: 2 });
    expect(await allow()).toMatchObject({ allowed: true, remaining: 0, limit: 2 });
  });

  it("lets an exact override, then the longest prefix, beat the request's tier", async () => {
    const { allow } = await serve();
    const limitOf = async (key: string, tier = "") => (await allow({ key, tier })).limit;
    expect(await limitOf("svc:a", "pro")).toBeUndefined();
    expect(await limitOf("svc:slowest", "internal")).toBe(5);
    expect(await limitOf("svc:slower")).toBeUndefined();
    expect([await limitOf("007"), await limitOf("7")]).toEqual([5, 2]);
  });

  it("in shadow flags what it would refuse, and does not record it", async () => {
    const { allow, clock } = await serve();
    await allow({ policy: "trial" });
    clock.ms += 59_999;
    expect(await allow({ policy: "trial" })).toMatchObject({ allowed: true, shadow_denied: true });
    clock.ms += 1;
    expect(await allow({ policy: "trial" })).toMatchObject({ allowed: true, shadow_denied: false });
  });

  it("is not found under another name or tier", async () => {
    const { allow } = await serve();
    await expect(allow({ policy: "API" })).rejects.toMatchObject({ code: 5, reason: "POLICY_NOT_FOUND" });
    await expect(allow({ tier: "gold" })).rejects.toMatchObject({ code: 5, reason: "TIER_NOT_FOUND" });
  });

  it("shows in Inspect and TopKeys with the tier in force, and clears by Reset", async () => {
    const { allow, rpc } = await serve();
    await allow({ tier: "pro", cost: 5 });
    await allow({ policy: "trial" });
    await allow({ key: "007", cost: 3 });
    await allow({ key: "svc:a", cost: 99 });
    expect((await rpc.call("Inspect", { key: "k" })).logs).toMatchObject([
      { policy: "api", tier: "pro", limit: 5, used: 5, throttled: true, retry_after_ms: 3_600_000 },
      { policy: "trial", tier: "", limit: 1, used: 1, shadow: true },
    ]);
    expect((await rpc.call("TopKeys")).logs).toMatchObject([
      { key: "k", policy: "api", used: 5 },
      { key: "007", tier: "pro", used: 3, remaining: 2, throttled: false },
      { key: "k", policy: "trial" },
    ]);
    expect(await rpc.call("Reset", { key: "k", policy: "api" })).toMatchObject({ cleared: true });
    expect(await allow({ tier: "pro" })).toMatchObject({ allowed: true, remaining: 4 });
  });
});

describe.each(["a reload", "a restart", "a reload and then a restart"])("usage across %s", (how) => {
  const fileOf = (limit: number, window: string, name = "api") =>
    `policies: { ${name}: { rules: [{ limit: ${limit}, window: ${window} }] } }`;

  async function start(text: string) {
    const settings = { policies: tempFile("policies.yaml", text), dataDir: tempDir() };
    let node = await clockedNode(settings);
    const { clock } = node;
    const allow = (cost: number) => node.rpc.call("Allow", { key: "k", policy: "api", cost });
    return {
      clock,
      allow,
      remaining: async () => (await allow(0)).remaining,
      async change(text: string) {
        const write = () => writeFileSync(settings.policies, text);
        if (how.includes("reload")) await node.reload(write);
        else write();
        if (!how.includes("restart")) return;
        await node.close();
        node = await clockedNode(settings, clock);
      },
    };
  }

  it("counts under a longer window, except what had left the old one", async () => {
    const { allow, remaining, clock, change } = await start(fileOf(10, "10s"));
    await allow(1);
    clock.ms += 6000;
    await allow(2);
    clock.ms += 6000;
    await change(fileOf(20, "1h"));
    expect(await remaining()).toBe(18);
    clock.ms += 3_600_000 - 6001;
    expect(await remaining()).toBe(18);
    clock.ms += 1;
    expect(await remaining()).toBe(20);
  });

  it("counts only a shorter window, and is all there if that is undone within the hour", async () => {
    const { allow, remaining, clock, change } = await start(fileOf(10, "1d"));
    await allow(1);
    clock.ms += 20_000;
    await allow(2);
    await change(fileOf(2, "10s"));
    expect(await allow(1)).toMatchObject({ allowed: false, retry_after_ms: 10_000 });
    clock.ms += 3_599_000;
    await allow(1);
    await change(fileOf(10, "1d"));
    expect(await remaining()).toBe(6);
  });

  it("is let go an hour after its window was shortened", async () => {
    const { allow, remaining, clock, change } = await start(fileOf(10, "1d"));
    await allow(3);
    await change(fileOf(2, "10s"));
    clock.ms += 3_600_000;
    await change(fileOf(3, "10s"));
    await change(fileOf(10, "1d"));
    expect(await remaining()).toBe(10);
  });

  it("is still there when a policy comes back", async () => {
    const { allow, remaining, change } = await start(fileOf(10, "1h"));
    await allow(4);
    await change(fileOf(10, "1s", "other"));
    await expect(allow(1)).rejects.toMatchObject({ reason: "POLICY_NOT_FOUND" });
    await change(fileOf(10, "1h"));
    expect(await remaining()).toBe(6);
  });
});

it("ranks a key in TopKeys by the most that it has used under any rule", async () => {
  const { allow, rpc, clock } = await serve(
    "policies: { api: { rules: [{ limit: 50, window: 1s }, { limit: 1000, period: month }] } }",
  );
  await allow({ key: "earlier", cost: 40 });
  clock.ms += 1000;
  for (const [key, cost] of Object.entries({ a: 1, b: 3, c: 2, d: 1 })) await allow({ key, cost });
  expect((await rpc.call("TopKeys", { count: 2 })).logs).toMatchObject([
    { key: "earlier", used: 0, rules: [{ used: 0 }, { used: 40 }] },
    { key: "b", used: 3 },
  ]);
});
