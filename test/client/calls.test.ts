import { describe, expect, it } from "vitest";
import { rateLimitHeaders, WeirClient, WeirError } from "../../src/client/index.js";
import { seeded } from "../support/random.js";
import { clientForTest, sharedWeir, times } from "./support.js";

const weir = sharedWeir();
const HOUR = 3_600_000;

describe("limits", () => {
  it("allows up to the limit, then refuses with the wait", async () => {
    const client = clientForTest(weir.address);
    const check = { key: "plain", limit: 2, windowMs: 1000 };
    expect(await client.allow({ ...check, timestampMs: 100 })).toEqual({
      allowed: true,
      remaining: 1,
      retryAfterMs: 0,
      resetAfterMs: 1000,
      replenishAfterMs: 1000,
      limit: 2,
      windowMs: 1000,
      timestampMs: 100,
      exceedsLimit: false,
      shadowDenied: false,
      rule: "",
      lockedOut: false,
      waitMs: 0,
      replayed: false,
      rules: [],
      leaseMs: 0,
    });
    expect(await client.allow({ ...check, timestampMs: 200, mode: "peek" })).toMatchObject({ remaining: 1 });
    expect(await client.allow({ ...check, timestampMs: 200 })).toMatchObject({ allowed: true, remaining: 0 });
    expect(await client.allow({ ...check, timestampMs: 300 })).toMatchObject({
      allowed: false,
      retryAfterMs: 800,
    });
  });

  it("gives each of many concurrent callers its own answer, in order", async () => {
    const client = clientForTest(weir.address);
    const decisions = await Promise.all(
      times(25_000, () => client.allow({ key: "many", limit: 20_000, windowMs: HOUR })),
    );
    expect(decisions.map(({ allowed, remaining }) => (allowed ? remaining : -1))).toEqual(
      times(25_000, (index) => Math.max(-1, 19_999 - index)),
    );
  });

  it("keeps messages within the server's bound when keys are long", async () => {
    const client = clientForTest(weir.address, { namespace: "n".repeat(128) });
    const counts = await Promise.all(times(10_000, () => client.hit({ key: "é".repeat(512) })));
    expect(counts.at(-1)!.hits).toBe(10_000);
  });

  it("charges all of a joint check or none, and shows the strictest in headers", async () => {
    const client = clientForTest(weir.address);
    const user = { key: "joint-user", limit: 5, windowMs: HOUR, timestampMs: 0 };
    const tenant = { key: "joint-tenant", limit: 1, windowMs: 1500, timestampMs: 0 };
    expect(rateLimitHeaders(await client.allowAll([user, tenant]))).toEqual({
      "RateLimit-Policy": '"default";q=2;w=3',
      RateLimit: '"default";r=0;t=2',
    });
    const refused = await client.allowAll([user, { ...tenant, timestampMs: 600 }]);
    expect(refused).toMatchObject({ allowed: false, retryAfterMs: 900, decisions: [{ remaining: 4 }, {}] });
    expect(rateLimitHeaders(refused)).toMatchObject({ RateLimit: '"default";r=0;t=1', "Retry-After": "1" });
    expect(await client.allowAll([])).toEqual({ allowed: true, retryAfterMs: 0, decisions: [] });
  });
});

it("applies one key's calls of every kind in the order made, with none awaited", async () => {
  const client = clientForTest(weir.address, { namespace: "order" });
  const random = seeded(7);
  const keys = ["a", "b", "c"];
  const used = { a: 0, b: 0, c: 0 } as Record<string, number>;
  const hits = { ...used };
  const got: Promise<unknown>[] = [];
  const wanted: unknown[] = [];
  const expectOf = (call: Promise<unknown>, value: unknown) => (got.push(call), wanted.push(value));
  for (let step = 0; step < 1500; step++) {
    const key = random.pick(keys);
    const log = { key, windowMs: HOUR };
    const kind = random.below(20);
    if (kind < 8) {
      const allowed = used[key]! < 20;
      expectOf(client.allow({ ...log, limit: 20 }), { allowed, remaining: 20 - (used[key]! += +allowed) });
    } else if (kind < 10) {
      const both = [key, keys[(keys.indexOf(key) + 1) % 3]!];
      const allowed = both.every((key) => used[key]! < 20);
      const decisions = both.map((key) => ({ remaining: 20 - (used[key]! += +allowed) }));
      expectOf(client.allowAll(both.map((key) => ({ key, limit: 20, windowMs: HOUR }))), {
        allowed,
        decisions,
      });
    } else if (kind < 12) {
      const refunded = Math.min(used[key]!, 2);
      used[key]! -= refunded;
      expectOf(client.refund({ ...log, newest: true, cost: 2 }), { refunded });
    } else if (kind < 13 && random.chance(0.3)) {
      used[key] = 0;
      expectOf(client.reset(log), {});
    } else if (kind < 16) expectOf(client.hit({ key }), { hits: ++hits[key]! });
    else if (kind < 19) expectOf(client.getHits({ key }), { hits: hits[key] });
    else {
      expectOf(client.resetHits({ key }), { cleared: hits[key]! > 0 });
      hits[key] = 0;
    }
    if (random.chance(0.02)) await new Promise(setImmediate);
  }
  expect(await Promise.all(got)).toMatchObject(wanted);
});

