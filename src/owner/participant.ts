// An owner's side of the two-phase commit that decides an all-or-nothing batch across shards. The owner votes
// on its part and holds the room for it, in memory only. The verdict then records the part or lets it go.
//
// A check that fits only without a hold waits for that hold's verdict, so a batch that is refused refuses
// nobody else. A commit is judged again as it is recorded, so one whose hold has gone cannot over-admit.
import {
  Finding,
  Verdict,
  type Outcome,
  type Proposal,
  type Vote,
} from "../../generated/weir/peer/v1/peer.js";
import type { AllowBatchResponse } from "../../generated/weir/v1/rate_limiter.js";
import { deadlinePassed, isLate, NO_DEADLINE, type Context } from "../api/context.js";
import { failedAllowBatch } from "../api/responses.js";
import {
  decideTogether,
  entryIdOf,
  Trial,
  type Item,
  type Joint,
  type PlaceOf,
} from "../core/all-or-nothing.js";
import { expected, failureOf, WeirError, type Failure } from "../core/errors.js";
import type { Decision } from "../core/decision.js";
import { Holds, mayLockOut } from "../core/holds.js";
import { wouldWrite } from "../core/judge.js";
import type { Key } from "../core/key-bytes.js";
import type { Asked } from "../core/request-ids.js";
import { spanOf } from "../core/rule.js";
import type { Moment } from "../core/timeline.js";
import { tryOut, VotedPart } from "../core/voted-part.js";
import type { Ledger } from "../journal/ledger.js";
import { HoldTable } from "./hold-table.js";
import { Locator } from "./locator.js";
import { WaitList } from "./wait-list.js";

/** About what a held or waiting item, or one of its rules, takes on the heap, besides its text. */
const ITEM_BYTES = 640;
const MOVED = new WeirError(
  "NOT_SERVING",
  "the key's shard moved while the call waited; nothing was applied",
);
const NO_ANSWERS: AllowBatchResponse = { responses: [], retryAfterMs: 0 };

type Requests = readonly Asked[];
/** The fields of a request that decide how much memory it takes. */
type Sized = Pick<Asked, "namespace" | "key" | "rules">;

/** What a participant needs from its owner. */
export interface Decider {
  /** Throws if a policy or a tier is not loaded. */
  jointOf(requests: Requests, placeOf: PlaceOf, now: Moment): Joint;
  /** Counts the decisions, and makes a reply of them. */
  answer(items: readonly Item[], decisions: Decision[]): AllowBatchResponse;
}

export class Participant {
  private readonly locator: Locator;
  private readonly holds = new Holds();
  private readonly parts = new HoldTable<VotedPart>((expired) => this.letGo(expired));
  /** Nothing waits unless some part is held. */
  private readonly waiting = new WaitList();
  private onDrained: (() => void) | undefined;
  /** Turns back each proposal that came during the drain. */
  private readonly parked: ((error: WeirError) => void)[] = [];
  private isStopped = false;

  constructor(
    private readonly ledger: Ledger,
    private readonly hasLease: () => boolean,
    private readonly decider: Decider,
  ) {
    this.locator = new Locator(ledger.shards);
  }

  get isIdle(): boolean {
    return this.parts.size === 0;
  }

  /** Whether any of these is on a held entry, or on a key where a call waits. If not, they can be decided as usual. */
  concerns(requests: Requests): boolean {
    return !this.isIdle && (this.isHeld(requests) || this.isBehind(requests));
  }

  /** Calls `decide` once the verdict on these requests depends on no hold, and resolves when that is committed. */
  async inTurn<Result>(
    requests: Requests,
    context: Context,
    decide: (now: Moment) => Result,
  ): Promise<Result> {
    const result = await this.wait(requests, context, (sinceMs, now) => {
      const joint = this.jointOf(requests, now);
      if (!joint.items.some(({ check, plan }) => wouldWrite(check, plan))) return decide(now);
      const trial = tryOut(joint, sinceMs, now);
      const claims = this.holds.take(trial);
      if (!claims) return undefined;
      this.holds.release(claims);
      return decide(trial.now);
    });
    return this.onceCommitted(result);
  }

