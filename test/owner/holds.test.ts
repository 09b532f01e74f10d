import { afterEach, beforeEach, expect, it, onTestFinished, vi } from "vitest";
import { Finding, Verdict } from "../../generated/weir/peer/v1/peer.js";
import { AllowRequest, ResetRequest } from "../../generated/weir/v1/rate_limiter.js";
import { HOLD_MS } from "../../src/core/bounds.js";
import { Memory } from "../../src/core/memory.js";
import { ALL_SHARDS } from "../../src/core/shard-of.js";
import { NO_JOURNAL } from "../../src/journal/journal.js";
import { ShardHost } from "../../src/owner/shard-host.js";
import type { StoreResources } from "../../src/owner/store.js";
import { Tally } from "../../src/owner/tally.js";
import { PolicySet } from "../../src/policy/policy-set.js";
import { SILENT } from "../support/local.js";
import { ManualClock } from "../support/manual-clock.js";
import { callsOn, isWaiting, open } from "./voting.js";

beforeEach(() => void vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "performance"] }));
afterEach(() => void vi.useRealTimers());

const { VERDICT_COMMIT: COMMIT, VERDICT_REFUSE: REFUSE } = Verdict;
const item = (fields = {}) => AllowRequest.create({ key: "k", limit: 2, windowMs: 60_000, ...fields });

it.each([
  [COMMIT, false],
  [REFUSE, true],
])("makes only the check that needs the held room wait for the verdict (%i)", async (verdict, allowed) => {
  const { prepare, allow } = await open();
  const vote = await prepare(item());
  expect(await allow(item({ cost: 3 }))).toMatchObject({ allowed: false });
  expect(await allow(item())).toMatchObject({ allowed: true, remaining: 1 });
  expect(await allow(item({ mode: 1 }))).toMatchObject({ allowed: true, remaining: 1 });
  const last = allow(item());
  expect(await isWaiting(last)).toBe(true);
  expect(await allow(item({ key: "other" }))).toMatchObject({ allowed: true });
  await vote.finish(verdict);
  expect(await last).toMatchObject({ allowed, remaining: 0 });
});

it.each([{ mode: 2, cost: 5 }, { limit: 9, cost: 2 }, { timestampMs: 2e12 }])(
  "lets nothing spoil a commit: %o",
  async (fields) => {
    const { prepare, allow } = await open();
    const vote = await prepare(item({ timestampMs: "timestampMs" in fields ? 0 : undefined }));
    const other = allow(item(fields));
    expect(await vote.finish(COMMIT)).toMatchObject({ allowed: true });
    expect((await other).error).toBeUndefined();
  },
);

it("lets a hold expire, and judges its late commit afresh", async () => {
  const { prepare, allow } = await open();
  const [first, second] = [await prepare(item()), await prepare(item())];
  const [waiting, gone] = [allow(item()), allow(item(), performance.now() + 100)];
  await vi.advanceTimersByTimeAsync(HOLD_MS);
  expect(await waiting).toMatchObject({ allowed: true });
  expect(await gone).toMatchObject({ error: { reason: "DEADLINE_PASSED" } });
  expect(await first.finish(COMMIT)).toMatchObject({ allowed: true });
  expect(await second.finish(COMMIT)).toMatchObject({ allowed: false });
});

it("writes nothing and keeps no memory for a part that is not committed", async () => {
  const append = vi.fn(() => Promise.resolve());
  const { prepare, keys, ledger } = await open({ journal: { ...NO_JOURNAL, append } });
  await ledger.committed();
  append.mockClear();
  const vote = await prepare(item());
  expect(await vote.finish(REFUSE)).toMatchObject({ responses: [{ allowed: false, remaining: 2 }] });
  expect([append.mock.calls.length, keys()]).toEqual([0, 0]);
});

it("commits after a reset, and under the policy of the vote after a reload", async () => {
  const policiesOf = (limit: number) =>
    new PolicySet([
      {
        name: "p",
        shadow: false,
        rules: [{ limit, windowMs: 1000 }],
        tiers: new Map(),
        overrides: new Map(),
      },
    ]);
  const { prepare, allow, reload, owner } = await open({ policies: policiesOf(2) });
  const request = AllowRequest.create({ key: "k", policy: "p" });
  await allow(request);
  const vote = await prepare(request);
  await owner.run("reset", ResetRequest.create({ key: "k", policy: "p" }));
  reload(policiesOf(0));
  expect(await vote.finish(COMMIT)).toMatchObject({ responses: [{ allowed: true, limit: 2, remaining: 1 }] });
});

