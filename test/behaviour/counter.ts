import { expect, it } from "vitest";
import type { Subject } from "./suite.js";

export function counterTests(subject: Subject) {
  const { call } = subject;

  it("counts on the server's clock", async () => {
    expect(await call("GetHits")).toMatchObject({ hits: 0 });
    await Promise.all(Array.from({ length: 100 }, () => call("Hit", { count: 3 })));
    const { hits, timestamp_seconds } = await call("GetHits");
    expect(hits).toBe(300);
    expect(Math.abs(timestamp_seconds - Date.now() / 1000)).toBeLessThan(60);
  });

  it("gives a shorter window second by second, oldest first", async () => {
    for (const [timestamp_seconds, count] of [
      [10, 1],
      [13, 4],
      [12, 2],
      [12, 1],
      [14, 0],
    ]) {
      await call("Hit", { timestamp_seconds, count });
    }
    expect(
      await call("GetHits", { timestamp_seconds: 14, window_seconds: 4, per_second: true }),
    ).toMatchObject({
      hits: 7,
      timestamp_seconds: 14,
      series: [0, 3, 4, 0],
    });
  });

  it("gives a window in steps that end with it", async () => {
    for (const second of [100, 101, 160, 161, 400]) await call("Hit", { timestamp_seconds: second });
    expect(await call("GetHits", { timestamp_seconds: 400, step_seconds: 60 })).toMatchObject({
      hits: 4,
      series: [2, 1, 0, 0, 1],
    });
  });

  it("counts many keys in a batch or on a stream, and gives a bad item its own error", async () => {
    const { namespace } = subject;
    const keys = Array.from({ length: 40 }, (_, index) => ({ namespace, key: `key ${index}` }));
    await call("HitBatch", { requests: keys.map((key, count) => ({ ...key, count })) });
    const requests = [...keys, { namespace, key: "" }, { ...keys[1], window_seconds: 9999 }];
    const errors = [{ error: { reason: "INVALID_FIELD" } }, { error: { reason: "WINDOW_NOT_KEPT" } }];
    const reply = { responses: [...keys.map((_, hits) => ({ hits })), ...errors] };
    expect(await call("GetHitsBatch", { requests })).toMatchObject(reply);

    const tooLong = Array(2000).fill({ ...keys[0], per_second: true });
    const stream = subject.rpc().stream("GetHitsStream");
    expect(await stream.exchange([{ requests }, { requests: tooLong }, { requests }])).toMatchObject([
      reply,
      { error: { reason: "INVALID_FIELD", message: expect.stringMatching(/600000 counts .* 400000/) } },
      reply,
    ]);
  });

  it("answers a window that is kept whole, and no other", async () => {
    await call("Hit", { timestamp_seconds: 641 });
    await call("Hit", { timestamp_seconds: 1000 });
    expect(await call("GetHits", { timestamp_seconds: 940 })).toMatchObject({ hits: 1 });
    expect(await call("GetHits", { timestamp_seconds: 1000, window_seconds: 360 })).toMatchObject({
      hits: 2,
    });
    for (const request of [{ timestamp_seconds: 939 }, { timestamp_seconds: 1000, window_seconds: 361 }]) {
      await expect(call("GetHits", request)).rejects.toMatchObject({ code: 11, reason: "WINDOW_NOT_KEPT" });
    }
  });

  it("stops at a total of 2^53 - 1, exactly", async () => {
    for (let second = 0; second < 9; second++) await call("Hit", { count: 1e15, timestamp_seconds: second });
    const rest = Number.MAX_SAFE_INTEGER - 9e15;
    await expect(call("Hit", { count: rest + 1, timestamp_seconds: 9 })).rejects.toMatchObject({
      code: 11,
      reason: "TOTAL_TOO_LARGE",
    });
    expect(await call("Hit", { count: rest, timestamp_seconds: 9 })).toMatchObject({
      hits: Number.MAX_SAFE_INTEGER,
    });
  });

  it("resets", async () => {
    await call("Hit", { timestamp_seconds: 1000 });
    expect(await call("ResetHits")).toEqual({ cleared: true });
    expect(await call("ResetHits")).toEqual({ cleared: false });
    expect(await call("Hit", { timestamp_seconds: 1 })).toMatchObject({ hits: 1 });
  });
}
