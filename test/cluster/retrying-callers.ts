// Callers that give each request an id, and send it until it is answered. No limit is ever reached, so every
// request takes effect, and each key must end with exactly the sum of what was asked of it.
import { GetHitsRequest, HitRequest } from "../../generated/weir/v1/hit_counter.js";
import { AllowRequest, Mode, Period, RefundRequest } from "../../generated/weir/v1/rate_limiter.js";
import type { Request, Response } from "../../src/api/operations.js";
import type { Failure } from "../../src/core/errors.js";
import type { Random } from "../support/random.js";

export type Operation = "allow" | "settle" | "refund" | "hit" | "getHits";

/** How the callers reach Weir. */
export interface Transport {
  /** Resolves with nothing if the connection fails or the time runs out. Rejects with Weir's own errors. */
  send<Name extends Operation>(name: Name, request: Request<Name>): Promise<Response<Name> | undefined>;
  sleep(ms: number): Promise<unknown>;
  /** A little before the run began, so that no calendar period ends during it. */
  readonly periodAnchorMs: number;
}

const WORTH_RETRYING = ["NOT_SERVING", "JOURNAL_FAILED", "OUTCOME_UNKNOWN"];
const MOST_TRIES = 2000;
const WIDE = 10_000_000;
const DAY_MS = 86_400_000;
const RULES = [
  { limit: WIDE, windowMs: DAY_MS },
  { limit: 1, windowMs: DAY_MS, burst: WIDE },
  { limit: WIDE, period: Period.PERIOD_YEAR },
  { limit: WIDE, leaseMs: 3_600_000 },
];

export class RetryingCallers {
  /** `completedBatches` were recorded in part by one try, and for the rest by another. */
  readonly outcomes = { jobs: 0, retries: 0, replays: 0, completedBatches: 0 };
  readonly violations: string[] = [];
  /** A refund of the newest usage could take what a settlement wants back, so no key gets both. */
  private readonly accounts = Array.from({ length: 24 }, (_, index) => {
    const rule = RULES[index % RULES.length]!;
    const isLease = "leaseMs" in rule;
    return {
      key: `account ${index}`,
      rules: [rule],
      isLease,
      isSettled: isLease || index < 12,
      used: 0,
      hits: 0,
    };
  });
  private running: Promise<unknown> | undefined;
  private isStopped = false;
  private lastId = 0;

  constructor(
    private readonly transport: Transport,
    private readonly random: Random,
    /** Turn it off to plant a fault: each try then looks like a new request. */
    private readonly keepsIds = true,
  ) {}

  start(callers: number, mostPauseMs: number) {
    const work = async () => {
      for (; !this.isStopped; this.outcomes.jobs++) {
        await this.doJob().catch(({ message }: Failure) => this.violations.push(`failed: ${message}`));
        await this.transport.sleep(this.random.below(mostPauseMs));
      }
    };
    this.running = Promise.all(Array.from({ length: callers }, work));
  }

  /** Lets the jobs finish, and then compares every key with its sum. */
  async stop() {
    this.isStopped = true;
    await this.running;
    const { accounts, transport } = this;
    const { periodAnchorMs } = transport;
    const usage = await this.untilAnswered("allow", () => ({
      requests: accounts.map(({ key, rules }) =>
        AllowRequest.create({ key, rules, periodAnchorMs, mode: Mode.MODE_PEEK, detail: true }),
      ),
      allOrNothing: false,
    }));
    const counts = await this.untilAnswered("getHits", () => ({
      requests: accounts.map(({ key }) => GetHitsRequest.create({ key })),
    }));
    accounts.forEach(({ key, used, hits }, index) => {
      this.compare(`usage of ${key}`, usage.responses[index]!.rules[0]!.used!, used);
      this.compare(`hits of ${key}`, counts.responses[index]!.hits!, hits);
    });
  }

  /** Charges up to four keys together, corrects the charge of one, and counts a hit on it. */
  private async doJob() {
    const { random, transport } = this;
    const { periodAnchorMs } = transport;
    const accounts = [
      ...new Set(Array.from({ length: 1 + random.below(4) }, () => random.pick(this.accounts))),
    ];
    const cost = 2 + random.below(100);
    const { allowed, responses, requestId } = await this.untilAnswered("allow", (requestId) => ({
      requests: accounts.map(({ key, rules }) =>
        AllowRequest.create({ key, rules, cost, periodAnchorMs, requestId }),
      ),
      allOrNothing: accounts.length > 1,
    }));
    if (!allowed) throw new Error(`${requestId} was refused`);
    if (new Set(responses.map(({ replayed }) => replayed)).size > 1) this.outcomes.completedBatches++;
    for (const account of accounts) account.used += account.isLease ? 1 : cost;

    const account = accounts[0]!;
    const { key, rules } = account;
    const change = 1 + random.below(cost - 1);
    if (account.isSettled) {
      const realCost = cost + random.pick([change, -change]);
      const { settled } = await this.untilAnswered("settle", () => ({
        namespace: "",
        key,
        requestId,
        cost: realCost,
      }));
      if (!settled) throw new Error(`the receipt of ${requestId} was lost`);
      account.used += account.isLease ? -1 : realCost - cost;
    } else {
      await this.untilAnswered("refund", (requestId) =>
        RefundRequest.create({ key, rules, newest: true, cost: change, requestId }),
      );
      account.used -= change;
    }
    await this.untilAnswered("hit", (requestId) => ({
      requests: [HitRequest.create({ key, count: cost, requestId })],
    }));
    account.hits += cost;
  }

  private async untilAnswered<Name extends Operation>(
    name: Name,
    requestWith: (id: string) => Request<Name>,
  ) {
    let requestId = `${++this.lastId}`;
    for (let tries = 0; tries < MOST_TRIES; tries++, this.outcomes.retries++) {
      const reply = await this.transport
        .send(name, requestWith(requestId))
        .catch((error: Failure) => ({ error }));
      const items = (reply && ("responses" in reply ? reply.responses : [reply])) as
        { error?: Failure; replayed?: boolean }[] | undefined;
      const error = items?.find(({ error }) => error)?.error;
      if (items && !error) {
        if (items.some(({ replayed }) => replayed)) this.outcomes.replays++;
        return { ...(reply as Response<Name>), requestId };
      }
      if (error && !WORTH_RETRYING.includes(error.reason)) {
        throw new Error(`${error.reason} ${error.message}`);
      }
      if (!this.keepsIds) requestId = `${++this.lastId}`;
      await this.transport.sleep(this.random.below(200));
    }
    throw new Error(`${name} ${requestId} was never answered`);
  }

  private compare(what: string, found: number, asked: number) {
    if (found === asked) return;
    this.violations.push(`${found > asked ? "too high" : "too low"}: the ${what} is ${found}, not ${asked}`);
  }
}
