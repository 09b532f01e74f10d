import { expect, it } from "vitest";
import type { Subject } from "./suite.js";

export function adminTests(subject: Subject) {
  const { call } = subject;

  it("forgets all that one namespace holds, unless it is a dry run", async () => {
    const { namespace } = subject;
    const other = `${namespace}2`;
    const keys = ["a", "b", "c", "d", "e", "f"];
    const rules = [
      { limit: 9, window_ms: 600_000, burst: 9 },
      { limit: 9, period: "PERIOD_YEAR" },
      { limit: 1, lease_ms: 600_000, lockout_ms: [600_000] },
    ];
    // A counter, three usages, a receipt, a lock-out and an override.
    const fill = async (on: object) => {
      await call("Hit", on);
      for (const request_id of ["admitted", "refused"]) await call("Allow", { ...on, rules, request_id });
      await call("SetOverride", { ...on, policy: "api", blocked: true });
    };
    await Promise.all([...keys.map((key) => fill({ key })), fill({ namespace: other })]);

    expect(await call("ForgetNamespace", { dry_run: true })).toEqual({ forgotten: 7 * keys.length });
    expect(await call("ForgetNamespace")).toEqual({ forgotten: 7 * keys.length });
    expect(await call("ForgetNamespace")).toEqual({ forgotten: 0 });
    const nothing = { counter: null, logs: [], overrides: [], receipts: [] };
    for (const key of keys) expect(await call("Inspect", { key })).toMatchObject(nothing);
    expect(await call("ForgetNamespace", { namespace: other, dry_run: true })).toEqual({ forgotten: 7 });
  });

  it("ranks keys over a window, and by prefix", async () => {
    const { timestamp_seconds: now } = await call("Hit", { key: "user:new", count: 2 });
    await call("Hit", { key: "user:old", count: 5, timestamp_seconds: now - 200 });
    await call("Hit", { key: "user:old" });
    await call("Hit", { key: "team", count: 9 });
    const rules = [{ limit: 1, window_ms: 600_000, burst: 9, name: "tokens" }];
    for (const key of ["user:new", "team"]) await call("Allow", { key, rules, cost: 4 });

    expect(await call("TopKeys", { prefix: "user:" })).toMatchObject({
      counters: [
        { key: "user:old", hits: 6 },
        { key: "user:new", hits: 2 },
      ],
      logs: [{ key: "user:new", rule: "tokens", used: 4 }],
    });
    const { counters } = await call("TopKeys", { window_seconds: 100, per_second: true });
    expect(counters).toMatchObject([{ key: "team" }, { key: "user:new" }, { key: "user:old", hits: 1 }]);
    expect(counters[0].series).toHaveLength(100);
    expect((await call("TopKeys", { prefix: "teamtokens" })).logs).toEqual([]);
    await expect(call("TopKeys", { window_seconds: 9999 })).rejects.toMatchObject({
      reason: "WINDOW_NOT_KEPT",
    });
  });
}
