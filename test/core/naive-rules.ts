// docs/rules.md, docs/retries.md and docs/overrides.md, for keys that are always stamped or never.
import type { SetOverrideRequest } from "../../generated/weir/v1/admin.js";
import {
  Mode,
  type AllowRequest,
  type RefundRequest,
  type RenewRequest,
  type ResetRequest,
  type SettleRequest,
} from "../../generated/weir/v1/rate_limiter.js";
import { periodAt } from "../../src/core/period.js";
import { kindOf, nameOf, type Rule } from "../../src/core/rule.js";
import type { PolicyDefinition } from "../../src/policy/policy-set.js";
import type { ManualClock } from "../support/manual-clock.js";
import { Bucket, Calendar, firstWait, Sliding, Slots, type Usage } from "./naive-usage.js";

const KINDS = { sliding: Sliding, bucket: Bucket, calendar: Calendar, concurrency: Slots };
/** Ten minutes, and the second by which everything outlives its time. */
const RECEIPT_MS = 601_000;
const REUSED = { error: { reason: "REQUEST_ID_REUSED" } };

/** A rule, and the names of what it counts in. One that is not judged is charged for the sake of another tier. */
interface Bound {
  rule: Rule;
  usage: string;
  lock: string;
  isJudged: boolean;
}

interface Receipt {
  request: AllowRequest | RefundRequest;
  answer: object;
  keptUntil: number;
  admittedAt?: number;
  isSettled?: boolean;
  /** `end` is in the key's time, and `runsOutAt` in the server's. */
  lease?: { ms: number; end: number; runsOutAt: number } | undefined;
}

const countsRequests = (rule: Rule) => Boolean(rule.perRequest || rule.leaseMs);
const amountFor = (rule: Rule, cost: number) => (countsRequests(rule) ? 1 : cost);
const once = (bounds: Bound[]) =>
  bounds.filter((b, at) => bounds.findIndex((o) => o.usage === b.usage) === at);

function inPolicy(key: string, rules: readonly Rule[]): Bound[] {
  const unnamed = rules.filter(({ name, lockoutMs }) => !name && lockoutMs?.length);
  return rules.map((rule) => {
    const buckets = rules.filter((other) => other.burst && countsRequests(other) === countsRequests(rule));
    const rank = buckets.sort((a, b) => b.windowMs! - a.windowMs!).indexOf(rule);
    const usage = [key, "policy", kindOf(rule), countsRequests(rule), rule.period, rank].join();
    return { rule, usage, lock: [key, "policy", rule.name || unnamed.indexOf(rule)].join(), isJudged: true };
  });
}

function inline(key: string, { rules, windowMs, limit }: ResetRequest & { limit?: number | undefined }) {
  return (rules.length > 0 ? rules : [{ limit, windowMs }]).map((rule: Rule): Bound => {
    const usage = [key, kindOf(rule), rule.windowMs, rule.period || 0, nameOf(rule), countsRequests(rule)];
    return { rule, usage: usage.join(), lock: usage.join(), isJudged: true };
  });
}

export class NaiveRules {
  private readonly usages = new Map<string, Usage>();
  private readonly locks = new Map<string, { start: number; end: number; breaches: number }>();
  private readonly receipts = new Map<string, Receipt>();
  private readonly overrides = new Map<string, SetOverrideRequest & { endsAt: number }>();

  constructor(
    private readonly clock: ManualClock,
    private readonly isStamped: boolean,
    public policy: PolicyDefinition,
  ) {}

