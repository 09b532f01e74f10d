import type { HitRequest, HitResponse } from "../../generated/weir/v1/hit_counter.js";
import type {
  AllowBatchRequest,
  AllowBatchResponse,
  AllowRequest,
  AllowResponse,
} from "../../generated/weir/v1/rate_limiter.js";
import type { Context } from "../api/context.js";
import type { OperationName, Request, Response, ShardOperationName } from "../api/operations.js";
import { failedAllow, failedAllowBatch, failedHit, summarize } from "../api/responses.js";
import { decideTogether, type Item, type PlaceOf } from "../core/all-or-nothing.js";
import { getHits, hit } from "../core/counter.js";
import { expected } from "../core/errors.js";
import type { Decision } from "../core/judge.js";
import { decide, inlinePlan, PEEK, refund, type Plan } from "../core/limiter.js";
import type { LogName, Retention } from "../core/retention.js";
import type { Place, Shard } from "../core/shard.js";
import type { Moment } from "../core/timeline.js";
import type { Ledger } from "../journal/ledger.js";
import type { PolicySet } from "../policy/policy-set.js";
import { Locator, logOf } from "./locator.js";
import type { Owner } from "./owner.js";
import { Participant } from "./participant.js";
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
  private readonly participant: Participant;
  private lastScan: Promise<unknown> = Promise.resolve();
  private lastInlinePlan = inlinePlan(0, 0);

  constructor(
    private readonly ledger: Ledger,
    private readonly resources: OwnerResources,
    /** Whether the shards are certain to be nobody else's. A check that has waited asks again. */
    hasLease: () => boolean = () => true,
  ) {
    this.locator = new Locator(ledger.shards);
    this.participant = new Participant(ledger, hasLease, {
      itemsOf: (requests) => this.itemsOf(requests),
      answer: (items, decisions) => this.answer(items, decisions),
    });
  }

  /** Gives no new holds, and calls back once the last has gone. */
  drain(onDrained: () => void): void {
    this.participant.drain(onDrained);
  }

  /** Forgets the holds, and fails the checks that wait for them. */
  stop(): void {
    this.participant.stop();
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
    allow: (batch, now, context) => {
      if (this.participant.concerns(batch.requests)) return this.allowAmongHolds(batch, context);
      if (!batch.allOrNothing) return summarize(this.locator.map(batch.requests, logOf, this.allow, now));
      return this.allowBatch(batch, this.locator.placesOf(batch.requests), now);
    },
    allowEach: ({ batches }, now, context) => {
      if (!batches.some(({ requests }) => this.participant.concerns(requests))) {
        return { batches: this.allowEach(batches, now) };
      }
      const replies = batches.map((batch) =>
        this.allowAmongHolds(batch, context).catch((error: unknown) => failedAllowBatch(expected(error))),
      );
      return Promise.all(replies).then((batches) => ({ batches }));
    },
    // A vote shows the caller nothing, so it does not wait for the journal.
    prepare: ({ requests }, now) => Promise.resolve({ responses: this.participant.prepare(requests, now) }),
    prepareInTurn: (proposal, _, context) => this.participant.prepareInTurn(proposal, context),
    finish: async ({ requests }, now) => ({ responses: await this.participant.finish(requests, now) }),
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
    return this.locator.mapBatches(batches, (batch, placeOf) => {
      try {
        return this.allowBatch(batch, placeOf, now);
      } catch (error) {
        return failedAllowBatch(expected(error));
      }
    });
  }

  private allowBatch(
    { requests, allOrNothing }: AllowBatchRequest,
    placeOf: PlaceOf,
    now: Moment,
  ): AllowBatchResponse {
    if (!allOrNothing) return summarize(requests.map((check, at) => this.allow(placeOf(at), check, now)));
    const items = this.itemsOf(requests);
    return this.answer(items, decideTogether({ items, placeOf }, now));
  }

  /** Each check, or the whole batch if it is all or nothing, may have to wait while the others go ahead. */
  private async allowAmongHolds(batch: AllowBatchRequest, context: Context): Promise<AllowBatchResponse> {
    const { participant, locator } = this;
    const { requests, allOrNothing } = batch;
    if (allOrNothing) return participant.decideTogether(requests, context);
    const responses = requests.map((check) =>
      participant
        .inTurn([check], context, (now) => this.allow(locator.locate(check), check, now))
        .catch((error: unknown) => failedAllow(expected(error))),
    );
    return summarize(await Promise.all(responses));
  }

  private itemsOf(requests: readonly AllowRequest[]): Item[] {
    return requests.map((check) => ({ check, plan: this.planOf(check) }));
  }

  private answer(items: readonly Item[], decisions: Decision[]): AllowBatchResponse {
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

function counterOf({ retentions }: Shard): Retention {
  return retentions.counter;
}
