import type { HitRequest } from "../../generated/weir/v1/hit_counter.js";
import type { AllowRequest, RefundRequest, ResetRequest } from "../../generated/weir/v1/rate_limiter.js";
import type { Rule } from "../../src/core/judge.js";

interface Log {
  entries: { time: number; amount: number }[];
  newest: number;
  /** The server's time at the last write, if that brought its own timestamp. */
  stampedAt: number | undefined;
}

const sum = (entries: Log["entries"]) => entries.reduce((total, { amount }) => total + amount, 0);
const within = (log: Log | undefined, time: number, window: number) =>
  log?.entries.filter((entry) => entry.amount > 0 && entry.time > time - window && entry.time <= time) ?? [];

/** The rules of the docs, on plain lists, with no thought for speed. */
export class NaiveModel {
  private readonly logs = new Map<string, Log>();

  constructor(
    private readonly now: () => number,
    private readonly policies: Record<string, Rule[]>,
  ) {}

  copy() {
    const copy = new NaiveModel(this.now, this.policies);
    for (const [name, log] of this.logs) copy.logs.set(name, structuredClone(log));
    return copy;
  }

  allow(request: AllowRequest) {
    const rules = this.policies[request.policy] ?? [{ limit: request.limit!, windowMs: request.windowMs }];
    const [name, log] = this.open(request);
    const cost = request.cost ?? 1;
    const writes = request.mode !== 1 && cost > 0;
    const error = timeError(log, request.timestampMs ?? this.now(), this.now(), 60_000, writes);
    if (error) return error;
    const time = Math.max(request.timestampMs ?? this.now(), log?.newest ?? 0);
    const allowed = rules.every(({ limit, windowMs }) => sum(within(log, time, windowMs)) + cost <= limit);
    if (writes && (allowed || request.mode === 2)) this.write(name, log, time, cost, request.timestampMs);

    const views = rules.map(({ limit, windowMs }) => {
      const entries = within(this.logs.get(name), time, windowMs);
      const fitsAfter = (wait: number) =>
        sum(entries.filter((e) => e.time > time + wait - windowMs)) + cost <= limit;
      const waits = [0, ...entries.map((entry) => entry.time + windowMs - time)];
      return {
        limit,
        windowMs,
        remaining: Math.max(0, limit - sum(entries)),
        retryAfterMs: allowed ? 0 : (waits.find(fitsAfter) ?? windowMs),
        resetAfterMs: waits.at(-1),
        exceedsLimit: cost > limit,
      };
    });
    views.sort(
      (a, b) =>
        +b.exceedsLimit - +a.exceedsLimit || b.retryAfterMs - a.retryAfterMs || a.remaining - b.remaining,
    );
    return { ...views[0], allowed, timestampMs: time };
  }

  refund(request: RefundRequest) {
    const [, log, window] = this.open(request);
    const present = log?.stampedAt === undefined ? Math.max(this.now(), log?.newest ?? 0) : log.newest;
    let refunded = 0;
    for (const entry of within(log, present, window).reverse()) {
      if (!request.newest && entry.time !== request.admittedAtMs) continue;
      const taken = Math.min(entry.amount, (request.cost ?? 1) - refunded);
      entry.amount -= taken;
      refunded += taken;
    }
    return { refunded };
  }

  reset(request: ResetRequest) {
    const [name, log] = this.open(request);
    this.logs.delete(name);
    return { cleared: log !== undefined };
  }

  hit(request: HitRequest) {
    const name = JSON.stringify([request.namespace, request.key]);
    const log = this.live(name, 300_000, 1000);
    const now = Math.floor(this.now() / 1000);
    const second = request.timestampSeconds ?? now;
    const count = request.count ?? 1;
    const error = timeError(log, second, now, 60, count > 0);
    if (error) return error;
    if (count > 0) this.write(name, log, second, count, request.timestampSeconds);
    return { hits: sum(within(this.logs.get(name), second, 300)), timestampSeconds: second };
  }

  private open({ namespace, key, policy, windowMs }: ResetRequest) {
    const name = JSON.stringify([namespace, key, policy || windowMs]);
    const window = windowMs || Math.max(...this.policies[policy]!.map((rule) => rule.windowMs));
    return [name, this.live(name, window, 1), window] as const;
  }

  private live(name: string, windowMs: number, unitMs: number) {
    const log = this.logs.get(name);
    if (!log) return undefined;
    const endMs =
      log.stampedAt === undefined
        ? log.newest * unitMs + 60_000
        : Math.ceil(log.stampedAt / 1000) * 1000 + 3_600_000;
    if (this.now() >= endMs + windowMs) this.logs.delete(name);
    return this.logs.get(name);
  }

  private write(
    name: string,
    log: Log | undefined,
    time: number,
    amount: number,
    timestamp: number | undefined,
  ) {
    this.logs.set(name, {
      entries: [...(log?.entries ?? []), { time, amount }],
      newest: Math.max(log?.newest ?? 0, time),
      stampedAt: timestamp === undefined ? undefined : this.now(),
    });
  }
}

function timeError(log: Log | undefined, time: number, now: number, slack: number, writes: boolean) {
  if (log && time < log.newest - slack) return { error: { reason: "TIMESTAMP_TOO_OLD" } };
  const isTooNew = log && writes && log.stampedAt === undefined && time > now + slack;
  return isTooNew ? { error: { reason: "TIMESTAMP_TOO_NEW" } } : undefined;
}