  /** The reply, with every rule in `rules` whether or not it asked for detail. */
  allow(request: AllowRequest): object {
    const { cost = 1, mode, requestId, timestampMs = this.clock.ms } = request;
    const bounds = this.boundsOf(request);
    const receipt = mode === Mode.MODE_PEEK ? undefined : this.receiptOf(request);
    if (receipt) return this.replay(receipt, request);
    const present = this.presentOf(bounds);
    if (timestampMs < present - 60_000) return { error: { reason: "TIMESTAMP_TOO_OLD" } };
    const arrival = Math.max(timestampMs, present);
    const turn = this.turnOf(bounds, arrival);
    const judged = bounds.filter(({ isJudged }) => isJudged);
    const usagesAt = (time: number) => judged.map((bound) => this.view(bound, request, time, bounds));

    const before = usagesAt(arrival);
    const waitMs = Math.max(0, ...before.map(({ retryAfterMs }) => retryAfterMs));
    const isShadow = request.shadow || (request.policy !== "" && this.policy.shadow);
    const fits = !before.some((rule) => rule.exceedsLimit) && waitMs <= (isShadow ? 0 : request.maxWaitMs);
    const writes = mode !== Mode.MODE_PEEK && bounds.some(({ rule }) => amountFor(rule, cost) > 0);
    const isCharged = writes && (fits || mode === Mode.MODE_RECORD);
    const time = fits ? arrival + waitMs : isCharged ? turn : arrival;
    const booked = fits ? this.ifCharged(isCharged ? bounds : [], request, time, usagesAt) : [];
    if (writes && !fits && !isShadow) this.startLocks(judged, cost, arrival, turn);
    if (isCharged) this.charge(bounds, request, arrival, time);

    const leaseMs = (isCharged && bounds.find(({ rule }) => rule.leaseMs)?.rule.leaseMs) || 0;
    const rules = fits ? booked.map((rule) => ({ ...rule, retryAfterMs: 0 })) : usagesAt(arrival);
    const answer = {
      allowed: fits || isShadow,
      shadowDenied: !fits && isShadow,
      lockedOut: rules.some(({ lockedOut }) => lockedOut),
      timestampMs: time,
      waitMs: fits ? waitMs : 0,
      leaseMs,
      replayed: false,
      rules,
    };
    if (isCharged && requestId !== "") {
      const doneAt = this.clock.ms + time - arrival + leaseMs;
      const lease = leaseMs ? { ms: leaseMs, end: time + leaseMs, runsOutAt: doneAt } : undefined;
      this.keep(request, { request, answer, keptUntil: doneAt + RECEIPT_MS, admittedAt: time, lease });
    }
    return answer;
  }

  /** The replies to an all-or-nothing batch if it is refused, having started its lock-outs; or nothing. */
  refuseTogether(requests: AllowRequest[]): object[] | undefined {
    const judge = (startsLocks: boolean) => {
      const asked = new Map<string, number>();
      return requests.map((request) => {
        const receipt = this.receiptOf(request);
        if (receipt) return { fits: true, answer: { ...this.replay(receipt, request), allowed: false } };
        const bounds = this.boundsOf(request);
        const time = request.timestampMs ?? this.clock.ms;
        const { cost = 1 } = request;
        for (const { usage, rule } of once(bounds)) {
          asked.set(usage, (asked.get(usage) ?? 0) + amountFor(rule, cost));
        }
        const judged = bounds.filter(({ isJudged }) => isJudged);
        const rules = judged.map((bound) => this.view(bound, request, time, bounds, asked.get(bound.usage)));
        if (startsLocks) this.startLocks(judged, cost, time, this.turnOf(bounds, time), asked);
        const fits = rules.every(({ retryAfterMs }) => retryAfterMs === 0);
        return { fits, answer: { allowed: false, timestampMs: time, leaseMs: 0, rules } };
      });
    };
    return judge(true).every(({ fits }) => fits) ? undefined : judge(false).map(({ answer }) => answer);
  }

  isReused(request: AllowRequest) {
    const receipt = this.receiptOf(request);
    return receipt !== undefined && this.replay(receipt, request) === REUSED;
  }

  refund(request: RefundRequest): object {
    const receipt = this.receiptOf(request);
    if (receipt) return this.replay(receipt, request);
    const { admittedAtMs, cost, wholeRequest } = request;
    const bounds = this.everyBoundOf(request);
    const isBooking = !this.isStamped && (admittedAtMs ?? 0) > this.clock.ms;
    const isWhole = wholeRequest || cost === undefined || bounds.every(({ rule }) => countsRequests(rule));
    const refunded = this.giveBack(bounds, admittedAtMs, cost ?? 1, isWhole || isBooking);
    const answer = { refunded, replayed: false };
    if (refunded > 0) this.keep(request, { request, answer, keptUntil: this.clock.ms + RECEIPT_MS });
    return answer;
  }

  reset(request: ResetRequest) {
    for (const { usage, lock } of this.everyBoundOf(request)) {
      this.usages.delete(usage);
      this.locks.delete(lock);
    }
  }

