import { describe, expect, it } from "vitest";
import { descriptor, serialize, serveEnvoy, summary } from "./envoy-rpc.js";

const LIMITS = `
- { key: user, rate_limit: { unit: minute, requests_per_unit: 2, name: per-user } }
- { key: site, rate_limit: { unit: hour, requests_per_unit: 10 } }
- { key: vip, rate_limit: { unit: minute, requests_per_unit: 5, replaces: [name: per-user] } }
- { key: staff, rate_limit: { unlimited: true, replaces: [name: per-user] } }
- { key: banned, rate_limit: { unit: second, requests_per_unit: 0 } }
- { key: trial, shadow_mode: true, rate_limit: { unit: minute, requests_per_unit: 1 } }
- { key: path, value: "/api/*", share_threshold: true, rate_limit: { unit: day, requests_per_unit: 1 } }
- key: fast
  quota_mode: true
  rate_limit: { unit: hour, requests_per_unit: 1 }
  metadata: { model: fast, weights: { fast: 0.50 } }
- key: slow
  quota_mode: true
  rate_limit: { unit: minute, requests_per_unit: 3 }
  metadata: { model: slow, weights: { slow: "2" } }
- key: backend_name
  descriptors:
    - { key: team, quota_mode: true, rate_limit: { unit: hour, requests_per_unit: 1 } }
    - { key: all, quota_mode: true, rate_limit: { unit: day, requests_per_unit: 9 }, metadata: { a: b } }
`;