  /**
   * Runs a call that is not a check, such as a refund, behind the calls that wait on its key. If it would record a
   * cost, which `chargeOf` says, it also waits for the holds whose room that could take.
   */
  inOrder<Result>(
    key: Key,
    now: Moment,
    context: Context,
    run: (now: Moment) => Result,
    chargeOf?: (now: Moment) => Asked | undefined,
  ): Result | Promise<Result> {
    if (this.isIdle) return run(now);
    return this.wait([{ ...key, rules: [] }], context, (_, at) => {
      const charge = chargeOf?.(at);
      return charge && this.isHeld([charge]) ? undefined : run(at);
    }).then((result) => this.onceCommitted(result));
  }

  /** Decides an all-or-nothing batch that holds nothing, in its turn. */
  decideTogether(requests: Requests, context: Context): Promise<AllowBatchResponse> {
    return this.inTurn(requests, context, (now) => {
      const joint = this.jointOf(requests, now);
      return this.decider.answer(joint.items, decideTogether(joint, now));
    });
  }

  /** Votes at once. Nothing waits here, since these batches hold room elsewhere in no particular order. */
  prepare(proposals: readonly Proposal[], now: Moment): Vote[] {
    return this.locator.mapBatches(proposals, ({ requests, sinceMs }, placeOf) => {
      const vote =
        this.isBehind(requests, placeOf) || this.onDrained
          ? undefined
          : this.vote(requests, placeOf, sinceMs || now.elapsedMs, now);
      return vote ?? emptyVote(Finding.FINDING_UNSURE, now);
    });
  }

  /** Waits for as long as it takes to be sure. */
  prepareInTurn({ requests, sinceMs }: Proposal, context: Context): Promise<Vote> {
    if (this.onDrained) return new Promise((_, reject) => this.parked.push(reject));
    return this.wait(requests, context, (cameAtMs, now) =>
      this.vote(requests, this.locator.placesOf(requests), sinceMs || cameAtMs, now),
    );
  }

  async finish(outcomes: readonly Outcome[], now: Moment): Promise<AllowBatchResponse[]> {
    const replies = this.locator.mapBatches(outcomes, (outcome, placeOf) => {
      const part = this.parts.take(outcome.hold);
      return part ? this.carryOut(outcome, part, placeOf, now) : this.carryOutUnheld(outcome).catch(failed);
    });
    const committed = this.ledger.committed();
    this.afterRelease();
    await committed;
    const answers: AllowBatchResponse[] = [];
    for (const reply of replies) answers.push(reply instanceof Promise ? await reply : reply);
    return answers;
  }

  /** Lets the batches that are under way finish, so that a hand-over splits none of them. */
  drain(onDrained: () => void): void {
    this.onDrained = onDrained;
    this.afterRelease();
  }

  stop(): void {
    this.isStopped = true;
    this.onDrained = undefined;
    this.letGo(this.parts.takeExpired(Infinity));
    for (const turnBack of this.parked.splice(0)) turnBack(MOVED);
  }

  private jointOf(requests: Requests, now: Moment): Joint {
    return this.decider.jointOf(requests, this.locator.placesOf(requests), now);
  }

  private isHeld(requests: Requests): boolean {
    const placeOf = this.locator.placesOf(requests);
    return requests.some((request, index) => {
      const place = placeOf(index);
      if (request.rules.length === 0) return this.holds.has(entryIdOf(place, request));
      return request.rules.some((rule) =>
        this.holds.has(entryIdOf(place, { policy: "", windowMs: spanOf(rule) })),
      );
    });
  }

  /** Whether a call waits on any of these keys. */
  private isBehind(keys: readonly Key[], placeOf?: PlaceOf): boolean {
    return !this.waiting.isEmpty && this.hashesOf(keys, placeOf).some((hash) => this.waiting.has(hash));
  }

  private hashesOf(keys: readonly Key[], placeOf?: PlaceOf): number[] {
    return keys.map((key, index) => (placeOf?.(index) ?? this.locator.locate(key)).key.hash);
  }

