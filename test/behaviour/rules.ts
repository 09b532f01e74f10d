import { describe, expect, it } from "vitest";
import type { Subject } from "./suite.js";

const HOUR_MS = 3_600_000;
/** With this anchor, no year ends during a test. */
const period_anchor_ms = Date.now() - 24 * HOUR_MS;

/** Each admits 5, and frees nothing by itself while a test runs. */
const KINDS = {
  sliding: { limit: 5, window_ms: HOUR_MS },
  bucket: { limit: 1, window_ms: HOUR_MS, burst: 5 },
  calendar: { limit: 5, period: "PERIOD_YEAR", timezone: "Asia/Kolkata" },
  concurrency: { limit: 5, lease_ms: HOUR_MS },
};

export function ruleTests(subject: Subject) {
  const { call } = subject;
  const together = (...requests: object[]) =>
    call("AllowBatch", {
      requests: requests.map((request) => ({ namespace: subject.namespace, ...request })),
      all_or_nothing: true,
    });

  describe.each(Object.entries(KINDS))("a %s rule", (kind, rule) => {
    const request = { rules: [{ ...rule, name: "mine" }], period_anchor_ms };

    it("admits its limit under a race, shows in Inspect, and clears by Reset", async () => {
      const replies = await Promise.all(
        Array.from({ length: 30 }, (_, id) => call("Allow", { ...request, request_id: `${id}` })),
      );
      const admitted = replies.filter(({ allowed }) => allowed);
      expect(admitted.map(({ remaining }) => remaining).sort()).toEqual([0, 1, 2, 3, 4]);
      expect((await call("Inspect")).logs).toMatchObject([
        { rule: "mine", used: 5, throttled: true, rules: [{ name: "mine", kind, remaining: 0 }] },
      ]);
      expect(await call("Reset", request)).toEqual({ cleared: true });
      expect(await call("Allow", { ...request, mode: "MODE_PEEK" })).toMatchObject({ remaining: 5 });
    });

    it("charges racing all-or-nothing batches whole or not at all", async () => {
      const keys = ["a", "b", "c", "d"];
      const replies = await Promise.all(
        Array.from({ length: 20 }, (_, id) =>
          together(...[keys[id % 4], "shared"].map((key) => ({ ...request, key, request_id: `${id}` }))),
        ),
      );
      expect(replies.filter(({ allowed }) => allowed)).toHaveLength(5);
      for (const [index, key] of keys.entries()) {
        const admitted = replies.filter(({ allowed }, id) => allowed && id % 4 === index);
        const { remaining } = await call("Allow", { ...request, key, mode: "MODE_PEEK" });
        expect(remaining).toBe(5 - admitted.length);
      }
    });
  });

  it("limits calls and tokens apart, and shows each with detail", async () => {
    const rules = [
      { limit: 2, window_ms: HOUR_MS, per_request: true },
      { limit: 1000, window_ms: HOUR_MS },
    ];
    expect(await call("Allow", { rules, cost: 700 })).toMatchObject({ remaining: 1, rules: [] });
    expect(await call("Allow", { rules, cost: 301 })).toMatchObject({ allowed: false, limit: 1000 });
    expect((await call("Allow", { rules, cost: 0, detail: true })).rules).toMatchObject([
      { name: "1h", per_request: true, used: 2, remaining: 0 },
      { name: "1h", per_request: false, used: 700, remaining: 300 },
    ]);
    expect(await call("Allow", { rules, cost: 0 })).toMatchObject({ allowed: false, limit: 2 });
  });

  it("locks out only the key whose own rule refused an all-or-nothing batch", async () => {
    const rules = [{ limit: 2, window_ms: 60_000, lockout_ms: [HOUR_MS] }];
    const keys = ["a", "b", "c", "d", "guilty"];
    const reply = await together(...keys.map((key) => ({ key, rules, cost: key === "guilty" ? 3 : 1 })));
    expect(reply).toMatchObject({ allowed: false, retry_after_ms: expect.closeTo(HOUR_MS, -5) });
    expect(reply.responses).toMatchObject(keys.map((key) => ({ locked_out: key === "guilty" })));
    expect(await Promise.all(keys.map((key) => call("Allow", { key, rules })))).toMatchObject(
      keys.map((key) => (key === "guilty" ? { allowed: false, locked_out: true } : { remaining: 1 })),
    );
    expect((await call("Inspect", { key: "guilty" })).logs).toMatchObject([{ locked_out: true }]);
  });

  it.each([
    ["a sliding window", { limit: 3, window_ms: 60_000 }],
    ["a bucket", { limit: 3, window_ms: 60_000, burst: 3 }],
  ])("books thirty waiters on %s in the order sent, large and small alike", async (_, rule) => {
    const request = { namespace: subject.namespace, key: "k", rules: [rule], max_wait_ms: HOUR_MS };
    const costs = Array.from({ length: 30 }, (_, index) => (index % 5 === 1 ? 3 : 1));
    const stream = subject.rpc().stream("AllowStream");
    const replies = await stream.exchange(costs.map((cost) => ({ requests: [{ ...request, cost }] })));
    expect(replies).toMatchObject(costs.map(() => ({ allowed: true })));
    const times = replies.map(({ responses }) => responses[0].timestamp_ms);
    expect(times).toEqual(times.toSorted((a, b) => a - b));
    // Their costs come to 42, which at 3 a minute take 13 minutes after the first 3.
    const last = replies.at(-1).responses[0];
    expect(last.wait_ms).toBeGreaterThan(12 * 60_000);
    expect(await call("Allow", { rules: [rule] })).toMatchObject({ allowed: false, remaining: 0 });
    expect(await call("Refund", { rules: [rule], admitted_at_ms: last.timestamp_ms })).toMatchObject({
      refunded: 1,
    });
  });
}
