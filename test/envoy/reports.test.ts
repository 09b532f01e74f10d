import { describe, expect, it } from "vitest";
import { descriptor, serveEnvoy, summary } from "./envoy-rpc.js";

const LIMITS = `
- { key: tokens, rate_limit: { unit: hour, requests_per_unit: 100 } }
- { key: declared, report_after: true, rate_limit: { unit: hour, requests_per_unit: 100 } }
- { key: bytes, rate_limit: { unit: hour, requests_per_unit: 100, report_after: false } }
- { key: quota, quota_mode: true, rate_limit: { unit: hour, requests_per_unit: 100 } }
`;
const OVER = "OVER_LIMIT: OVER_LIMIT 0/100 3600s";

describe("a cost that does not fit", () => {
  it("is recorded, whatever the check before it was", async () => {
    const { ask } = await serveEnvoy(LIMITS);
    for (const check of [undefined, 1, 0]) {
      for (const key of ["tokens", "declared", "quota"]) {
        const entries = `${key}=${check}`;
        expect(await ask(descriptor(entries, check))).toMatch(/^OK/);
        await ask(descriptor(entries, 150));
        expect(await ask(descriptor(entries, check))).toBe(OVER);
      }
    }
  });

  it("is recorded when the request carries the amount, or the limit", async () => {
    const { ask, call } = await serveEnvoy(LIMITS);
    const own = descriptor("x=a", undefined, { limit: { requests_per_unit: 100, unit: "HOUR" } });
    for (const item of [descriptor("tokens=a"), own, { ...own, entries: [] }]) {
      expect(summary(await call({ domain: "d", descriptors: [item], hits_addend: 150 }))).toBe(OVER);
      expect(await ask(item)).toBe(OVER);
    }
  });

  it("is dropped with report_after: false, so that trying again does not lock a client out", async () => {
    const { ask } = await serveEnvoy(LIMITS);
    expect(await ask(descriptor("bytes=a", 150))).toBe(OVER);
    expect(await ask(descriptor("bytes=a", 100))).toBe("OK: OK 0/100 3600s");
  });

  it("is recorded once beside other descriptors, which spend nothing, and only if it is explicit", async () => {
    const { ask, rpc } = await serveEnvoy(LIMITS);
    const used = async (key: string) =>
      (await rpc.call("Inspect", { namespace: "envoy:d", key })).logs[0]?.used;
    await ask(descriptor("tokens=a", 60), "bytes=a");
    await ask(descriptor("tokens=a", 60), descriptor("tokens=b", 5), "bytes=a");
    await ask("tokens=a");
    expect([await used("tokens=a"), await used("tokens=b"), await used("bytes=a")]).toEqual([120, 5, 1]);
  });

  it("is part of the wait that its caller is told", async () => {
    const { ask, clock } = await serveEnvoy(LIMITS);
    const request = [descriptor("tokens=a", 60), "bytes=a"];
    await ask(...request);
    clock.ms += 600_000;
    expect(await ask(...request)).toBe("OVER_LIMIT: OVER_LIMIT 0/100 3600s, OK 99/100 3000s");
    clock.ms += 3_600_000;
    expect(await ask(...request)).toMatch(/^OK/);
  });

  it("is refused and never an error, however large it is", async () => {
    const { ask } = await serveEnvoy(LIMITS);
    for (let tries = 0; tries < 12; tries++) {
      expect(await ask(descriptor("tokens=a", "18446744073709551615"))).toBe(OVER);
    }
  });
});
