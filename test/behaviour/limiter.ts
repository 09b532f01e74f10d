import { expect, it } from "vitest";
import type { Subject } from "./suite.js";

const MINUTE = 60_000;

export function limiterTests(subject: Subject) {
  const call = (rpc: string, request: object) =>
    subject.rpc().call(rpc, { namespace: subject.namespace, key: "k", window_ms: MINUTE, ...request });
  const allow = (request: object) => call("Allow", { limit: 3, ...request });

  it("describes a decision fully", async () => {
    await allow({ timestamp_ms: 1000 });
    await allow({ timestamp_ms: 5000, cost: 2 });
    expect(await allow({ timestamp_ms: 6000 })).toEqual({
      rule: "",
      rules: [],
      locked_out: false,
      wait_ms: 0,
      lease_ms: 0,
      replayed: false,
      allowed: false,
      remaining: 0,
      retry_after_ms: 55_000,
      reset_after_ms: 59_000,
      replenish_after_ms: 55_000,
      limit: 3,
      window_ms: MINUTE,
      timestamp_ms: 6000,
      exceeds_limit: false,
      shadow_denied: false,
      error: null,
    });
  });

  it("says when remaining next grows, past refunds and past what was recorded above the limit", async () => {
    const waitAt = async (timestamp_ms: number, request = {}) =>
      (await allow({ timestamp_ms, ...request })).replenish_after_ms;
    expect(await waitAt(0, { mode: "MODE_PEEK" })).toBe(0);
    expect(await waitAt(0)).toBe(MINUTE);
    expect(await waitAt(1000)).toBe(59_000);
    expect(await allow({ timestamp_ms: 2000, cost: 3 })).toMatchObject({
      replenish_after_ms: 58_000,
      retry_after_ms: 59_000,
    });
    await call("Refund", { admitted_at_ms: 0 });
    expect(await waitAt(2000)).toBe(59_000);
    expect(await waitAt(3000, { cost: 2, mode: "MODE_RECORD" })).toBe(59_000);
    expect(await waitAt(3000, { limit: 0 })).toBe(0);
  });

  it("uses the server's clock when given no timestamp", async () => {
    const first = await allow({ limit: 1, window_ms: 600_000 });
    const second = await allow({ limit: 1, window_ms: 600_000 });
    expect(Math.abs(first.timestamp_ms - Date.now())).toBeLessThan(MINUTE);
    expect(second.allowed).toBe(false);
    expect(second.timestamp_ms + second.retry_after_ms).toBe(first.timestamp_ms + 600_000);
  });

  it("admits exactly the limit when many connections race on one key", async () => {
    const replies = await Promise.all(
      Array.from({ length: 900 }, () => allow({ limit: 250, window_ms: 600_000 })),
    );
    const remaining = replies.filter((reply) => reply.allowed).map((reply) => reply.remaining);
    expect(remaining.sort((a, b) => a - b)).toEqual([...Array(250).keys()]);
  });

  it("keeps apart windows, counters, and keys that differ in any byte", async () => {
    await call("Hit", {});
    const keys = ["k", "K", "k ", "k\0", "\ufeffk", "\u00e9", "e\u0301", "\ufffd", "😀", "é".repeat(512)];
    const requests = [...keys.map((key) => ({ key })), { window_ms: MINUTE + 1 }];
    for (const allowed of [true, false]) {
      for (const request of requests) {
        expect(await allow({ limit: 1, ...request })).toMatchObject({ allowed });
      }
    }
  });

  it("lets a refusal or a peek far ahead change no later answer", async () => {
    await allow({ timestamp_ms: 0, cost: 3 });
    await allow({ timestamp_ms: 10 * MINUTE, cost: 4 });
    await allow({ timestamp_ms: 10 * MINUTE, mode: "MODE_PEEK" });
    expect(await allow({ timestamp_ms: 1 })).toMatchObject({ allowed: false, timestamp_ms: 1 });
  });

  it("does not let one timestamp far ahead wipe a limit on the server's clock", async () => {
    await allow({ cost: 3 });
    await expect(allow({ timestamp_ms: Date.now() + 10 * MINUTE })).rejects.toMatchObject({
      code: 11,
      reason: "TIMESTAMP_TOO_NEW",
    });
    expect(await allow({})).toMatchObject({ allowed: false });
  });

  it("counts what MODE_RECORD recorded in the wait that it reports", async () => {
    await allow({ timestamp_ms: 0, cost: 2 });
    expect(await allow({ timestamp_ms: 1000, cost: 2, mode: "MODE_RECORD" })).toMatchObject({
      allowed: false,
      retry_after_ms: MINUTE,
      reset_after_ms: MINUTE,
    });
  });

  it("flags what a shadow limit would refuse, and does not record it", async () => {
    expect(await allow({ shadow: true, cost: 2 })).toMatchObject({ allowed: true, shadow_denied: false });
    expect(await allow({ shadow: true, cost: 2 })).toMatchObject({
      allowed: true,
      shadow_denied: true,
      retry_after_ms: 0,
    });
    expect(await allow({})).toMatchObject({ allowed: true, remaining: 0 });
  });

  it("refunds by the admission's timestamp, without moving the log's time back", async () => {
    await allow({ timestamp_ms: 0 });
    await allow({ timestamp_ms: 30_000 });
    expect(await call("Refund", { admitted_at_ms: 30_000 })).toMatchObject({ refunded: 1 });
    expect(await allow({ timestamp_ms: 1, mode: "MODE_PEEK" })).toMatchObject({
      timestamp_ms: 30_000,
      remaining: 2,
      reset_after_ms: 30_000,
    });
  });

  it("refunds nothing for an admission that has left the window, or for an unknown key", async () => {
    const { timestamp_ms } = await allow({ window_ms: 1 });
    await new Promise((resolve) => setTimeout(resolve, 20));
    expect(await call("Refund", { window_ms: 1, admitted_at_ms: timestamp_ms })).toMatchObject({
      refunded: 0,
    });
    expect(await call("Refund", { key: "other", admitted_at_ms: 0 })).toMatchObject({ refunded: 0 });
    expect(await call("Reset", { key: "other" })).toEqual({ cleared: false });
  });

  it("refunds from the newest admissions, and stops at zero", async () => {
    for (const timestamp_ms of [0, 10, 20]) await allow({ timestamp_ms });
    expect(await call("Refund", { newest: true, cost: 2 })).toMatchObject({ refunded: 2 });
    expect(await allow({ timestamp_ms: 20, cost: 3 })).toMatchObject({ retry_after_ms: MINUTE - 20 });
    expect(await call("Refund", { newest: true, cost: 9 })).toMatchObject({ refunded: 1 });
  });

  it("resets one log and no other", async () => {
    await allow({ cost: 3 });
    await allow({ cost: 3, window_ms: 2 * MINUTE });
    expect(await call("Reset", {})).toEqual({ cleared: true });
    expect(await allow({})).toMatchObject({ allowed: true, remaining: 2 });
    expect(await allow({ window_ms: 2 * MINUTE })).toMatchObject({ allowed: false });
  });

  it("is exact at the largest limit, timestamp and window", async () => {
    const big = { limit: 1e15, window_ms: 366 * 86_400_000, timestamp_ms: 1e15 };
    expect(await allow({ ...big, cost: 1e15 - 1, timestamp_ms: 1e15 - 7 })).toMatchObject({ remaining: 1 });
    expect(await allow(big)).toMatchObject({ allowed: true, remaining: 0, timestamp_ms: 1e15 });
    expect(await allow(big)).toMatchObject({ allowed: false, retry_after_ms: big.window_ms - 7 });
  });

  it("shows why a key is throttled, from the key alone", async () => {
    await call("Hit", { count: 7, timestamp_seconds: 5 });
    await allow({ cost: 3, timestamp_ms: 1000 });
    await allow({ limit: 9, window_ms: 1000, timestamp_ms: 1000 });
    expect(await call("Inspect", {})).toMatchObject({
      counter: { hits: 7 },
      logs: [
        { window_ms: MINUTE, limit: 3, used: 3, remaining: 0, throttled: true, retry_after_ms: MINUTE },
        { window_ms: 1000, limit: 9, used: 1, remaining: 8, throttled: false, retry_after_ms: 0 },
      ],
    });
  });

  it("lists a namespace's busiest keys", async () => {
    for (let n = 1; n <= 30; n++) {
      await Promise.all([
        call("Hit", { key: `k${n}`, count: n }),
        allow({ key: `k${n}`, limit: 99, cost: 31 - n }),
      ]);
    }
    const { counters, logs } = await call("TopKeys", { count: 3, per_second: true });
    expect(counters).toMatchObject([{ key: "k30", hits: 30 }, { key: "k29" }, { key: "k28" }]);
    expect(counters[0].series).toHaveLength(300);
    expect(logs).toMatchObject([{ key: "k1", used: 30, limit: 99 }, { key: "k2" }, { key: "k3" }]);
  });
}
