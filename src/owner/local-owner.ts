import type { HitRequest, HitResponse } from "../../generated/weir/v1/hit_counter.js";
import type {
  AllowBatchRequest,
  AllowBatchResponse,
  AllowRequest,
  AllowResponse,
} from "../../generated/weir/v1/rate_limiter.js";
import type { Context } from "../api/context.js";
import type { OperationName, Request, Response, ShardOperationName } from "../api/operations.js";
import { failedAllow, failedHit, summarize } from "../api/responses.js";
import { decideTogether } from "../core/all-or-nothing.js";
import { getHits, hit } from "../core/counter.js";
import { expected } from "../core/errors.js";
import { decide, inlinePlan, PEEK, refund, type Plan } from "../core/limiter.js";
import type { LogName, Retention } from "../core/retention.js";
import type { Place, Shard } from "../core/shard.js";
import type { Moment } from "../core/timeline.js";
import type { Ledger } from "../journal/ledger.js";
import type { PolicySet } from "../policy/policy-set.js";
import { Locator } from "./locator.js";
import type { Owner } from "./owner.js";
import type { Tally } from "./tally.js";
import { topKeys } from "./top-keys.js";
import { inspect } from "./usage.js";

/** What all of a process's local owners share. */
export interface OwnerResources {
  readonly policies: { readonly current: PolicySet };
  readonly tally: Tally;
}

type Handler<Name extends OperationName> = (
  request: Request<Name>,
  now: Moment,
  context: Context,
) => Response<Name> | Promise<Response<Name>>;

/** Decides for a ledger's shards: all at once when asked, and replies when the journal has it. */
export class LocalOwner implements Owner {
  private readonly locator: Locator;
  private lastScan: Promise<unknown> = Promise.resolve();
  private lastInlinePlan = inlinePlan(0, 0);

  constructor(
    private readonly ledger: Ledger,
    private readonly resources: OwnerResources,
  ) {
    this.locator = new Locator(ledger.shards);
  }

  async run<Name extends OperationName>(
    name: Name,
    request: Request<Name>,
    context: Context,
  ): Promise<Response<Name>> {
    this.ledger.checkServing();
    const handler = this.handlers[name as ShardOperationName] as Handler<never> as Handler<Name>;
    const response = handler(request, this.ledger.now(), context);
    if (response instanceof Promise) return response;
    await this.ledger.committed();
    return response;
  }

  private readonly handlers: { readonly [Name in ShardOperationName]: Handler<Name> } = {
    allow: (batch, now) => {
      if (!batch.allOrNothing) return summarize(this.locator.map(batch.requests, logOf, this.allow, now));
      const places = this.locator.placesOf(batch.requests, logOf);
      return this.allowBatch(batch, (index) => places(index, 0), now);
    },
    allowEach: ({ batches }, now) => ({ batches: this.allowEach(batches, now) }),
    refund: (request, now) => {
      const place = this.locator.locate(request);
      return { refunded: refund(place, request, this.loadedLogOf(place.shard, request), now) };
    },
    reset: (request, now) => {
      const { shard, key } = this.locator.locate(request);
      shard.log.open(key, this.loadedLogOf(shard, request), now);
      return { cleared: shard.remove() };
    },
    hit: ({ requests }, now) => ({ responses: this.locator.map(requests, counterOf, this.hit, now) }),
    getHits: (request, now) => getHits(this.locator.locate(request), request, now),
    resetHits: (request, now) => {
      const { shard, key } = this.locator.locate(request);
      shard.log.open(key, counterOf(shard), now);
      return { cleared: shard.remove() };
    },
    inspect: (request, now) => inspect(this.locator.locate(request), this.resources.policies.current, now),
    // One scan at a time: each would take its own slice of every turn.
    topKeys: (request, _, context) => {
      const { policies } = this.resources;
      const scan = this.lastScan.then(() => topKeys(this.ledger, request, policies.current, context));
      this.lastScan = scan.catch(() => undefined);
      return scan;
    },
  };

  private readonly allow = (place: Place, request: AllowRequest, now: Moment): AllowResponse => {
    try {
      const plan = this.planOf(request);
      const decision = decide(place, request, plan, now);
      if (request.mode !== PEEK) this.resources.tally.count(plan.policy, decision);
      return decision;
    } catch (error) {
      return failedAllow(expected(error));
    }
  };

  private allowEach(batches: readonly AllowBatchRequest[], now: Moment): AllowBatchResponse[] {
    const checks: AllowRequest[] = [];
    for (const { requests } of batches) for (const check of requests) checks.push(check);
    const places = this.locator.placesOf(checks, logOf);
    let end = 0;
    return batches.map((batch) => {
      const start = end;
      end += batch.requests.length;
      try {
        return this.allowBatch(batch, (index) => places(start + index, start), now);
      } catch (error) {
        return { responses: [], retryAfterMs: 0, error: expected(error) };
      }
    });
  }

  private allowBatch(
    { requests, allOrNothing }: AllowBatchRequest,
    placeOf: (index: number) => Place,
    now: Moment,
  ): AllowBatchResponse {
    if (!allOrNothing) return summarize(requests.map((check, at) => this.allow(placeOf(at), check, now)));
    const items = requests.map((check) => ({ check, plan: this.planOf(check) }));
    const decisions = decideTogether(items, placeOf, now);
    items.forEach(({ check, plan }, index) => {
      if (check.mode !== PEEK) this.resources.tally.count(plan.policy, decisions[index]!);
    });
    return summarize(decisions);
  }

  private readonly hit = (place: Place, request: HitRequest, now: Moment): HitResponse => {
    try {
      const count = hit(place, request, now);
      this.resources.tally.hits += request.count ?? 1;
      return count;
    } catch (error) {
      return failedHit(expected(error));
    }
  };

  private planOf({ key, policy, tier, limit, windowMs }: AllowRequest): Plan {
    if (limit === undefined) return this.resources.policies.current.get(policy).planFor(key, tier);
    const last = this.lastInlinePlan.rules[0]!;
    if (last.limit !== limit || last.windowMs !== windowMs) this.lastInlinePlan = inlinePlan(limit, windowMs);
    return this.lastInlinePlan;
  }

  /** Throws if the request names a policy that is not loaded. */
  private loadedLogOf(shard: Shard, name: LogName): Retention {
    if (name.policy !== "") this.resources.policies.current.get(name.policy);
    return logOf(shard, name)!;
  }
}

function logOf({ retentions }: Shard, name: LogName): Retention | undefined {
  return retentions.of(name);
}

function counterOf({ retentions }: Shard): Retention {
  return retentions.counter;
}
