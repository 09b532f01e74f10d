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
import type { AllowBatchResponse, AllowRequest } from "../../generated/weir/v1/rate_limiter.js";
import { deadlinePassed, isLate, NO_DEADLINE, type Context } from "../api/context.js";
import { failedAllowBatch } from "../api/responses.js";
import { decideTogether, Trial, type Item, type Joint } from "../core/all-or-nothing.js";
import { HOLD_MS, MAX_HELD_BYTES } from "../core/bounds.js";
import { expected, WeirError, type Failure } from "../core/errors.js";
import { Holds, logIdOf, type Claim } from "../core/holds.js";
import type { Decision } from "../core/judge.js";
import { wouldWrite } from "../core/limiter.js";
import type { Moment } from "../core/timeline.js";
import { tryOut, VotedPart } from "../core/voted-part.js";
import type { Ledger } from "../journal/ledger.js";
import { Locator } from "./locator.js";
import { WaitList } from "./wait-list.js";

/** About what a held or waiting item takes on the heap, besides its text. */
const ITEM_BYTES = 640;
const MOVED = new WeirError(
  "NOT_SERVING",
  "the key's shard moved while the call waited; nothing was applied",
);
const NO_ANSWERS: AllowBatchResponse = { responses: [], retryAfterMs: 0 };

/** What a participant needs from its owner. */
export interface Decider {
  /** Throws if a policy or a tier is not loaded. */
  itemsOf(requests: readonly AllowRequest[]): Item[];
  /** Counts the decisions, and makes a reply of them. */
  answer(items: readonly Item[], decisions: Decision[]): AllowBatchResponse;
}

interface Hold {
  readonly part: VotedPart;
  readonly requests: readonly AllowRequest[];
  readonly logs: readonly number[];
  readonly claims: readonly Claim[];
  readonly bytes: number;
  /** In `performance.now()`'s terms. */
  readonly expiresAtMs: number;
}

export class Participant {
  private readonly locator: Locator;
  private readonly room = new Holds();
  private readonly waiting = new WaitList();
  /** By id, oldest first. */
  private readonly holds = new Map<number, Hold>();
  private heldBytes = 0;
  /** It starts anywhere, so that a verdict meant for an earlier owner names no hold here. */
  private lastId = Math.floor(Math.random() * 2 ** 52);
  private timer: NodeJS.Timeout | undefined;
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

  /** Whether any of these is on a log that is held or waited for. If not, they can be decided as usual. */
  concerns(requests: readonly AllowRequest[]): boolean {
    // Nothing waits unless something is held.
    return this.holds.size > 0 && requests.some((request) => this.isBusy(this.logIdOf(request)));
  }

  /** Calls `decide` once the verdict on these requests depends on no hold, and resolves when that is committed. */
  async inTurn<Result>(
    requests: readonly AllowRequest[],
    context: Context,
    decide: (now: Moment) => Result,
  ): Promise<Result> {
    const result = await this.wait(requests, context, (logs, sinceMs, now) => {
      if (sinceMs === now.elapsedMs && !logs.some((log) => this.room.has(log))) return decide(now);
      const joint = this.jointOf(requests);
      if (!joint.items.some(({ check, plan }) => wouldWrite(check, plan))) return decide(now);
      const trial = tryOut(joint, sinceMs, now);
      const claims = this.room.take(trial, logs);
      if (!claims) return undefined;
      this.room.release(claims);
      return decide(trial.now);
    });
    await this.ledger.committed();
    return result;
  }

  /** Decides an all-or-nothing batch that holds nothing, in its turn. */
  decideTogether(requests: readonly AllowRequest[], context: Context): Promise<AllowBatchResponse> {
    return this.inTurn(requests, context, (now) => {
      const joint = this.jointOf(requests);
      return this.decider.answer(joint.items, decideTogether(joint, now));
    });
  }

  /** Votes at once. Nothing waits here, since these batches hold room elsewhere in no particular order. */
  prepare(proposals: readonly Proposal[], now: Moment): Vote[] {
    return proposals.map(({ requests, sinceMs }) => {
      const logs = this.logsOf(requests);
      const mustWait = this.onDrained !== undefined || logs.some((log) => this.waiting.has(log));
      const vote = mustWait ? undefined : this.vote(requests, logs, sinceMs || now.elapsedMs, now);
      return vote ?? emptyVote(Finding.FINDING_UNSURE, now);
    });
  }

  /** Waits for as long as it takes to be sure. */
  prepareInTurn(proposal: Proposal, context: Context): Promise<Vote> {
    if (this.onDrained) return new Promise((_, reject) => this.parked.push(reject));
    return this.wait(proposal.requests, context, (logs, sinceMs, now) =>
      this.vote(proposal.requests, logs, proposal.sinceMs || sinceMs, now),
    );
  }

  async finish(outcomes: readonly Outcome[], now: Moment): Promise<AllowBatchResponse[]> {
    const replies: AllowBatchResponse[] = [];
    const late: Promise<unknown>[] = [];
    outcomes.forEach((outcome, index) => {
      const hold = this.release(outcome.hold);
      const fail = (error: unknown): AllowBatchResponse => failedAllowBatch(expected(error));
      try {
        replies[index] = hold ? this.carryOut(outcome, hold, now) : NO_ANSWERS;
      } catch (error) {
        replies[index] = fail(error);
      }
      if (hold || outcome.verdict === Verdict.VERDICT_UNSPECIFIED) return;
      late.push(
        this.carryOutUnheld(outcome)
          .catch(fail)
          .then((reply) => (replies[index] = reply)),
      );
    });
    const committed = this.ledger.committed();
    this.afterRelease();
    await Promise.all([committed, ...late]);
    return replies;
  }