  settle(request: SettleRequest) {
    const receipt = this.receiptOf(request);
    if (receipt?.admittedAt === undefined) return { settled: false, replayed: false };
    if (receipt.isSettled) return { settled: true, replayed: true };
    const first = receipt.request as AllowRequest;
    const excess = request.cost === undefined ? 0 : request.cost - (first.cost ?? 1);
    if (excess < 0) this.giveBack(this.everyBoundOf(first), receipt.admittedAt, -excess, false);
    if (excess > 0) {
      const bounds = this.boundsOf(first);
      const costs = bounds.filter(({ rule }) => !countsRequests(rule));
      const arrival = Math.max(first.timestampMs ?? this.clock.ms, this.presentOf(costs, bounds));
      this.charge(costs, { ...first, cost: excess }, arrival, this.turnOf(costs, arrival));
    }
    if (receipt.lease) this.slotsOf(first)?.release(receipt.lease.end);
    Object.assign(receipt, { isSettled: true, lease: undefined, keptUntil: this.clock.ms + RECEIPT_MS });
    return { settled: true, replayed: false };
  }

  renew(request: RenewRequest) {
    const receipt = this.receiptOf(request);
    const lease = receipt?.lease;
    const slots = lease && lease.runsOutAt > this.clock.ms && this.slotsOf(receipt.request);
    if (!lease || !slots || !slots.release(lease.end)) return { renewed: false, leaseMs: 0 };
    lease.end += this.clock.ms + lease.ms - lease.runsOutAt;
    lease.runsOutAt = this.clock.ms + lease.ms;
    receipt.keptUntil = lease.runsOutAt + RECEIPT_MS;
    slots.ends.push(lease.end);
    return { renewed: true, leaseMs: lease.ms };
  }

  setOverride(request: SetOverrideRequest) {
    this.overrides.set(request.key, { ...request, endsAt: this.clock.ms + (request.ttlMs || Infinity) });
  }

  deleteOverride(key: string) {
    const deleted = this.overrideOf(key) !== undefined;
    this.overrides.delete(key);
    return { deleted };
  }

  /** How one rule stands for a request that comes at `time`. */
  private view(bound: Bound, request: AllowRequest, time: number, bounds: Bound[], total?: number) {
    const { rule } = bound;
    const { limit = 0, burst, period, timezone = "" } = rule;
    const amount = total ?? amountFor(rule, request.cost ?? 1);
    const usage = this.usageOf(bound);
    const turn = this.turnOf(bounds, time);
    const lockEnd = (rule.lockoutMs?.length && this.locks.get(bound.lock)?.end) || 0;
    const opensAt = Math.max(turn, lockEnd);
    const size = limit && (burst ?? limit);
    const span = period ? periodAt(period, timezone, request.periodAnchorMs, turn) : undefined;
    const windowMs = span ? span.end - span.start : rule.windowMs || rule.leaseMs!;
    const until = (most: number) => firstWait((wait) => usage.usedAt(rule, turn + wait) <= most);
    const waitFor = (most: number) => Math.max(turn + until(most), opensAt) - time;
    const used = usage.usedAt(rule, turn);
    const remaining = opensAt > time ? 0 : Math.max(0, size - used);
    return {
      name: nameOf(rule),
      kind: kindOf(rule),
      given: rule.name ?? "",
      limit,
      windowMs,
      used,
      remaining,
      lockedOut: lockEnd > time,
      exceedsLimit: amount > size,
      retryAfterMs: amount > size ? Math.max(windowMs, opensAt - time) : waitFor(size - amount),
      resetAfterMs: waitFor(0),
      replenishAfterMs: remaining === size ? 0 : waitFor(size - remaining - 1),
    };
  }

  private startLocks(bounds: Bound[], cost: number, time: number, turn: number, asked?: Map<string, number>) {
    for (const bound of bounds) {
      const { limit, burst, lockoutMs = [] } = bound.rule;
      const amount = amountFor(bound.rule, cost);
      const last = this.locks.get(bound.lock);
      if (lockoutMs.length === 0 || amount === 0 || (last && last.end > time)) continue;
      const used = this.usageOf(bound).usedAt(bound.rule, turn);
      if (used <= (limit && (burst ?? limit))! - (asked?.get(bound.usage) ?? amount)) continue;
      const breaches = last && time < last.end + Math.max(...lockoutMs) ? last.breaches : 0;
      const end = time + (lockoutMs[breaches] ?? lockoutMs.at(-1)!);
      this.locks.set(bound.lock, { start: time, end, breaches: breaches + 1 });
    }
  }

  private charge(bounds: Bound[], request: AllowRequest, arrival: number, time: number) {
    for (const bound of once(bounds)) {
      const amount = amountFor(bound.rule, request.cost ?? 1);
      if (amount > 0) this.usageOf(bound).charge(bound.rule, arrival, time, amount, request.periodAnchorMs);
    }
  }

