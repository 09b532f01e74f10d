import { describe, expect, it } from "vitest";
import { Finding, Verdict } from "../../generated/weir/peer/v1/peer.js";
import {
  AllowRequest,
  Period,
  RefundRequest,
  RenewRequest,
  ResetRequest,
  SettleRequest,
} from "../../generated/weir/v1/rate_limiter.js";
import { START_MS } from "../support/manual-clock.js";
import { isWaiting, open } from "./voting.js";

const { VERDICT_COMMIT: COMMIT, VERDICT_REFUSE: REFUSE } = Verdict;
const SLIDING = { limit: 2, windowMs: 60_000 };
const BUCKET = { ...SLIDING, burst: 2 };
const CALENDAR = { limit: 2, period: Period.PERIOD_DAY };
const LEASE = { limit: 2, leaseMs: 60_000 };
const LOCKING = { ...SLIDING, lockoutMs: [3_600_000] };

let lastId = 0;
const under = (rule: object, fields = {}) =>
  AllowRequest.create({ key: "k", rules: [rule], requestId: `${++lastId}`, ...fields });

describe.each([SLIDING, BUCKET, CALENDAR, LEASE])("room that is held under %j", (rule) => {
  it.each([COMMIT, REFUSE])(
    "keeps only the check that needs it waiting for the verdict (%i)",
    async (verdict) => {
      const { prepare, allow } = await open();
      const vote = await prepare(under(rule));
      expect(await allow(under(rule))).toMatchObject({ allowed: true, remaining: 1 });
      const last = allow(under(rule));
      expect(await isWaiting(last)).toBe(true);
      expect(await vote.finish(verdict)).toMatchObject({ allowed: verdict === COMMIT });
      expect(await last).toMatchObject({ allowed: verdict === REFUSE, remaining: 0 });
    },
  );

  it("is charged once for two copies of a batch, and a third is replayed", async () => {
    const { prepare, allow } = await open();
    const request = under(rule);
    const copies = [await prepare(request), await prepare(request)];
    const third = allow(request);
    expect(await copies[1]!.finish(COMMIT)).toMatchObject({
      responses: [{ allowed: true, replayed: false }],
    });
    expect(await copies[0]!.finish(COMMIT)).toMatchObject({ responses: [{ allowed: true, replayed: true }] });
    expect(await third).toMatchObject({ allowed: true, replayed: true });
    await prepare(request);
    expect(await allow(under(rule))).toMatchObject({ allowed: true, remaining: 0 });
  });
});

it.each([SLIDING, BUCKET, CALENDAR])("books a waiter behind the room that is held under %j", async (rule) => {
  const { prepare, allow, clock } = await open();
  clock.ms += 86_400_000 - (START_MS % 86_400_000) - 60_000;
  const vote = await prepare(under(rule));
  const booking = allow(under(rule, { cost: 2, maxWaitMs: 60_000 }));
  expect(await vote.finish(COMMIT)).toMatchObject({ allowed: true });
  expect(await booking).toMatchObject({ allowed: true, waitMs: rule === BUCKET ? 30_000 : 60_000 });
});

it("commits in the period of the vote, whatever anchor comes meanwhile", async () => {
  const { prepare, allow, clock } = await open();
  const periodAnchorMs = START_MS + 5;
  await allow(under(CALENDAR, { periodAnchorMs }));
  const vote = await prepare(under(CALENDAR, { periodAnchorMs }));
  const other = allow(under(CALENDAR));
  clock.ms += 10;
  expect(await vote.finish(COMMIT)).toMatchObject({ responses: [{ allowed: true, remaining: 0 }] });
  expect(await other).toMatchObject({ allowed: false });
});

it("commits a slot though another is renewed meanwhile", async () => {
  const { prepare, allow, owner, clock } = await open();
  await allow(under(LEASE, { requestId: "first" }));
  const vote = await prepare(under(LEASE));
  clock.ms += 10;
  expect(await owner.run("renew", RenewRequest.create({ key: "k", requestId: "first" }))).toMatchObject({
    renewed: true,
  });
  expect(await vote.finish(COMMIT)).toMatchObject({ responses: [{ allowed: true, remaining: 0 }] });
});

describe("a lock-out spoils no commit", () => {
  it("if a check starts it", async () => {
    const { prepare, allow } = await open();
    const vote = await prepare(under(LOCKING));
    const breach = allow(under(LOCKING, { cost: 3 }));
    expect(await vote.finish(COMMIT)).toMatchObject({ allowed: true });
    expect(await breach).toMatchObject({ lockedOut: true });
  });

  it("if a batch that could not vote starts it", async () => {
    const { prepare } = await open();
    const [vote, unsure] = [await prepare(under(LOCKING)), await prepare(under(LOCKING, { cost: 3 }))];
    const refusal = unsure.finish(REFUSE);
    expect(await vote.finish(COMMIT)).toMatchObject({ allowed: true });
    expect(await refusal).toMatchObject({ responses: [{ lockedOut: true }] });
  });

  it("if a batch that has voted to refuse is about to start it", async () => {
    const { prepare } = await open();
    const refused = await prepare(under(LOCKING, { cost: 3 }));
    expect(await prepare(under(LOCKING))).toMatchObject({ finding: Finding.FINDING_UNSURE });
    expect(await refused.finish(REFUSE)).toMatchObject({ responses: [{ lockedOut: true }] });
  });
});

it("records a settlement's excess after the room that is held", async () => {
  const { prepare, allow, owner } = await open();
  await allow(under(SLIDING, { requestId: "first" }));
  const vote = await prepare(under(SLIDING));
  const settlement = owner.run("settle", SettleRequest.create({ key: "k", requestId: "first", cost: 5 }));
  expect(await vote.finish(COMMIT)).toMatchObject({ allowed: true });
  expect(await settlement).toEqual({ settled: true, replayed: false });
  expect(await allow(under({ ...SLIDING, limit: 10 }, { cost: 0 }))).toMatchObject({ remaining: 4 });
});

it("lets no other call on a key overtake a check that waits", async () => {
  const { prepare, allow, owner } = await open();
  const vote = await prepare(under(SLIDING, { cost: 2 }));
  const named = { key: "k", requestId: "waits" };
  const replies = Promise.all([
    allow(under(SLIDING, { ...named, rules: [SLIDING, LEASE], cost: 2 })),
    owner.run("renew", RenewRequest.create(named)),
    owner.run("settle", SettleRequest.create({ ...named, cost: 1 })),
    owner.run("refund", RefundRequest.create({ key: "k", rules: [SLIDING], newest: true })),
    allow(under(SLIDING)),
    owner.run("reset", ResetRequest.create({ key: "k", rules: [SLIDING] })),
    allow(under(SLIDING)),
  ]);
  await vote.finish(REFUSE);
  expect(await replies).toMatchObject([
    { allowed: true },
    { renewed: true },
    { settled: true },
    { refunded: 1 },
    { remaining: 1 },
    { cleared: true },
    { remaining: 1 },
  ]);
});

it("keeps the room that is held at a bucket's new rate when an earlier charge is refunded", async () => {
  const { prepare, allow, owner, clock } = await open();
  const [slow, fast] = [1, 100].map((limit) => ({ limit, windowMs: 100_000, burst: 10 }));
  await allow(under(slow!, { cost: 10 }));
  clock.ms += 10_000;
  const vote = await prepare(under(fast!, { cost: 10 }));
  await owner.run("refund", RefundRequest.create({ key: "k", rules: [slow!], newest: true }));
  expect(await vote.finish(COMMIT)).toMatchObject({ allowed: true });
});