it("keeps the cause of a refusal, and charges no shadow item, if room has come since the vote", async () => {
  const { prepare, allow, owner } = await open();
  await allow(item({ cost: 2 }));
  const [refused, shadow] = [await prepare(item()), await prepare(item({ shadow: true }))];
  await owner.run("reset", ResetRequest.create({ key: "k", windowMs: 60_000 }));
  expect(await refused.finish(REFUSE)).toMatchObject({ allowed: false, retryAfterMs: 60_000 });
  expect(await shadow.finish(COMMIT)).toMatchObject({ responses: [{ shadowDenied: true }] });
  expect(await allow(item({ cost: 0 }))).toMatchObject({ remaining: 2 });
});

it("is unsure of a refusal that a commit would undo, by leaving a shadow item no room", async () => {
  const { prepare } = await open();
  await prepare(item());
  expect(await prepare(item({ shadow: true, cost: 2 }), item())).toMatchObject({
    finding: Finding.FINDING_UNSURE,
  });
});

it("finds a want of memory at the vote, and never at the commit", async () => {
  const { prepare, allow, sweep } = await open({ maxBytes: 256 * 1024 });
  const vote = await prepare(item({ key: "k".repeat(900) }));
  sweep();
  for (let n = 0; !(await allow(item({ key: `${n}`.padEnd(500) }))).error;) n++;
  expect(await prepare(item({ key: "j".repeat(900) }))).toMatchObject({
    hold: 0,
    error: { reason: "MEMORY_FULL" },
  });
  expect(await vote.finish(COMMIT)).toMatchObject({ allowed: true });
});

it("bounds the memory of what is held and of what waits", async () => {
  const { prepare, owner } = await open();
  const large = (name: string) =>
    Array.from({ length: 10_000 }, () => item({ key: name.padEnd(300), limit: 10_000 }));
  const vote = await prepare(...large("a"));
  expect(await prepare(...large("b"))).toMatchObject({ finding: Finding.FINDING_UNSURE });
  const allow = () => owner.run("allow", { requests: large("a"), allOrNothing: true });
  const waiting = allow();
  await expect(allow()).rejects.toMatchObject({ reason: "MEMORY_FULL" });
  await vote.finish(REFUSE);
  expect(await waiting).toMatchObject({ allowed: true });
});

async function openHost() {
  const lease = { isHeld: true };
  const resources = {
    memory: new Memory(2 ** 24),
    clock: new ManualClock(),
    logger: SILENT,
    tally: new Tally(),
  };
  const host = new ShardHost({
    resources: resources as unknown as StoreResources,
    windows: () => new Map([["", 300_000]]),
    hasLease: () => lease.isHeld,
    onChange: () => undefined,
    onFailure: () => undefined,
  });
  onTestFinished(() => host.releaseAll());
  await host.take(ALL_SHARDS, NO_JOURNAL);
  const context = { deadline: Infinity, term: host.terms.get(0)! };
  return { host, lease, context, ...callsOn(host, context) };
}

it("hands a shard over only once its holds have their verdicts, and gives no more meanwhile", async () => {
  const { host, context, prepare, allow } = await openHost();
  const vote = await prepare(item({ cost: 2 }));
  const waiting = allow(item());
  host.give(0);
  const requests = [item({ key: "other" })];
  expect(await prepare(...requests)).toMatchObject({ finding: Finding.FINDING_UNSURE });
  const next = host.run("prepareInTurn", { requests, sinceMs: 0 }, context).catch((error: unknown) => error);
  expect(await vote.finish(COMMIT)).toMatchObject({ allowed: true });
  expect(await waiting).toMatchObject({ allowed: false });
  expect(await next).toMatchObject({ reason: "NOT_SERVING" });
  expect(host.terms.get(0) ?? 0).toBe(0);
});

it.each(["shard", "lease"])("decides no waiting check once the %s is lost", async (lost) => {
  const { host, lease, prepare, allow } = await openHost();
  await prepare(item({ cost: 2 }));
  const waiting = allow(item());
  if (lost === "shard") host.keepOnly([]);
  else lease.isHeld = false;
  vi.advanceTimersByTime(lost === "shard" ? 0 : HOLD_MS);
  expect(await waiting).toMatchObject({ error: { reason: "NOT_SERVING" } });
});
