import { expect, it } from "vitest";
import { DeleteOverrideRequest, SetOverrideRequest } from "../../generated/weir/v1/admin.js";
import {
  AllowRequest,
  Mode,
  Period,
  RefundRequest,
  ResetRequest,
  SettleRequest,
  type AllowResponse,
} from "../../generated/weir/v1/rate_limiter.js";
import { validateAllow } from "../../src/api/validate.js";
import type { WeirError } from "../../src/core/errors.js";
import { nameOf, type Rule } from "../../src/core/rule.js";
import { PolicySet, type PolicyDefinition } from "../../src/policy/policy-set.js";
import { FakeDisk } from "../support/fake-disk.js";
import { openLocal } from "../support/local.js";
import { ManualClock } from "../support/manual-clock.js";
import { seeded, type Random } from "../support/random.js";
import { NaiveRules } from "./naive-rules.js";

const DAY_MS = 86_400_000;
const MAX_BYTES = 2 ** 22;

const SMALL = {
  limits: [0, 1, 2, 3, 3, 5, 7, 7, 20],
  costs: [undefined, undefined, 0, 1, 2, 3, 6],
  windows: [1, 700, 1000, 7001, 90_000],
  periods: [Period.PERIOD_MINUTE, Period.PERIOD_HOUR] as Period[],
  pauses: [0, 0, 0, 1, 20, 333, 333, 4000],
  jumps: [61_000, 600_500, 3_700_000],
};
const HUGE = {
  limits: [0, 1, 2 ** 32 + 1, 999_999_999_999_989, 1e15, 1e15],
  costs: [undefined, 0, 70_000, 2 ** 32, 333_333_333_333_331, 333_333_333_333_331, 1e15],
  windows: [1, 65_536, 3_600_001, 2 ** 32 + 1, 366 * DAY_MS],
  periods: [Period.PERIOD_DAY, Period.PERIOD_WEEK, Period.PERIOD_MONTH, Period.PERIOD_YEAR],
  pauses: [0, 0, 1, 999, 600_000, 3_000_000],
  jumps: [DAY_MS, 20 * DAY_MS, 200 * DAY_MS],
};

interface Run {
  scale: typeof SMALL;
  /** `late`: stamps go back as well as forward, and nothing is booked. */
  stamps?: "in order" | "late";
  /** Memory is full for much of the time. A lock-out may then be skipped, so there are none. */
  isStarved?: boolean;
}

/** Rules that can all stand in one request or tier, with new limits at each call. */
function ruleMaker(random: Random, { scale, isStarved }: Run) {
  const { pick, chance } = random;
  const lockoutMs = isStarved ? [] : [pick(scale.windows), pick(scale.windows), pick(scale.pauses) + 1];
  const shapes: Rule[] = [
    ...scale.windows.flatMap((windowMs) => [{ windowMs }, { windowMs, burst: 1 }]),
    ...scale.periods.map((period) => ({ period, timezone: pick(["", "Asia/Kolkata", "Europe/Berlin"]) })),
  ].flatMap((shape, index) => [
    { ...shape, lockoutMs: chance(0.2) ? lockoutMs : [] },
    { ...shape, name: `n${index}`, perRequest: chance(0.3), lockoutMs: chance(0.2) ? lockoutMs : [] },
    { ...shape, perRequest: true },
  ]);
  const few = () => [...new Set(Array.from({ length: 1 + random.below(3) }, () => pick(shapes)))];
  return {
    shapes: (): Rule[] => [...few(), ...(chance(0.25) ? [{ leaseMs: pick(scale.windows) }] : [])],
    withLimits: (rules: readonly Rule[]): Rule[] =>
      rules.map((rule) => ({
        ...rule,
        limit: pick(scale.limits),
        ...(rule.burst && { burst: pick(scale.limits) || 1 }),
      })),
  };
}