  private async onceCommitted<Result>(result: Result): Promise<Result> {
    await this.ledger.committed();
    return result;
  }

  private wait<Result>(
    requests: readonly Sized[],
    context: Context,
    attempt: (sinceMs: number, now: Moment) => Result | undefined,
  ): Promise<Result> {
    const sinceMs = this.ledger.now().elapsedMs;
    return this.waiting.run(this.hashesOf(requests), bytesOf(requests), () => {
      this.ledger.checkServing();
      if (this.isStopped || !this.hasLease()) throw MOVED;
      if (isLate(context)) throw deadlinePassed();
      return attempt(sinceMs, this.ledger.now());
    });
  }

  /** Returns nothing if the vote must wait for another batch's verdict. */
  private vote(requests: Requests, placeOf: PlaceOf, sinceMs: number, now: Moment): Vote | undefined {
    const bytes = bytesOf(requests);
    if (!this.parts.hasRoom(bytes)) return undefined;
    let part: VotedPart | undefined;
    try {
      const trial = tryOut(this.decider.jointOf(requests, placeOf, now), sinceMs, now);
      const claims = this.holds.take(trial);
      if (!claims) return undefined;
      part = new VotedPart(trial, claims);
      if (trial.fits) trial.reserve();
      const finding = trial.fits ? Finding.FINDING_FITS : Finding.FINDING_REFUSED;
      return { finding, hold: this.parts.add(part, bytes), atMs: now.elapsedMs, error: undefined };
    } catch (error) {
      if (!part) return emptyVote(Finding.FINDING_UNSPECIFIED, now, expected(error));
      this.holds.release(part.claims);
      part.unreserve(placeOf, now);
      return emptyVote(Finding.FINDING_FITS, now, expected(error));
    }
  }

  private carryOut({ verdict }: Outcome, part: VotedPart, placeOf: PlaceOf, now: Moment): AllowBatchResponse {
    this.holds.release(part.claims);
    try {
      if (verdict === Verdict.VERDICT_COMMIT) {
        return this.decider.answer(part.items, part.commit(placeOf, now));
      }
      part.unreserve(placeOf, now);
      if (verdict === Verdict.VERDICT_UNSPECIFIED) return NO_ANSWERS;
      return this.decider.answer(part.items, part.refuse(placeOf, now));
    } catch (error) {
      return failed(error);
    }
  }

  /** The part was never held, or its hold has expired or stayed with an earlier owner. */
  private async carryOutUnheld({ verdict, requests }: Outcome): Promise<AllowBatchResponse> {
    if (verdict === Verdict.VERDICT_UNSPECIFIED) return NO_ANSWERS;
    if (verdict === Verdict.VERDICT_COMMIT) return this.decideTogether(requests, NO_DEADLINE);
    const reply = await this.wait(requests, NO_DEADLINE, (_, now) => {
      const joint = this.jointOf(requests, now);
      // A lock-out that started now would refuse a batch that holds its room.
      if (joint.items.some(mayLockOut) && this.isHeld(requests)) return undefined;
      return this.decider.answer(joint.items, new Trial(joint, now).refuse());
    });
    return this.onceCommitted(reply);
  }

  private letGo(parts: readonly VotedPart[]): void {
    for (const { claims } of parts) this.holds.release(claims);
    this.afterRelease();
  }

  private afterRelease(): void {
    this.waiting.wake();
    if (this.parts.size === 0) this.onDrained?.();
  }
}

function emptyVote(finding: Finding, now: Moment, error?: Failure): Vote {
  return { finding, hold: 0, atMs: now.elapsedMs, error };
}

function failed(error: unknown): AllowBatchResponse {
  return failedAllowBatch(failureOf(error));
}

function bytesOf(requests: readonly Sized[]): number {
  let bytes = 0;
  for (const { namespace, key, rules } of requests) {
    bytes += ITEM_BYTES * (1 + rules.length) + 2 * (namespace.length + key.length);
  }
  return bytes;
}
