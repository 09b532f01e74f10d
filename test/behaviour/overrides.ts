import { expect, it } from "vitest";
import type { Subject } from "./suite.js";

export function overrideTests(subject: Subject) {
  const call = (rpc: string, fields = {}) => subject.call(rpc, { policy: "api", ...fields });
  const limits = async (fields = {}) => {
    const { rules } = await call("Allow", { mode: "MODE_PEEK", detail: true, ...fields });
    return rules.map(({ limit }: { limit: number }) => limit);
  };

  it("lays limits over whichever tier is in force, and keeps the usage", async () => {
    await call("Allow", { cost: 2 });
    const { override } = await call("SetOverride", { limits: { calls: 3 }, reason: "ticket 812" });
    expect(override).toMatchObject({
      key: "k",
      limits: { calls: 3 },
      reason: "ticket 812",
      expires_at_ms: 0,
    });
    expect(await call("Allow")).toMatchObject({ allowed: true, limit: 3, remaining: 0 });
    expect(await limits({ tier: "pro" })).toEqual([3, 100]);
    expect(await call("Inspect")).toMatchObject({ overrides: [override], logs: [{ limit: 3, used: 3 }] });

    expect(await call("DeleteOverride")).toEqual({ deleted: true });
    expect(await call("DeleteOverride")).toEqual({ deleted: false });
    expect(await call("Allow", { tier: "pro" })).toMatchObject({ limit: 5, remaining: 1 });
  });

  it("beats the file and the request's tier, for one key in one namespace", async () => {
    await call("SetOverride", { key: "staff", tier: "pro" });
    await call("Reset", { key: "staff" });
    expect(await limits({ key: "staff", tier: "internal" })).toEqual([5, 100]);
    expect(await limits({ key: "staff", namespace: `${subject.namespace}2` })).toEqual([]);
    expect(await limits()).toEqual([2, 10]);
  });

  it("records nothing while unlimited", async () => {
    await call("SetOverride", { unlimited: true });
    expect(await call("Allow", { cost: 1000 })).toMatchObject({ allowed: true });
    await call("SetOverride", { tier: "pro" });
    expect(await call("Allow")).toMatchObject({ remaining: 4 });
  });

  it.each(["k", "staff"])("blocks %s, in an all-or-nothing batch too", async (key) => {
    await call("SetOverride", { key, blocked: true });
    expect(await call("Allow", { key })).toMatchObject({ allowed: false, limit: 0 });
    const requests = ["a", "b", key].map((key) => ({ namespace: subject.namespace, key, policy: "api" }));
    expect(await call("AllowBatch", { requests, all_or_nothing: true })).toMatchObject({ allowed: false });
  });

  it.each([
    [{ limits: { montly: 1 } }, "RULE_NOT_FOUND", /no rule "montly"; it has "calls", "yearly"/],
    [{ tier: "gold" }, "TIER_NOT_FOUND", /no tier "gold"/],
    [{ policy: "none", blocked: true }, "POLICY_NOT_FOUND", /no policy "none"/],
  ])("cannot name what the file lacks: %j", async (fields, reason, message) => {
    const error = { code: 5, reason, details: expect.stringMatching(message) };
    await expect(call("SetOverride", fields)).rejects.toMatchObject(error);
    expect((await call("ListOverrides")).overrides).toEqual([]);
  });

  it("lists those of every shard in order, a page at a time", async () => {
    const keys = Array.from({ length: 120 }, (_, index) => `key ${index}`);
    await Promise.all(keys.map((key) => call("SetOverride", { key, blocked: true })));
    await call("SetOverride", { namespace: `${subject.namespace}2`, blocked: true });
    for (const page_size of [undefined, 17]) {
      const pages: string[][] = [];
      let page_token = "";
      do {
        const page = await call("ListOverrides", { page_size, page_token });
        pages.push(page.overrides.map(({ key }: { key: string }) => key));
        page_token = page.next_page_token;
      } while (page_token !== "");
      expect(pages.flat()).toEqual(keys.toSorted());
      expect(pages).toHaveLength(Math.ceil(keys.length / (page_size ?? 100)));
    }
    expect((await call("ListOverrides", { policy: "other" })).overrides).toEqual([]);
  });
}
