import { setTimeout as sleep } from "node:timers/promises";
import { expect, it } from "vitest";
import type { Subject } from "./suite.js";

const DAY = 86_400_000;
const YEAR_2036 = Date.UTC(2036, 0);

/** Callers' timestamps, and calls on the server's clock, on one key. */
export function timestampTests(subject: Subject) {
  const call = (rpc: string, request: object = {}) =>
    subject.rpc().call(rpc, { namespace: subject.namespace, key: "k", ...request });
  const allow = (timestamp_ms?: number, fields = {}) =>
    call("Allow", { limit: 3, window_ms: 60_000, timestamp_ms, ...fields });
  const hit = (ms?: number, count = 1) =>
    call("Hit", { count, timestamp_seconds: ms && Math.floor(ms / 1000) });

  it("keeps a key guarded after a late stamp", async () => {
    for (const write of [allow, hit]) {
      await write();
      await write(Date.now() - 5000);
      await expect(write(Date.now() + DAY)).rejects.toMatchObject({ reason: "TIMESTAMP_TOO_NEW" });
    }
    expect([await allow(), await hit()]).toMatchObject([{ allowed: true, remaining: 0 }, { hits: 3 }]);
  });

  it("lets a caller with a slow clock through after the wait that it was told, on a guarded key", async () => {
    const terms = { cost: 3, window_ms: 100 };
    await allow(undefined, terms);
    await sleep(110);
    expect(await allow(Date.now() - 30_000, terms)).toMatchObject({ allowed: true });
  });

  it("takes a time a little ahead as now, on a guarded key", async () => {
    await allow(undefined, { cost: 3, window_ms: 20_000 });
    const ahead = await allow(Date.now() + 30_000, { window_ms: 20_000 });
    expect(ahead).toMatchObject({ allowed: false });
    expect(ahead.timestamp_ms).toBeLessThan(Date.now() + 1000);
    await hit();
    await hit(Date.now() + 30_000);
    expect(await call("GetHits")).toMatchObject({ hits: 2 });
  });

  it.each([Date.now() + DAY, YEAR_2036, 1e14])("counts a new key's stamp of %d as made now", async (ms) => {
    await Promise.all([allow(ms, { cost: 2 }), hit(ms, 5)]);
    expect(await allow(undefined, { mode: "MODE_PEEK" })).toMatchObject({ remaining: 1 });
    expect(await call("GetHits", { per_second: true })).toMatchObject({
      hits: 5,
      series: expect.arrayContaining([5]),
    });
    // Those only read, so the key is still on its own time line.
    expect(await allow(ms + 1, { cost: 0 })).toMatchObject({ remaining: 1, timestamp_ms: ms + 1 });

    expect([await allow(), await hit()]).toMatchObject([{ allowed: true, remaining: 0 }, { hits: 6 }]);
    expect((await allow()).retry_after_ms).toBeLessThanOrEqual(60_000);
  });

  it.each([false, true])(
    "admits after the wait that it gave, with all_or_nothing %s",
    async (all_or_nothing) => {
      const check = { namespace: subject.namespace, key: "k", limit: 1, window_ms: 200 };
      const ask = async () =>
        (await subject.rpc().call("AllowBatch", { requests: [check], all_or_nothing })).responses[0];
      await call("Allow", { ...check, timestamp_ms: YEAR_2036 });
      const { retry_after_ms } = await ask();
      expect(retry_after_ms).toBeLessThanOrEqual(200);
      await sleep(retry_after_ms + 5);
      expect(await ask()).toMatchObject({ allowed: true });
    },
  );

  it("charges a stamp far ahead and a plain check in one all-or-nothing batch", async () => {
    const check = { namespace: subject.namespace, key: "k", limit: 3, window_ms: 60_000 };
    const requests = [{ ...check, timestamp_ms: YEAR_2036 }, check];
    expect(await subject.rpc().call("AllowBatch", { requests, all_or_nothing: true })).toMatchObject({
      allowed: true,
    });
    expect(await allow()).toMatchObject({ allowed: true, remaining: 0 });
  });

  it("names the unit when milliseconds are sent as seconds", async () => {
    for (const rpc of ["Hit", "GetHits"]) {
      await expect(call(rpc, { timestamp_seconds: Date.now() })).rejects.toMatchObject({
        reason: "INVALID_FIELD",
        message: expect.stringContaining("send seconds, not milliseconds"),
      });
    }
  });

  it("ranks keys at the server's clock", async () => {
    const yesterday = Date.now() - DAY;
    await Promise.all([hit(yesterday, 9999), allow(yesterday, { cost: 3 })]);
    await Promise.all([call("Hit", { key: "now" }), allow(undefined, { key: "now" })]);
    expect(await subject.rpc().call("TopKeys", { namespace: subject.namespace })).toMatchObject({
      counters: [{ key: "now" }],
      logs: [{ key: "now" }],
    });
  });
}
