import type { Logger } from "pino";
import type {
  GetHitsRequest,
  GetHitsResponse,
  HitRequest,
  HitResponse,
} from "../../generated/weir/v1/hit_counter.js";
import type {
  AllowBatchRequest,
  AllowBatchResponse,
  AllowRequest,
  AllowResponse,
} from "../../generated/weir/v1/rate_limiter.js";
import type { Context } from "../api/context.js";
import { withinListedRules } from "../api/listed-rules.js";
import type { OperationName, Request, Response, ShardOperationName } from "../api/operations.js";
import { failedAllow, failedAllowBatch, failedGetHits, failedHit, summarize } from "../api/responses.js";
import { decideTogether, type Item, type PlaceOf } from "../core/all-or-nothing.js";
import { CLOCK_SLACK_MS } from "../core/bounds.js";
import type { Decision } from "../core/decision.js";
import { expected } from "../core/errors.js";
import { PEEK } from "../core/judge.js";
import { getHits, hit } from "../core/kinds/counter.js";
import { COUNTER_LABEL } from "../core/label.js";
import { decide } from "../core/limiter.js";
import { excessOf, refund, renew, reset, settle } from "../core/settlement.js";
import type { Place } from "../core/shard.js";
import { SECONDS, type Moment, type Unit } from "../core/timeline.js";
import type { Ledger } from "../journal/ledger.js";
import type { PolicySet } from "../policy/policy-set.js";
import { Backups, trackRestore } from "./backups.js";
import { inspect } from "./inspect.js";
import { firstLabelOf, Locator } from "./locator.js";
import { Overrides } from "./overrides.js";
import type { Owner } from "./owner.js";
import { Participant } from "./participant.js";
import { Planner } from "./planner.js";
import { forgetNamespace, topKeys } from "./scan.js";
import type { Tally } from "./tally.js";

/** What all of a process's local owners share. */
export interface OwnerResources {
  readonly policies: { readonly current: PolicySet };
  readonly tally: Tally;
  readonly logger: Logger;
  /** How far a hit may lag its key's newest. The counter's retention must cover what this has over a minute. */
  readonly maxLatenessMs?: number;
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
  private readonly planner: Planner;
  private readonly overrides: Overrides;
  private readonly backups: Backups;
  private readonly seconds: Unit;
  private lastScan: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly ledger: Ledger,
    private readonly resources: OwnerResources,
    /** Whether the shards are certain to be nobody else's. A check that has waited asks again. */
    hasLease: () => boolean = () => true,
  ) {
    this.planner = new Planner(resources.policies);
    this.overrides = new Overrides(ledger, resources.policies, resources.logger);
    this.backups = new Backups(ledger);
    this.seconds = { ...SECONDS, lateness: Math.floor((resources.maxLatenessMs ?? CLOCK_SLACK_MS) / 1000) };
    this.locator = new Locator(ledger.shards);
    this.participant = new Participant(ledger, hasLease, {
      jointOf: (requests, placeOf, now) => this.planner.jointOf(requests, placeOf, now),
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
      if (!batch.allOrNothing) {
        return summarize(this.locator.map(batch.requests, firstLabelOf, this.allow, now));
      }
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
    refund: (request, now, context) =>
      this.participant.inOrder(request, now, context, (at) =>
        refund(this.locator.locate(request), request, this.planner.entriesOf(request), at),
      ),
    reset: (request, now, context) =>
      this.participant.inOrder(request, now, context, (at) => ({
        cleared: reset(this.locator.locate(request), this.planner.entriesOf(request), at),
      })),
    settle: (request, now, context) =>
      this.participant.inOrder(
        request,
        now,
        context,
        (at) => settle(this.locator.locate(request), request, this.planner, at),
        (at) => excessOf(this.locator.locate(request), request, at),
      ),
    renew: (request, now, context) =>
      this.participant.inOrder(request, now, context, (at) =>
        renew(this.locator.locate(request), request, this.planner, at),
      ),
    hit: ({ requests }, now) => ({ responses: this.locator.map(requests, counterLabel, this.hit, now) }),
    getHits: ({ requests }, now) => ({ responses: this.locator.map(requests, counterLabel, countHits, now) }),
    resetHits: (request, now) => {
      const { shard, key } = this.locator.locate(request);
      return { cleared: shard.remove(shard.log.open(key, shard.retentions.counter, now)) };
    },
    inspect: (request, _, context) =>
      inspect(
        this.ledger,
        this.locator.locate(request),
        this.resources.policies.current,
        this.overrides,
        context,
      ),
    topKeys: (request, _, context) =>
      this.inLine(() => topKeys(this.ledger, request, this.resources.policies.current, context)).then(
        withinListedRules,
      ),
    setOverride: async (request, now) => ({
      override: await this.overrides.set(this.locator.locate(request), request, now),
    }),
    deleteOverride: async (request, now) => ({
      deleted: await this.overrides.delete(this.locator.locate(request), request, now),
    }),
    listOverrides: (request, _, context) => this.inLine(() => this.overrides.list(request, context)),
    forgetNamespace: async (request, _, context) => {
      const forgotten = await this.inLine(() => forgetNamespace(this.ledger, request, context));
      const { namespace, dryRun } = request;
      if (!dryRun && forgotten > 0) {
        this.resources.logger.info({ namespace, forgotten }, "forgot a namespace");
      }
      return { forgotten };
    },
    readBackup: (request) => this.backups.read(request),
    restorePage: (request) => this.backups.restore(request),
    trackRestore: (request, now) => ({ wasUnderWay: trackRestore(this.ledger.shards[0]!, request, now) }),
  };

  /** One scan at a time: each would take its own slice of every turn. */
  private inLine<Result>(scan: () => Promise<Result>): Promise<Result> {
    const result = this.lastScan.then(scan);
    this.lastScan = result.catch(() => undefined);
    return result;
  }

  private readonly allow = (place: Place, request: AllowRequest, now: Moment): AllowResponse => {
    try {
      const plan = this.planner.planOf(place, request, now);
      const decision = decide(place, request, plan, now);
      if (request.mode !== PEEK) this.resources.tally.count(request.namespace, plan.policy, decision);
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
    const joint = this.planner.jointOf(requests, placeOf, now);
    return this.answer(joint.items, decideTogether(joint, now));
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

  private answer(items: readonly Item[], decisions: Decision[]): AllowBatchResponse {
    items.forEach(({ check, plan }, index) => {
      if (check.mode !== PEEK) this.resources.tally.count(check.namespace, plan.policy, decisions[index]!);
    });
    return summarize(decisions);
  }

  private readonly hit = (place: Place, request: HitRequest, now: Moment): HitResponse => {
    try {
      const count = hit(place, request, this.seconds, now);
      if (!count.replayed) this.resources.tally.countHits(request.namespace, request.count ?? 1);
      return count;
    } catch (error) {
      return failedHit(expected(error));
    }
  };
}

function countHits(place: Place, request: GetHitsRequest, now: Moment): GetHitsResponse {
  try {
    return getHits(place, request, now);
  } catch (error) {
    return failedGetHits(expected(error));
  }
}

function counterLabel(): number {
  return COUNTER_LABEL;
}
