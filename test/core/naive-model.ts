import type { HitRequest } from "../../generated/weir/v1/hit_counter.js";
import type { AllowRequest, RefundRequest, ResetRequest } from "../../generated/weir/v1/rate_limiter.js";
import type { ManualClock } from "../support/manual-clock.js";

interface Rule {
  limit: number;
  windowMs: number;
}

interface Log {
  entries: { time: number; amount: number }[];
  newest: number;
  clock: "server" | "caller" | "own";
  /** When the last write that brought a timestamp came. */
  stampedAt: number;
}

const SLACK_MS = 60_000;
const sum = (entries: Log["entries"]) => entries.reduce((total, { amount }) => total + amount, 0);
const within = (log: Log | undefined, time: number, window: number) =>
  log?.entries.filter((entry) => entry.amount > 0 && entry.time > time - window && entry.time <= time) ?? [];

/** The rules of the docs, on plain lists, with no thought for speed. */
export class NaiveModel {
  private readonly logs = new Map<string, Log>();

  constructor(
    private readonly clock: ManualClock,
    private readonly policies: Record<string, Rule[]>,
  ) {}

  copy() {
    const copy = new NaiveModel(this.clock, this.policies);
    for (const [name, log] of this.logs) copy.logs.set(name, structuredClone(log));
    return copy;
  }

  /** The wall clock has been set by whole seconds. What is on the server's clock goes with it. */
  step(stepMs: number) {
    for (const [name, log] of this.logs) {
      const step = log.clock !== "server" ? 0 : JSON.parse(name).length === 2 ? stepMs / 1000 : stepMs;
      log.newest += step;
      for (const entry of log.entries) entry.time += step;
    }
  }

  allow(request: AllowRequest) {
    const rules = this.policies[request.policy] ?? [{ limit: request.limit!, windowMs: request.windowMs }];
    const [name, stored, window] = this.open(request);
    const cost = request.cost ?? 1;
    const writes = request.mode !== 1 && cost > 0;
    const asked = this.timeOf(stored, request.timestampMs, 1, writes);
    if (typeof asked !== "number") return asked;
    let log = request.timestampMs === undefined ? this.atServerClock(stored, 1) : stored;
    const time = Math.max(asked, log?.clock === "server" ? this.clock.ms : (log?.newest ?? 0));
    const allowed = rules.every(({ limit, windowMs }) => sum(within(log, time, windowMs)) + cost <= limit);
    const records = writes && (allowed || request.mode === 2);
    if (request.timestampMs === undefined && (records || (writes && log && log.newest < stored!.newest))) {
      log = this.adopt(name, log, time, window);
    }
    if (records) log = this.write(name, log, { time, amount: cost }, request.timestampMs, 1, window);

    const views = rules.map(({ limit, windowMs }) => {
      const entries = within(log, time, windowMs);
      const usedAfter = (wait: number) => sum(entries.filter((e) => e.time > time + wait - windowMs));
      const fitsAfter = (wait: number) => usedAfter(wait) + cost <= limit;
      const remaining = Math.max(0, limit - sum(entries));
      const waits = [0, ...entries.map((entry) => entry.time + windowMs - time)];
      return {
        limit,
        windowMs,
        remaining,
        retryAfterMs: allowed ? 0 : (waits.find(fitsAfter) ?? windowMs),
        resetAfterMs: waits.at(-1),
        replenishAfterMs: waits.find((wait) => limit - usedAfter(wait) > remaining) ?? 0,
        exceedsLimit: cost > limit,
      };
    });
    views.sort(
      (a, b) =>
        +b.exceedsLimit - +a.exceedsLimit ||
        b.retryAfterMs - a.retryAfterMs ||
        a.remaining - b.remaining ||
        (b.replenishAfterMs || b.windowMs) - (a.replenishAfterMs || a.windowMs),
    );
    return { ...views[0], allowed, timestampMs: time };
  }

  refund(request: RefundRequest) {
    const [, log, window] = this.open(request);
    const present = !log || log.clock === "server" ? this.clock.ms : log.newest;
    let refunded = 0;
    for (const entry of within(log, present, window).reverse()) {
      if (!request.newest && entry.time !== request.admittedAtMs) continue;
      const taken = Math.min(entry.amount, (request.cost ?? 1) - refunded);
      entry.amount -= taken;
      refunded += taken;
    }
    return { refunded, replayed: false };
  }