describe("ShouldRateLimit", () => {
  it("slides its window, and gives the true wait in whole seconds", async () => {
    const { ask, clock } = await serveEnvoy(LIMITS);
    expect(await ask("user=a")).toBe("OK: OK 1/2 60s");
    clock.ms += 40_500;
    expect(await ask("user=a")).toBe("OK: OK 0/2 60s");
    expect(await ask("user=a")).toBe("OVER_LIMIT: OVER_LIMIT 0/2 20s");
    expect(await ask("user=b")).toBe("OK: OK 1/2 60s");
    clock.ms += 19_500;
    expect(await ask("user=a")).toBe("OK: OK 0/2 60s");
    expect(await ask("user=a")).toBe("OVER_LIMIT: OVER_LIMIT 0/2 41s");
  });

  it("spends nothing for a refused request, and adds up descriptors on one log", async () => {
    const { ask } = await serveEnvoy(LIMITS);
    expect(await ask("site=s", "banned=x")).toBe("OVER_LIMIT: OK 10/10 0s, OVER_LIMIT 0/0 1s");
    expect(await ask("user=a", "user=a", "user=a")).toMatch(/^OVER_LIMIT/);
    expect(await ask("site=s", "user=a", "user=a")).toBe("OK: OK 9/10 3600s, OK 1/2 60s, OK 0/2 60s");
  });

  it("passes what has no limit, and skips a replaced rule", async () => {
    const { ask, call } = await serveEnvoy(LIMITS);
    expect(await ask("other=x", "user=a", "staff=a")).toBe("OK: OK 0, OK 0, OK 4294967295");
    expect(await ask("user=a", "vip=a")).toBe("OK: OK 0, OK 4/5 60s");
    expect(await ask("user=a")).toBe("OK: OK 1/2 60s");
    expect(summary(await call({ domain: "D", descriptors: [descriptor("banned=x")] }))).toBe("OK: OK 0");
  });

  it("takes the descriptor's amount, else the request's, and refunds down to zero", async () => {
    const { ask, call } = await serveEnvoy(LIMITS);
    const descriptors = [descriptor("site=a"), descriptor("site=b", 2), descriptor("site=c", 0)];
    expect(summary(await call({ domain: "d", descriptors, hits_addend: 7 }))).toBe(
      "OK: OK 3/10 3600s, OK 8/10 3600s, OK 10/10 0s",
    );
    expect(await ask(descriptor("site=a", 2, { is_negative_hits: true }))).toBe("OK: OK 5/10 3600s");
    expect(await ask(descriptor("site=a", 99, { is_negative_hits: true }))).toBe("OK: OK 10/10 0s");
    expect(await ask(descriptor("user=a", "18446744073709551615"))).toBe("OVER_LIMIT: OVER_LIMIT 0/2 60s");
  });

  it("lets a shadow rule refuse nothing, and gives Envoy no limit of it to put in headers", async () => {
    const { ask } = await serveEnvoy(LIMITS);
    expect(await ask("trial=a")).toBe("OK: OK 0");
    expect(await ask("trial=a", "site=s")).toBe("OK: OK 0, OK 9/10 3600s");
  });

  it("lets a limit in the request beat the rules", async () => {
    const { ask } = await serveEnvoy(LIMITS);
    const own = (limit: object) =>
      descriptor("banned=x", undefined, { limit: { requests_per_unit: 3, ...limit } });
    expect(await ask(own({ unit: "WEEK" }))).toBe("OK: OK 2/3 604800s");
    expect(await ask(own({ unit: "SECOND", unit_multiplier: { value: 30 } }))).toBe("OK: OK 2/3 30s");
    await expect(ask(own({}))).rejects.toMatchObject({ code: 3 });
    await expect(ask(own({ unit: "YEAR", unit_multiplier: { value: 2 } }))).rejects.toMatchObject({
      code: 3,
    });
  });

  it("refuses for quotas only when all are over, and then until the first has room", async () => {
    const { ask } = await serveEnvoy(LIMITS);
    expect(await ask("fast=a", "slow=a")).toBe("OK: OK 0/1 3600s, OK 2/3 60s");
    expect(await ask("fast=a", "slow=a", "banned=a")).toBe(
      "OVER_LIMIT: OVER_LIMIT 0/1 1s, OK 2/3 60s, OVER_LIMIT 0/0 1s",
    );
    await ask("slow=a");
    expect(await ask("fast=a", "slow=a")).toBe("OK: OVER_LIMIT 0/1 3600s, OK 0/3 60s");
    expect(await ask("fast=a", "slow=a", "site=s")).toBe(
      "OVER_LIMIT: OVER_LIMIT 0/1 60s, OVER_LIMIT 0/3 60s, OK 10/10 0s",
    );
  });

  it("needs room in every quota of one backend", async () => {
    const { ask, send } = await serveEnvoy(LIMITS);
    const backend = (name: string) => [`backend_name=${name} team=t`, `backend_name=${name} all=x`];
    expect((await send(...backend("a"))).dynamic_metadata).not.toBeNull();
    expect(await ask(...backend("a"))).toBe("OVER_LIMIT: OVER_LIMIT 0/1 3600s, OK 8/9 86400s");
    expect((await send(...backend("a"))).dynamic_metadata).toBeNull();
    expect(await ask(...backend("a"), ...backend("b"))).toMatch(/^OK/);
    expect(await ask(...backend("a"), ...backend("b"))).toMatch(/^OVER_LIMIT/);
  });

  it("gives a refused request's whole wait in whichever status Envoy's headers will show", async () => {
    const { ask } = await serveEnvoy(LIMITS);
    await ask("user=a", "user=a", descriptor("site=s", 10));
    expect(await ask("user=a", "site=s")).toBe("OVER_LIMIT: OVER_LIMIT 0/2 3600s, OVER_LIMIT 0/10 3600s");
    expect(await ask(descriptor("user=a", 0), "site=s")).toBe(
      "OVER_LIMIT: OK 0/2 3600s, OVER_LIMIT 0/10 3600s",
    );
  });

  it("admits exactly the largest quota to callers who race for them", async () => {
    const { ask } = await serveEnvoy(LIMITS);
    const answers = await Promise.all(Array.from({ length: 30 }, () => ask("fast=a", "slow=a")));
    expect(answers.filter((answer) => answer.startsWith("OK"))).toHaveLength(3);
  });

  it("merges the metadata of the rules that passed", async () => {
    const { send } = await serveEnvoy(LIMITS);
    const metadata = async () =>
      (await send("fast=a", "slow=a")).dynamic_metadata.fields.metadata.structValue.fields;
    expect(await metadata()).toMatchObject({
      model: { stringValue: "fast" },
      weights: { structValue: { fields: { fast: { numberValue: 0.5 }, slow: { stringValue: "2" } } } },
    });
    expect(await metadata()).toMatchObject({ model: { stringValue: "slow" } });
    expect((await send("user=a")).dynamic_metadata).toBeNull();
  });

  it("limits values that are too long for a key, or are not UTF-8", async () => {
    const { ask, call } = await serveEnvoy(LIMITS);
    const long = `user=${"x".repeat(5000)}`;
    expect([await ask(`${long}a`), await ask(`${long}a`), await ask(`${long}b`)]).toEqual(
      [1, 0, 1].map((remaining) => `OK: OK ${remaining}/2 60s`),
    );
    await ask("path=/api/a");
    const bytes = serialize({ domain: "d", descriptors: [descriptor("path=/api/~")] });
    bytes[bytes.indexOf("~")] = 0xff;
    expect(summary(await call(bytes))).toBe("OVER_LIMIT: OVER_LIMIT 0/1 86400s");
  });

  it("fails a request with no domain, no descriptors or too many", async () => {
    const { call } = await serveEnvoy(LIMITS);
    const fails = (request: object, cause: string) =>
      expect(call(request)).rejects.toMatchObject({ code: 3, details: expect.stringContaining(cause) });
    await fails({ descriptors: [descriptor("user=a")] }, "domain is empty");
    await fails({ domain: "d" }, "descriptors is empty");
    await fails({ domain: "d", descriptors: Array(10_001).fill({}) }, "more than 10000");
  });

  it("keeps logs that Inspect and Reset reach, and answers the health name ratelimit", async () => {
    const { ask, rpc } = await serveEnvoy(LIMITS);
    await ask("user=a,b", "user=a,b");
    const key = { namespace: "envoy:d", key: "user=a%2Cb" };
    expect((await rpc.call("Inspect", key)).logs).toMatchObject([
      { used: 2, window_ms: 60_000, throttled: true },
    ]);
    await rpc.call("Reset", { ...key, window_ms: 60_000 });
    expect(await ask("user=a,b")).toBe("OK: OK 1/2 60s");
    expect(await rpc.call("Check", { service: "ratelimit" })).toEqual({ status: "SERVING" });
  });
});