it("reads what the server holds", async () => {
  const client = clientForTest(weir.address, { namespace: "admin" });
  await client.hit({ key: "k", count: 4, timestampSeconds: 10 });
  await client.allow({ key: "k", limit: 1, windowMs: HOUR });
  expect(await client.getHits({ key: "k", timestampSeconds: 11, windowSeconds: 3, perSecond: true })).toEqual(
    {
      hits: 4,
      timestampSeconds: 11,
      series: [0, 4, 0],
    },
  );
  expect(await client.getHits({ key: "k", namespace: "" })).toMatchObject({ hits: 0 });
  expect(await client.inspect({ key: "k" })).toMatchObject({
    counter: { hits: 4 },
    logs: [{ throttled: true }],
  });
  await client.hit({ key: "now" });
  expect(await client.topKeys()).toMatchObject({ counters: [{ key: "now" }], logs: [{ key: "k" }] });
  expect((await client.getStatus()).shards).toHaveLength(16);
  expect(await client.health()).toEqual({ serving: true });
});

describe("a caller's mistake", () => {
  const good = { key: "good", limit: 1000, windowMs: HOUR };

  it.each([
    [{ ...good, cost: NaN }, "cost is NaN"],
    [{ ...good, cost: 1.5 }, "cost is 1.5"],
    [{ ...good, limit: -1 }, "limit is -1"],
    [{ ...good, limit: "5" }, "limit is of type string"],
    [{ ...good, limit: 5n }, "limit is of type bigint"],
    [{ ...good, cost: null }, "cost is null"],
    [{ ...good, key: 7 }, "key is of type number"],
    [{ ...good, key: "\ud800" }, "key is not valid UTF-8"],
    [{ ...good, key: "k".repeat(5_000_000) }, "key is 5000000 bytes long"],
    [{ ...good, mode: "PEEK" }, "mode must be"],
    [{ ...good, shadow: "false" }, "shadow is of type string"],
    [{ key: "k", limit: 1 }, "window_ms is 0"],
    [{ ...good, costs: 50 }, '"costs" is not a field'],
    [{ ...good, mod: "peek" }, '"mod" is not a field'],
    [{ key: "k", policy: "missing" }, '"missing"'],
    [{ key: "k", rules: { limit: 1 } }, "rules is of type object"],
    [{ key: "k", rules: [undefined] }, "rules[0] is of type undefined"],
    [{ key: "k", rules: [{ limit: 1, window: 5 }] }, '"window" is not a field of rules[0]'],
    [{ key: "k", rules: [{ limit: 1, period: "monthly" }] }, "one of minute, hour, day, week, month, year"],
    [{ key: "k", rules: [{ limit: 1, period: "day", timezone: "Mars/Tharsis" }] }, '"Mars/Tharsis"'],
    [{ key: "k", rules: [{ limit: 1, windowMs: 1, lockoutMs: ["1h"] }] }, "rules[0].lockoutMs[0] is of type"],
    [{ ...good, requestId: 7 }, "requestId is of type number"],
    [{ ...good, periodAnchorMs: new Date() }, "periodAnchorMs is of type object"],
    ["key", "the argument is of type string"],
    [undefined, "the argument is of type undefined"],
  ])("rejects that call alone, even when failing open (%#)", async (check, message) => {
    const client = clientForTest(weir.address, { onOutage: "allow" });
    const [before, bad, after] = await Promise.allSettled(
      [good, check, good].map((item) => client.allow(item as never)),
    );
    expect(bad).toMatchObject({ reason: expect.any(WeirError) });
    expect(bad).toMatchObject({ reason: { message: expect.stringContaining(message) } });
    expect([before, after]).toMatchObject(times(2, () => ({ value: { allowed: true, error: undefined } })));
  });

  it("in a field's name is an error in every method, and in the options", async () => {
    const client = clientForTest(weir.address, { onOutage: "allow" });
    const wrong = <Fields>(fields: Fields) => ({ ...fields, wrong: 1 });
    const key = { key: "good" };
    const calls = [
      client.allowAll([good, wrong(good)]),
      client.acquire(wrong(good)),
      client.refund(wrong({ ...good, newest: true as const })),
      client.reset(wrong(good)),
      client.withReservation(wrong(good), () => 1),
      client.settle(wrong({ ...key, requestId: "r" })),
      client.renew(wrong({ ...key, requestId: "r" })),
      client.setOverride(wrong({ ...key, policy: "p", blocked: true })),
      client.deleteOverride(wrong({ ...key, policy: "p" })),
      client.listOverrides(wrong({ policy: "p" })),
      client.forgetNamespace(wrong({ namespace: "n" })),
      client.hit(wrong(key)),
      client.getHits(wrong(key)),
      client.resetHits(wrong(key)),
      client.inspect(wrong(key)),
      client.topKeys(wrong({ count: 1 })),
      client.allow(good, wrong({ timeoutMs: 1000 })),
      client.getStatus(wrong({ timeoutMs: 1000 })),
    ];
    const reason = { reason: "INVALID_FIELD", message: expect.stringContaining('"wrong" is not a field') };
    expect(await Promise.allSettled(calls)).toMatchObject(calls.map(() => ({ reason })));
  });

  it("in a joint check fails only that check", async () => {
    const client = clientForTest(weir.address, { onOutage: "allow" });
    const results = await Promise.allSettled([
      client.allowAll(times(10_001, () => good)),
      client.allowAll(times(5000, () => ({ ...good, key: "k".repeat(1024) }))),
      client.allowAll(times(101, () => ({ key: "k", policy: "any", detail: true }))),
      client.allowAll([good, { key: "k", policy: "missing" }]),
      client.allow(good),
    ]);
    expect(results).toMatchObject([
      ...["BATCH_TOO_LARGE", "MESSAGE_TOO_LARGE", "BATCH_TOO_LARGE", "POLICY_NOT_FOUND"].map((reason) => ({
        reason: { reason },
      })),
      { value: { allowed: true, error: undefined } },
    ]);
  });

  it.each([
    ["http://127.0.0.1:1", {}, "is not HOST:PORT"],
    ["127.0.0.1", {}, "is not HOST:PORT"],
    ["127.0.0.1:70000", {}, "is not HOST:PORT"],
    [undefined, {}, "is not HOST:PORT"],
    [[], {}, "at least one address"],
    ["127.0.0.1:1", { timeoutMs: 0 }, "timeoutMs is 0"],
    ["127.0.0.1:1", { timeout: 5 }, '"timeout" is not a field'],
    ["127.0.0.1:1", { tls: { servername: "weir" } }, '"servername" is not a field'],
    ["127.0.0.1:1", { onOutage: "open" }, "onOutage must be"],
    ["127.0.0.1:1", { token: "two words" }, /^the token must be visible ASCII with no spaces$/],
    ["127.0.0.1:1", { tls: { ca: "ca.pem" } }, "PEM"],
  ])("in the settings throws at once (%#)", (address, options, message) => {
    expect(() => new WeirClient(address as never, options as never)).toThrow(message);
  });
});