  reset(request: ResetRequest) {
    const [name, log] = this.open(request);
    this.logs.delete(name);
    return { cleared: log !== undefined };
  }

  hit(request: HitRequest) {
    const name = JSON.stringify([request.namespace, request.key]);
    const stored = this.live(name, 300_000, 1000);
    const { timestampSeconds: stamp, count = 1 } = request;
    const second = this.timeOf(stored, stamp, 1000, count > 0);
    if (typeof second !== "number") return second;
    let log = stamp === undefined ? this.atServerClock(stored, 1000) : stored;
    if (count > 0 && stamp === undefined) log = this.adopt(name, log, second, 360);
    if (count > 0) log = this.write(name, log, { time: second, amount: count }, stamp, 1000, 360);
    return { hits: sum(within(log, second, 300)), timestampSeconds: second };
  }

  private open({ namespace, key, policy, windowMs }: ResetRequest) {
    const name = JSON.stringify([namespace, key, policy || windowMs]);
    const window = windowMs || Math.max(...this.policies[policy]!.map((rule) => rule.windowMs));
    return [name, this.live(name, window, 1), window] as const;
  }

  private live(name: string, windowMs: number, unitMs: number) {
    const log = this.logs.get(name);
    if (!log) return undefined;
    const [ms, elapsedMs] = [this.clock.ms, this.clock.sinceBootMs()];
    const isNeeded =
      (log.clock === "server" && ms < log.newest * unitMs + windowMs + (unitMs === 1 ? 1000 : SLACK_MS)) ||
      elapsedMs < log.stampedAt + windowMs + (log.clock === "own" ? 3_600_000 : SLACK_MS);
    if (!isNeeded) this.logs.delete(name);
    return this.logs.get(name);
  }

  private timeOf(log: Log | undefined, stamp: number | undefined, unitMs: number, writes: boolean) {
    const [now, slack] = [Math.floor(this.clock.ms / unitMs), SLACK_MS / unitMs];
    if (stamp === undefined) return now;
    if (log && stamp < log.newest - slack) return { error: { reason: "TIMESTAMP_TOO_OLD" } };
    if (log?.clock !== "server" || stamp <= now) return stamp;
    if (stamp <= now + slack) return now;
    return writes ? { error: { reason: "TIMESTAMP_TOO_NEW" } } : stamp;
  }

  /** Nothing was made later than the last stamp came. */
  private atServerClock(log: Log | undefined, unitMs: number) {
    if (!log || log.clock === "server") return log;
    const [ms, elapsedMs] = [this.clock.ms, this.clock.sinceBootMs()];
    const latest = Math.floor(Math.min(ms, log.stampedAt + ms - elapsedMs) / unitMs);
    const hasStepped = log.newest < Math.floor((log.stampedAt + ms - elapsedMs - 61_000) / unitMs);
    const move = (time: number) =>
      log.clock === "caller" && hasStepped ? time + latest - log.newest : Math.min(time, latest);
    const entries = log.entries.map(({ time, amount }) => ({ time: move(time), amount }));
    return { ...log, entries, newest: move(log.newest) };
  }

  private adopt(name: string, log: Log | undefined, now: number, span: number) {
    if (log?.clock === "server") return log;
    if (!log || within(log, now, span).length === 0) this.logs.delete(name);
    else this.logs.set(name, { ...log, clock: "server" });
    return this.logs.get(name);
  }

  private write(
    name: string,
    log: Log | undefined,
    { time, amount }: Log["entries"][0],
    stamp: number | undefined,
    unitMs: number,
    span: number,
  ) {
    const isNear = Math.abs(time - Math.floor(this.clock.ms / unitMs)) <= SLACK_MS / unitMs;
    const next: Log = {
      entries: [...(log?.entries ?? []).filter((entry) => entry.time > time - span), { time, amount }],
      newest: Math.max(log?.newest ?? 0, time),
      clock: stamp === undefined || log?.clock === "server" ? "server" : isNear ? "caller" : "own",
      stampedAt:
        stamp === undefined
          ? (log?.stampedAt ?? -Infinity)
          : Math.ceil(this.clock.sinceBootMs() / 1000) * 1000,
    };
    this.logs.set(name, next);
    return next;
  }
}