  /** What `read` would find after a request that came just at `time`. It changes nothing. */
  private ifCharged<Result>(
    bounds: Bound[],
    request: AllowRequest,
    time: number,
    read: (time: number) => Result,
  ) {
    const real = new Map(once(bounds).map((bound) => [bound.usage, this.usageOf(bound)]));
    for (const [name, usage] of real) {
      this.usages.set(name, Object.setPrototypeOf(structuredClone(usage), Object.getPrototypeOf(usage)));
    }
    this.charge(bounds, request, time, time);
    const result = read(time);
    for (const [name, usage] of real) this.usages.set(name, usage);
    return result;
  }

  private giveBack(bounds: Bound[], admittedAt: number | undefined, cost: number, isWhole: boolean) {
    const keptMs = Math.max(...bounds.map(({ rule }) => (kindOf(rule) === "sliding" ? rule.windowMs! : 0)));
    const refunds = once(bounds).map((bound) => {
      const usage = this.usageOf(bound);
      const amount = countsRequests(bound.rule) ? Number(isWhole) : cost;
      const present = this.isStamped ? usage.newest : this.clock.ms;
      return usage.refund(
        admittedAt,
        amount,
        present,
        bound.usage === bound.lock ? bound.rule.windowMs! : keptMs,
      );
    });
    return Math.max(0, ...refunds);
  }

  private presentOf(bounds: Bound[], locked = bounds) {
    if (!this.isStamped) return this.clock.ms;
    const locks = locked.filter(({ rule, isJudged }) => isJudged && rule.lockoutMs?.length);
    return Math.max(
      ...bounds.map((bound) => this.usageOf(bound).newest),
      ...locks.map(({ lock }) => this.locks.get(lock)?.start ?? -Infinity),
    );
  }

  private turnOf(bounds: Bound[], arrival: number) {
    return Math.max(arrival, ...bounds.map((bound) => this.usageOf(bound).tail()));
  }

  private boundsOf(request: AllowRequest): Bound[] {
    const { key, policy, tier } = request;
    if (policy === "") return inline(key, request);
    const override = this.overrideOf(key);
    const { tiers } = this.policy;
    let rules = tiers.get(override?.tier ?? "") ?? tiers.get(tier) ?? this.policy.rules;
    rules = rules.map((rule) => ({ ...rule, limit: override?.limits[nameOf(rule)] ?? rule.limit }));
    if (override?.blocked) {
      rules = (rules.length > 0 ? rules : [{ windowMs: 60_000 }]).map((r) => ({
        ...r,
        limit: 0,
        lockoutMs: [],
      }));
    }
    if (override?.unlimited || rules.length === 0) return [];
    const calendars = this.everyBoundOf(request).filter(({ rule }) => rule.period);
    return [...inPolicy(key, rules), ...calendars.map((bound) => ({ ...bound, isJudged: false }))];
  }

  private everyBoundOf(request: ResetRequest) {
    const { rules, tiers } = this.policy;
    if (request.policy === "") return inline(request.key, request);
    return [rules, ...tiers.values()].flatMap((rules) => inPolicy(request.key, rules));
  }

  private usageOf({ usage, rule }: Bound) {
    if (!this.usages.has(usage)) this.usages.set(usage, new KINDS[kindOf(rule)]());
    return this.usages.get(usage)!;
  }

  private slotsOf(request: ResetRequest) {
    const bound = this.everyBoundOf(request).find(({ rule }) => rule.leaseMs);
    return bound && (this.usageOf(bound) as Slots);
  }

  private overrideOf(key: string) {
    const override = this.overrides.get(key);
    return override && this.clock.ms < override.endsAt ? override : undefined;
  }

  private receiptOf({ key, requestId }: RenewRequest) {
    const receipt = this.receipts.get(`${key} ${requestId}`);
    return receipt && this.clock.ms < receipt.keptUntil ? receipt : undefined;
  }

  private keep({ key, requestId }: RenewRequest, receipt: Receipt) {
    if (requestId !== "") this.receipts.set(`${key} ${requestId}`, receipt);
  }

  private replay({ request, answer }: Receipt, again: AllowRequest | RefundRequest) {
    const text = (asked: typeof again) =>
      JSON.stringify("mode" in asked ? { ...asked, cost: asked.cost ?? 1 } : asked);
    return text(request) === text(again) ? { ...answer, replayed: true } : REUSED;
  }
}