  /** Lets the batches that are under way finish, so that a hand-over splits none of them. */
  drain(onDrained: () => void): void {
    this.onDrained = onDrained;
    this.afterRelease();
  }

  stop(): void {
    this.isStopped = true;
    this.onDrained = undefined;
    for (const id of this.holds.keys()) this.release(id);
    this.afterRelease();
    for (const turnBack of this.parked.splice(0)) turnBack(MOVED);
  }

  private isBusy(log: number): boolean {
    return this.room.has(log) || this.waiting.has(log);
  }

  /** Its places are good until the next is made, or an id is asked for. */
  private jointOf(requests: readonly AllowRequest[]): Joint {
    return { items: this.decider.itemsOf(requests), placeOf: this.locator.placesOfChecks(requests) };
  }

  private logIdOf(request: AllowRequest): number {
    return logIdOf(this.locator.locate(request), request);
  }

  private logsOf(requests: readonly AllowRequest[]): number[] {
    return requests.map((request) => this.logIdOf(request));
  }

  private wait<Result>(
    requests: readonly AllowRequest[],
    context: Context,
    attempt: (logs: number[], sinceMs: number, now: Moment) => Result | undefined,
  ): Promise<Result> {
    const logs = this.logsOf(requests);
    const sinceMs = this.ledger.now().elapsedMs;
    return this.waiting.run(logs, bytesOf(requests), () => {
      this.ledger.checkServing();
      if (this.isStopped || !this.hasLease()) throw MOVED;
      if (isLate(context)) throw deadlinePassed();
      return attempt(logs, sinceMs, this.ledger.now());
    });
  }

  /** Returns nothing if the vote must wait for another batch's verdict. */
  private vote(requests: AllowRequest[], logs: number[], sinceMs: number, now: Moment): Vote | undefined {
    const bytes = bytesOf(requests);
    if (this.heldBytes > 0 && this.heldBytes + bytes > MAX_HELD_BYTES) return undefined;
    let finding: Finding = Finding.FINDING_UNSPECIFIED;
    let claims: Claim[] | undefined;
    try {
      const trial = tryOut(this.jointOf(requests), sinceMs, now);
      claims = this.room.take(trial, logs);
      if (!claims) return undefined;
      finding = trial.fits ? Finding.FINDING_FITS : Finding.FINDING_REFUSED;
      if (trial.fits) trial.reserve();
      const expiresAtMs = performance.now() + HOLD_MS;
      this.holds.set(++this.lastId, {
        part: new VotedPart(trial),
        requests,
        logs,
        claims,
        bytes,
        expiresAtMs,
      });
      this.heldBytes += bytes;
      this.timer ??= setTimeout(() => this.expire(), HOLD_MS);
      return { finding, hold: this.lastId, atMs: now.elapsedMs, error: undefined };
    } catch (error) {
      this.room.release(claims ?? []);
      return emptyVote(finding, now, expected(error));
    }
  }

  private carryOut({ verdict }: Outcome, { part, requests, logs }: Hold, now: Moment): AllowBatchResponse {
    const placeOf = this.locator.placesOfChecks(requests);
    if (verdict === Verdict.VERDICT_COMMIT) return this.decider.answer(part.items, part.commit(placeOf, now));
    logs.forEach((log, index) => {
      if (!this.room.has(log)) part.unreserve(index, placeOf(index), now);
    });
    if (verdict === Verdict.VERDICT_UNSPECIFIED) return NO_ANSWERS;
    return this.decider.answer(part.items, part.refuse(placeOf, now));
  }

  /** The part was never held, or its hold has expired or stayed with an earlier owner. */
  private async carryOutUnheld({ verdict, requests }: Outcome): Promise<AllowBatchResponse> {
    if (verdict === Verdict.VERDICT_COMMIT) return this.decideTogether(requests, NO_DEADLINE);
    const reply = await this.wait(requests, NO_DEADLINE, (_logs, _sinceMs, now) => {
      const joint = this.jointOf(requests);
      return this.decider.answer(joint.items, new Trial(joint, now).refuse());
    });
    await this.ledger.committed();
    return reply;
  }

  private release(id: number): Hold | undefined {
    const hold = this.holds.get(id);
    if (!hold) return undefined;
    this.holds.delete(id);
    this.heldBytes -= hold.bytes;
    this.room.release(hold.claims);
    return hold;
  }

  private expire(): void {
    this.timer = undefined;
    for (const [id, { expiresAtMs }] of this.holds) {
      const leftMs = expiresAtMs - performance.now();
      if (leftMs > 0) {
        this.timer = setTimeout(() => this.expire(), leftMs);
        break;
      }
      this.release(id);
    }
    this.afterRelease();
  }

  private afterRelease(): void {
    this.waiting.wake();
    if (this.holds.size > 0) return;
    clearTimeout(this.timer);
    this.timer = undefined;
    this.onDrained?.();
  }
}

function emptyVote(finding: Finding, now: Moment, error?: Failure): Vote {
  return { finding, hold: 0, atMs: now.elapsedMs, error };
}

function bytesOf(requests: readonly AllowRequest[]): number {
  let bytes = 0;
  for (const { namespace, key } of requests) bytes += ITEM_BYTES + 2 * (namespace.length + key.length);
  return bytes;
}
