import { expect, it } from "vitest";
import { rateLimitHeaders, type Rule } from "../../src/client/index.js";
import { tempFile } from "../support/temp.js";
import { weirForTest } from "../support/weir-process.js";
import { clientForTest, sharedWeir, times } from "./support.js";

const weir = sharedWeir(["--counter-retention", "1d"]);
const HOUR = 3_600_000;
const DAY = 24 * HOUR;

it("carries every kind of rule, and lists each in the headers", async () => {
  const client = clientForTest(weir.address);
  const rules: Rule[] = [
    { limit: 10, windowMs: 60_000, perRequest: true },
    { limit: 60, windowMs: 60_000, burst: 20 },
    { name: "daily", limit: 8, period: "day", timezone: "Asia/Tokyo", lockoutMs: [2 * DAY] },
    { name: "at-once", limit: 4, leaseMs: 30_000 },
  ];
  const check = { key: "kinds", rules, cost: 5, detail: true, timestampMs: Date.UTC(2024, 0, 1, 14) };
  const decision = await client.allow({ ...check, requestId: "a" });
  expect(decision).toMatchObject({ allowed: true, leaseMs: 30_000 });
  expect(rateLimitHeaders(decision)).toEqual({
    "RateLimit-Policy":
      '"1m";q=10;w=60, "1m-2";q=60;w=60, "daily";q=8;w=86400, "at-once";q=4;qu="concurrent-requests"',
    RateLimit: '"1m";r=9;t=60, "1m-2";r=15;t=1, "daily";r=3;t=3600, "at-once";r=3;t=30',
  });
  const refused = await client.allow({ ...check, requestId: "b", detail: false });
  expect(refused).toMatchObject({ allowed: false, rule: "daily", lockedOut: true, retryAfterMs: 2 * DAY });
  expect(rateLimitHeaders(refused).RateLimit).toMatch(/^"daily";r=0;t=\d+$/);
  expect(await client.reset(check)).toEqual({ cleared: true });
  expect(await client.allow({ ...check, requestId: "b" })).toMatchObject({ allowed: true });
});

it("lists the rules of every check of a joint decision", async () => {
  const checks = ["user", "tenant"].map((name) => ({
    key: name,
    rules: [{ name, limit: 2, windowMs: 1000 }],
    detail: true,
  }));
  const outcome = await clientForTest(weir.address).allowAll(checks);
  expect(rateLimitHeaders(outcome).RateLimit).toBe('"user";r=1;t=1, "tenant";r=1;t=1');
});

it("refunds a whole check that has rules and an id, once for each different refund", async () => {
  const client = clientForTest(weir.address);
  const rules: Rule[] = [
    { name: "calls", limit: 5, windowMs: HOUR, perRequest: true },
    { name: "tokens", limit: 100, windowMs: HOUR },
  ];
  const check = { key: "refunded", rules, cost: 10, requestId: "r".repeat(128), detail: true };
  const used = async () => (await client.allow({ ...check, mode: "peek" })).rules.map((rule) => rule.used);
  const refund = { ...check, admittedAtMs: (await client.allow(check)).timestampMs, cost: 3 };
  expect(await client.refund(refund)).toEqual({ refunded: 3, replayed: false });
  expect(await clientForTest(weir.address).refund(refund)).toEqual({ refunded: 3, replayed: true });
  expect(await used()).toEqual([1, 7]);
  expect(await client.refund({ ...refund, cost: 7, wholeRequest: true })).toMatchObject({ refunded: 7 });
  expect(await used()).toEqual([0, 0]);
});

it("renews and settles a whole check", async () => {
  const client = clientForTest(weir.address);
  const check = { key: "settled", rules: [{ limit: 1, leaseMs: HOUR }], requestId: "r" };
  await client.allow(check);
  expect(await client.renew(check)).toEqual({ renewed: true, leaseMs: HOUR });
  expect(await client.settle({ ...check, cost: 4 })).toEqual({ settled: true, replayed: false });
  expect(await client.settle(check)).toEqual({ settled: true, replayed: true });
  expect(await client.renew(check)).toMatchObject({ renewed: false });
  expect(await client.settle({ ...check, requestId: "other" })).toMatchObject({ settled: false });
  expect((await client.inspect(check)).receipts).toMatchObject([{ requestId: "r", amount: 4 }]);
});

it("reads series in steps, and ranks keys by prefix and window", async () => {
  const client = clientForTest(weir.address, { namespace: "reads" });
  await client.hit({ key: "stamped", count: 4, timestampSeconds: 100 });
  const query = { key: "stamped", timestampSeconds: 110, windowSeconds: 30, stepSeconds: 10 };
  expect(await client.getHits(query)).toMatchObject({ hits: 4, series: [0, 4, 0] });
  await Promise.all(["page:a", "user:a"].map((key) => client.hit({ key })));
  const { counters } = await client.topKeys({ prefix: "page:", windowSeconds: 7, perSecond: true });
  expect(counters.map(({ key, series }) => [key, series.length])).toEqual([["page:a", 7]]);
});

it("sets, lists and deletes overrides, and forgets a namespace", async () => {
  const file = tempFile("policies.yaml", "policies:\n  api:\n    rules: [{ limit: 1, window: 1h }]\n");
  const { address } = await weirForTest(["--ephemeral", "--skip-warm-up", "--policies", file]);
  const client = clientForTest(address, { namespace: "team" });
  const [a, b] = [
    { key: "a", policy: "api" },
    { key: "b", policy: "api" },
  ];
  const { override } = await client.setOverride({
    ...a,
    limits: { "1h": 9 },
    ttlMs: HOUR,
    reason: "trial",
  });
  expect(override).toMatchObject({
    namespace: "team",
    reason: "trial",
    expiresAtMs: override.setAtMs + HOUR,
  });
  await client.setOverride({ ...b, blocked: true });
  await client.setOverride({ ...b, namespace: "other", unlimited: true });
  expect(await Promise.all([client.allow(a), client.allow(b)])).toMatchObject([
    { limit: 9 },
    { allowed: false },
  ]);

  const first = await client.listOverrides({ pageSize: 1 });
  expect(first.overrides).toEqual([override]);
  const rest = await client.listOverrides({ pageToken: first.nextPageToken });
  expect(rest).toMatchObject({ overrides: [{ key: "b" }], nextPageToken: "" });
  expect(await client.deleteOverride(override)).toEqual({ deleted: true });
  await expect(client.setOverride({ ...a, limits: new Map() as never })).rejects.toThrow("plain object");

  await expect(client.forgetNamespace({} as never)).rejects.toThrow("namespace is unset");
  expect(await client.forgetNamespace({ namespace: "team", dryRun: true })).toEqual({ forgotten: 2 });
  expect(await client.forgetNamespace({ namespace: "team" })).toEqual({ forgotten: 2 });
  expect((await client.listOverrides()).overrides).toEqual([]);
});

it("keeps replies within their bound for reads of long series", async () => {
  const client = clientForTest(weir.address);
  await client.hit({ key: "long" });
  const query = { key: "long", windowSeconds: 80_000, perSecond: true };
  const counts = await Promise.all(times(12, () => client.getHits(query)));
  expect(counts.map(({ hits, series }) => [hits, series.length])).toEqual(times(12, () => [1, 80_000]));
});
