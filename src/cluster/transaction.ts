import {
  Finding,
  Verdict,
  type Outcome,
  type Proposal,
  type Vote,
} from "../../generated/weir/peer/v1/peer.js";
import type { AllowBatchResponse, AllowRequest } from "../../generated/weir/v1/rate_limiter.js";
import { deadlinePassed, isLate, type Context } from "../api/context.js";
import { summarize } from "../api/responses.js";
import { mayHaveApplied, WeirError, type Failure } from "../core/errors.js";
import { join, type Part } from "./scatter.js";

/** A batch fails once it has fitted on every shard this many times, each too slowly to rely on the holds. */
const MAX_SLOW_VOTES = 4;
const TOO_SLOW = new WeirError(
  "NOT_SERVING",
  "the batch's owners were too slow to agree; nothing was applied",
);
const OWNER_LOST = new WeirError("NOT_SERVING", "an owner of the batch's keys was lost; nothing was applied");
const SPLIT = new WeirError(
  "OUTCOME_UNKNOWN",
  "the batch fitted, but an owner was lost as it was recorded; some or all of it may have been applied",
);

/** One all-or-nothing batch at the node that took it: the votes on its parts, its verdict and its reply. */
export class Transaction {
  /** By part, in the present attempt. There are gaps if the voting ended early. */
  votes: (Vote | undefined)[] = [];
  /** Whether its lane has gone on without it, for want of a vote. */
  wasLate = false;
  private verdict: Verdict = Verdict.VERDICT_UNSPECIFIED;
  /** By part, the time of its first vote. It is set once the batch has to be proposed again. */
  private sinceMs: number[] | undefined;
  private slowVotes = 0;
  private readonly settlers = Promise.withResolvers<AllowBatchResponse>();

  constructor(
    readonly requests: readonly AllowRequest[],
    readonly parts: readonly Part<AllowRequest>[],
    readonly context: Context,
  ) {}

  get reply(): Promise<AllowBatchResponse> {
    return this.settlers.promise;
  }

  get isUnsure(): boolean {
    return this.has(Finding.FINDING_UNSURE);
  }

  /** Starts another attempt. */
  reopen(): void {
    this.sinceMs ??= this.votes.map((vote) => vote?.atMs ?? 0);
  }

  proposal(index: number): Proposal {
    return { requests: this.parts[index]!.items, sinceMs: this.sinceMs?.[index] ?? 0 };
  }

  /**
   * Reaches a verdict or fails the call; or returns false if the batch must be proposed again. As on one
   * node, an item that cannot be judged comes first, then a refusal, then a want of memory.
   */
  decide(areHoldsFresh: boolean): boolean {
    if (isLate(this.context)) return this.fail(deadlinePassed());
    const unjudged = this.votes.find((vote) => vote?.finding === Finding.FINDING_UNSPECIFIED);
    if (unjudged) return this.fail(unjudged.error!);
    if (this.has(Finding.FINDING_REFUSED)) return this.reach(Verdict.VERDICT_REFUSE);
    if (this.isUnsure) return false;
    const error = this.votes.find((vote) => vote?.error)?.error;
    if (error) return this.fail(error);
    if (areHoldsFresh) return this.reach(Verdict.VERDICT_COMMIT);
    if (++this.slowVotes === MAX_SLOW_VOTES) return this.fail(TOO_SLOW);
    return false;
  }

  /** What a part's owner must be told, if anything. With no verdict, that is to let go of its hold. */
  outcome(index: number): Outcome | undefined {
    const { verdict } = this;
    const hold = this.votes[index]?.hold ?? 0;
    return this.hasVerdict || hold !== 0 ? { verdict, hold, requests: this.parts[index]!.items } : undefined;
  }

  get hasVerdict(): boolean {
    return this.verdict !== Verdict.VERDICT_UNSPECIFIED;
  }

  /** Answers the caller, given what each part's owner made of the verdict. */
  conclude(replies: readonly AllowBatchResponse[]): void {
    const mayBeCharged =
      this.verdict === Verdict.VERDICT_COMMIT &&
      replies.some(({ allowed, error }) => (error ? mayHaveApplied(error) : allowed));
    if (mayBeCharged && !replies.every(({ allowed }) => allowed)) return this.settlers.reject(SPLIT);
    const error = replies.find(({ error }) => error)?.error;
    if (error) return void this.fail(error);
    const reply = summarize(join(this.parts, (index) => replies[index]!.responses));
    // The owner that voted to refuse no longer has that vote, and found that its part fits by now. No item is left
    // to explain the refusal, so the call fails and can be retried.
    if (!reply.allowed && reply.retryAfterMs === 0) this.fail(OWNER_LOST);
    else this.settlers.resolve(reply);
  }

  private has(finding: Finding): boolean {
    return this.votes.some((vote) => vote?.finding === finding);
  }

  private reach(verdict: Verdict): true {
    this.verdict = verdict;
    return true;
  }

  /** Called only when nothing has been recorded, so an owner's OUTCOME_UNKNOWN becomes an error that says so. */
  private fail(error: Failure): true {
    this.settlers.reject(error.reason === "OUTCOME_UNKNOWN" ? OWNER_LOST : WeirError.from(error));
    return true;
  }
}