/** No wait is given as longer than 10^15 ms, and those near it are all "never". */
function rounded(reply: object) {
  const round = (name: string, value: unknown) =>
    name.endsWith("AfterMs") ? Math.min(value as number, 9e14) : value;
  return JSON.parse(JSON.stringify(reply, round)) as Record<string, unknown>;
}

type ModelRule = Record<"retryAfterMs" | "remaining" | "replenishAfterMs" | "windowMs", number> & {
  exceedsLimit: boolean;
} & Record<string, unknown>;

function expectReply(reply: AllowResponse, model: object, request: AllowRequest, step: number) {
  const { rules = [], ...expected } = rounded(model) as { rules?: ModelRule[]; shadowDenied?: boolean };
  const actual = rounded(reply);
  const at = `step ${step}: ${JSON.stringify(request)}`;
  const detail = rules.map((rule) => rounded({ ...rule, given: undefined, exceedsLimit: undefined }));
  expect(actual, at).toMatchObject({ ...expected, rules: request.detail ? detail : [] });
  if (rules.length === 0) return;
  const order = (a: ModelRule, b: ModelRule) =>
    +b.exceedsLimit - +a.exceedsLimit ||
    b.retryAfterMs - a.retryAfterMs ||
    a.remaining - b.remaining ||
    (b.replenishAfterMs || b.windowMs) - (a.replenishAfterMs || a.windowMs);
  const strictest = rules.toSorted(order)[0]!;
  if (Math.max(strictest.retryAfterMs, strictest.replenishAfterMs) === 9e14) return;
  const shown = (rule: Record<string, unknown>) =>
    ["limit", "remaining", "windowMs", "retryAfterMs", "resetAfterMs", "replenishAfterMs", "exceedsLimit"]
      .map((field) => `${field} ${String(rule[field])}`)
      .join();
  const tied = rules.filter((rule) => order(rule, strictest) === 0);
  expect(
    tied.map((rule) => [rule.given, shown({ ...rule, ...(expected.shadowDenied && { retryAfterMs: 0 }) })]),
    at,
  ).toContainEqual([actual.rule, shown(actual)]);
}

const RUNS: [string, Run][] = [
  ["small amounts", { scale: SMALL }],
  ["huge amounts", { scale: HUGE }],
  ["timestamps", { scale: SMALL, stamps: "in order" }],
  ["timestamps and huge amounts", { scale: HUGE, stamps: "in order" }],
  ["late timestamps", { scale: SMALL, stamps: "late" }],
  ["memory that is often full", { scale: SMALL, isStarved: true }],
];
/** Set MODEL_SEEDS for a longer search. */
const SEEDS = Array.from({ length: Number(process.env.MODEL_SEEDS ?? 3) }, (_, index) => index + 1);