it("never sends a call that was aborted while queued", async () => {
  const client = clientForTest(weir.address);
  const key = "unsent";
  await client.hit({ key });
  const controller = new AbortController();
  const { signal } = controller;
  const calls = Promise.allSettled([
    ...times(20, () => client.hit({ key }, { signal })),
    client.resetHits({ key }, { signal }),
  ]);
  controller.abort("stop");
  expect(await calls).toMatchObject(times(21, () => ({ reason: "stop" })));
  expect(await client.getHits({ key })).toMatchObject({ hits: 1 });
});

it("bounds its queue", async () => {
  const client = clientForTest(weir.address, { maxPendingCalls: 3 });
  const results = await Promise.allSettled(times(4, () => client.hit({ key: "bounded" })));
  expect(results.slice(2)).toMatchObject([
    { value: { hits: 3 } },
    { reason: { reason: "NOT_SERVING", code: 8 } },
  ]);
  expect(await client.hit({ key: "bounded" })).toMatchObject({ hits: 4 });
});

it("finishes the calls already made when it is closed, and takes no more", async () => {
  const client = clientForTest(weir.address, { onOutage: "allow" });
  const last = client.hit({ key: "closing" });
  await client.close();
  expect(await last).toMatchObject({ hits: 1 });
  await expect(client.allow({ key: "closing", limit: 1, windowMs: 1 })).rejects.toThrow("closed");
});