it.each(RUNS.flatMap(([name, run]) => SEEDS.map((seed) => [name, seed, run] as const)))(
  "agrees with a naive model of every kind, through reloads, sweeps and restarts: %s, seed %i",
  async (_, seed, run) => {
    const { scale, stamps } = run;
    const random = seeded(seed * 7919 + RUNS.findIndex(([, other]) => other === run));
    const { pick, chance } = random;
    const { shapes, withLimits } = ruleMaker(random, run);
    const lists = [shapes(), shapes(), shapes(), shapes().slice(0, 1)];
    let inline = lists.map(withLimits);
    let plain = { limit: pick(scale.limits), windowMs: pick(scale.windows) };
    // What a reload does to the longest sliding window has its own tests, so that stays as it is.
    const longest = [{ limit: 1e15, windowMs: scale.windows.at(-1)! }];
    const definition = (): PolicyDefinition => ({
      name: "p",
      shadow: chance(0.1),
      rules: withLimits(shapes()),
      tiers: new Map([
        ["pro", withLimits(shapes())],
        ["long", longest],
        ["free", []],
      ]),
      overrides: new Map(),
    });

    const clock = new ManualClock();
    const model = new NaiveRules(clock, stamps !== undefined, definition());
    let disk = new FakeDisk();
    const open = () =>
      openLocal({ disk, clock, maxBytes: MAX_BYTES, policies: new PolicySet([model.policy]) });
    let local = await open();
    // The callers' time moves and the server's does not, so nothing that they stamp expires.
    let stamp = pick([0, clock.ms, 9e13]) + 100_000;
    const anchors: Record<string, number | undefined> = { a: undefined, b: 1_706_704_496_789 };
    const sent: { request: AllowRequest; timestampMs: number }[] = [];
    const refunds: RefundRequest[] = [];
    const recent = <Item>(items: Item[]) => pick(items.slice(-pick([2, 20])));
    const id = () => `r${random.below(chance(0.1) ? 5 : 1e9)}`;

    const check = (isTogether: boolean) => {
      const key = pick(["a", "a", "b"]);
      const tier = pick(["", "", "", "pro", "pro", "free", "long"]);
      const rules = pick(inline);
      const usage = pick([{ policy: "p", tier }, { policy: "p", tier }, { rules }, { rules }, plain]);
      const tiers = [model.policy.rules, ...model.policy.tiers.values()].flat();
      const hasLease = ("policy" in usage ? tiers : "rules" in usage ? rules : []).some((r) => r.leaseMs);
      const mode = isTogether ? 0 : pick<Mode>([0, 0, 0, 0, 0, Mode.MODE_PEEK, Mode.MODE_RECORD]);
      const mayWait = !isTogether && !hasLease && mode !== Mode.MODE_RECORD && stamps !== "late";
      const lateMs = stamps === "late" && !isTogether ? pick([0, 0, 1, 900, 59_000, 70_000]) : 0;
      const request = AllowRequest.create({
        ...(usage as object),
        key,
        mode,
        cost: pick(scale.costs),
        timestampMs: stamps && stamp - lateMs,
        periodAnchorMs: anchors[key],
        shadow: !isTogether && chance(0.05),
        maxWaitMs: mayWait ? pick([0, 0, 0, 500, 5000, 100_000, 3_600_000]) : 0,
        detail: chance(0.6),
        requestId: hasLease || chance(0.3) ? id() : "",
      });
      validateAllow(request);
      return request;
    };

    /** A write that finds no room must change nothing, so the model does not hear of it. */
    let noRoom = 0;
    const hadRoom = (reply: object) => {
      const { reason = "" } = (reply as Partial<AllowResponse>).error ?? {};
      const lacked =
        reason === "MEMORY_FULL" ? run.isStarved : reason === "TOTAL_TOO_LARGE" && scale === HUGE;
      if (lacked) noRoom++;
      return !lacked;
    };
    const outcome = (reply: Promise<object>) =>
      reply.catch(({ reason }: WeirError) => ({ error: { reason } }));
    const compare = async (reply: Promise<object>, expected: () => object, step: number) => {
      const actual = await outcome(reply);
      if (hadRoom(actual)) expect(actual, `step ${step}`).toMatchObject(expected());
    };

    const allow = async (request: AllowRequest, step: number) => {
      const [reply] = await local.allow([request]);
      if (!hadRoom(reply!)) return;
      expectReply(reply!, model.allow(request), request, step);
      if (!reply!.error) sent.push({ request, timestampMs: reply!.timestampMs });
    };

    const allowTogether = async (step: number) => {
      const requests = [check(true), check(true), check(true)].slice(random.below(2));
      const named = requests.filter(({ requestId }) => requestId !== "");
      if (new Set(named.map(({ requestId }) => requestId)).size < named.length) return;
      // A batch reads each usage once, so its items must agree on what a bucket's rate or a lease is.
      const ways = new Set(requests.map(({ policy, tier, rules }) => policy + tier + JSON.stringify(rules)));
      if (ways.size > 2 || new Set(requests.map(({ policy }) => policy)).size < ways.size) return;
      if (model.policy.shadow || requests.some((request) => model.isReused(request))) return;
      const replies = await outcome(local.allow(requests, true));
      if (!hadRoom(replies)) return;
      const expected = model.refuseTogether(requests) ?? requests.map((request) => model.allow(request));
      requests.forEach((request, at) =>
        expectReply((replies as AllowResponse[])[at]!, expected[at]!, request, step),
      );
    };

    const amend = async (step: number) => {
      const { request, timestampMs } = recent(sent);
      const { key, requestId } = request;
      if (requestId !== "" && chance(0.7)) {
        // A stamped log with bookings has no present at which to record an excess.
        const cost = stamps === "in order" ? pick([undefined, 0]) : pick(scale.costs);
        const ending = SettleRequest.create({ key, requestId, cost });
        return chance(0.6)
          ? compare(local.owner.run("settle", ending), () => model.settle(ending), step)
          : compare(local.owner.run("renew", ending), () => model.renew(ending), step);
      }
      const when = chance(0.2) ? { newest: true } : { admittedAtMs: timestampMs };
      const terms = { cost: pick([request.cost, ...scale.costs]), wholeRequest: chance(0.2), ...when };
      refunds.push(RefundRequest.create({ ...request, ...terms, requestId: chance(0.3) ? id() : "" }));
      const refund = chance(0.9) ? refunds.at(-1)! : recent(refunds);
      return compare(local.owner.run("refund", refund), () => model.refund(refund), step);
    };

    const override = async (step: number) => {
      const target = DeleteOverrideRequest.create({ key: pick(["a", "b"]), policy: "p" });
      if (chance(0.5)) {
        return compare(
          local.owner.run("deleteOverride", target),
          () => model.deleteOverride(target.key),
          step,
        );
      }
      const limits = { [nameOf(pick(model.policy.rules))]: pick(scale.limits) };
      const terms = pick([{ limits }, { limits }, { tier: "pro" }, { unlimited: true }, { blocked: true }]);
      const request = SetOverrideRequest.create({ ...target, ...terms, ttlMs: pick([0, ...scale.windows]) });
      if (hadRoom(await outcome(local.owner.run("setOverride", request)))) model.setOverride(request);
    };

    for (let step = 0; step < 600; step++) {
      const pauseMs = chance(0.02) ? pick(scale.jumps) : pick(scale.pauses);
      if (stamps) stamp += pauseMs;
      else clock.ms += pauseMs;
      const { memory } = local;
      const ballast = run.isStarved && chance(0.4) ? MAX_BYTES : 0;
      memory.usedBytes += ballast;
      await allow(check(false), step);
      const again = sent.length > 0 && chance(0.15) ? recent(sent).request : undefined;
      // A reload may have given the policy a lease, which forbids waiting.
      if (again?.requestId && stamps !== "in order" && !(again.policy && again.maxWaitMs)) {
        await allow(again, step);
      }
      if (chance(0.3)) await allowTogether(step);
      if (sent.length > 0 && chance(0.4)) await amend(step);
      if (chance(0.03)) await override(step);
      if (chance(0.02)) {
        const request = ResetRequest.create(check(false));
        await local.owner.run("reset", request);
        model.reset(request);
      }
      memory.usedBytes -= ballast;

      if (chance(0.02)) [inline, plain] = [lists.map(withLimits), { ...plain, limit: pick(scale.limits) }];
      if (chance(0.02)) local.reload(new PolicySet([(model.policy = definition())]));
      if (chance(0.05)) local.sweep();
      if (chance(0.02)) local.ledger.snapshot().catch(() => undefined);
      if (chance(0.02)) {
        disk = new FakeDisk(disk.contents());
        await local.ledger.close();
        local = await open();
      }
    }
    if (run.isStarved) expect(noRoom).toBeGreaterThan(10);

    if (scale === SMALL) {
      for (const key of ["a", "b"]) {
        await local.owner.run("deleteOverride", { namespace: "", key, policy: "p" });
      }
      clock.ms += 30 * DAY_MS;
      local.sweep();
      expect(local.keys()).toBe(0);
    }
    await local.ledger.close();
    expect(local.memory.usedBytes).toBe(0);
  },
);
