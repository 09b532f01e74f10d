// The coordinator's side of the two-phase commit that decides an all-or-nothing batch across shards; the
// owners' side is `Participant`. A lane has one stream's batches, and the calls that follow them on their keys.
//
// It works in rounds: each shard votes on its parts of all the round's batches, and then gets their verdicts.
// On each key, verdicts and other calls go out in the order in which they came.
//
// Nothing deadlocks, because a round's votes never wait. A batch with an unsure vote lets go of all that it
// holds, as do those behind it on its keys. It then asks its shards one at a time, in ascending order, and
// so only ever waits for a higher shard than it holds.
//
// A shard that is late with its votes, as in a failover, is left behind: its batches let go of their holds
// and stay out of the rounds until it answers, so that the stream's other keys go on.
import {
  Finding,
  Verdict,
  type PrepareResponse,
  type Proposal,
  type Vote,
} from "../../generated/weir/peer/v1/peer.js";
import { deadlinePassed, isLate, NO_DEADLINE, type Context } from "../api/context.js";
import { failedAllowBatch } from "../api/responses.js";
import { HOLD_MS } from "../core/bounds.js";
import { failureOf } from "../core/errors.js";
import type { Key } from "../core/key-bytes.js";
import type { Owner } from "../owner/owner.js";
import { Transaction } from "./transaction.js";

/** A batch commits only on holds younger than this, so that the verdict reaches them before they expire. */
const FRESH_MS = HOLD_MS / 2;
/** How long a round waits for a shard's votes before it goes on without them. */
const LATE_MS = 100;
/** Stands for a vote that has not come in that time. */
const LATE: Vote = { finding: Finding.FINDING_UNSURE, hold: 0, atMs: 0, error: undefined };
const MIN_ROUND_ITEMS = 16;
const MAX_ROUND_ITEMS = 4096;

/** A call that needs no votes, and only waits for its turn. */
interface Deferred {
  readonly requests: readonly Key[];
  readonly send: () => void;
}

type Call = Transaction | Deferred;

/** Compares keys without their namespaces. At worst, that makes a call wait behind one that it could have passed. */
class KeySet {
  private readonly keys = new Set<string>();

  add(requests: readonly Key[]): void {
    for (const { key } of requests) this.keys.add(key);
  }

  hasAny(requests: readonly Key[]): boolean {
    return this.keys.size > 0 && requests.some(({ key }) => this.keys.has(key));
  }
}

export class Lane {
  private pending: Call[] = [];
  private round: Transaction[] = [];
  /** The keys of every call that is pending or in the round. Built only when `concerns` is asked. */
  private keys: KeySet | undefined;
  private roundItems = MAX_ROUND_ITEMS;
  private readonly lateShards = new Set<number>();
  /** Set while all that is pending waits for late shards. */
  private wake: (() => void) | undefined;

  /** It starts once the caller's turn is over, and ends when it has nothing left. */
  constructor(
    private readonly owners: readonly Owner[],
    private readonly onEnd: () => void,
  ) {
    void Promise.resolve().then(() => this.run());
  }

  /** Whether a call on these keys must go behind one that is here. */
  concerns(requests: readonly Key[]): boolean {
    if (!this.keys) {
      this.keys = new KeySet();
      for (const call of [...this.round, ...this.pending]) this.keys.add(call.requests);
    }
    return this.keys.hasAny(requests);
  }

  add(call: Call, to = this.pending): void {
    to.push(call);
    this.keys?.add(call.requests);
    this.wake?.();
  }

  defer<Reply>(requests: readonly Key[], context: Context, run: () => Promise<Reply>): Promise<Reply> {
    return new Promise((resolve, reject) => {
      this.add({ requests, send: () => (isLate(context) ? reject(deadlinePassed()) : resolve(run())) });
    });
  }

  private async run(): Promise<void> {
    for (let round = this.nextRound(); round.length + this.pending.length > 0; round = this.nextRound()) {
      if (round.length === 0) {
        await new Promise<void>((resolve) => (this.wake = resolve));
        this.wake = undefined;
        continue;
      }
      const undecided = await this.decide(round);
      this.pending = [...undecided, ...this.pending];
      // Batches that cannot share a log are decided one to a round, so most of a large round would be wasted.
      const items = this.roundItems * (undecided.length > round.length / 2 ? 0.5 : 2);
      this.roundItems = Math.min(Math.max(items, MIN_ROUND_ITEMS), MAX_ROUND_ITEMS);
    }
    this.onEnd();
  }

  /** Sends on the deferred calls whose turn has come, and takes the batches whose turn has. */
  private nextRound(): Transaction[] {
    const round: Transaction[] = (this.round = []);
    const blocked = new KeySet();
    let items = 0;
    this.keys = undefined;
    for (const call of this.pending.splice(0)) {
      if (!(call instanceof Transaction) && !this.concerns(call.requests)) {
        call.send();
      } else if (call instanceof Transaction && items < this.roundItems && this.canGo(call, blocked)) {
        this.add(call, round);
        items += call.requests.length;
      } else {
        this.add(call);
        blocked.add(call.requests);
      }
    }
    return round;
  }

  private canGo({ requests, parts }: Transaction, blocked: KeySet): boolean {
    const { lateShards } = this;
    return (
      !blocked.hasAny(requests) &&
      (lateShards.size === 0 || !parts.some(({ shard }) => lateShards.has(shard)))
    );
  }

  /** Resolves once every verdict is on its way, with the batches that got none. */
  private async decide(round: readonly Transaction[]): Promise<Transaction[]> {
    const startedAt = performance.now();
    // A batch is left behind only once, or else a shard that is merely slow would never be heard.
    const isPatient = round.some(({ context, wasLate }) => wasLate || !context.stream);
    const votes = await this.exchange(
      round,
      (batch, part) => batch.proposal(part),
      (shard, requests) => this.propose(shard, requests, isPatient),
      failedVote,
    );
    const areHoldsFresh = performance.now() - startedAt < FRESH_MS;
    const undecided = new Set<Transaction>();
    const unsure: Transaction[] = [];
    const blocked = new KeySet();
    round.forEach((batch, index) => {
      batch.votes = votes[index]!;
      const isFirst = !blocked.hasAny(batch.requests);
      if (isFirst && batch.decide(areHoldsFresh)) return;
      if (batch.votes.includes(LATE)) batch.wasLate = true;
      else if (isFirst && batch.isUnsure) unsure.push(batch);
      batch.reopen();
      undecided.add(batch);
      blocked.add(batch.requests);
    });
    this.finish(round);
    for (const batch of await Promise.all(unsure.map((batch) => this.decideInTurn(batch)))) {
      if (batch) undecided.delete(batch);
    }
    return [...undecided];
  }

  private propose(shard: number, requests: Proposal[], isPatient: boolean): Promise<PrepareResponse> {
    const voting = this.owners[shard]!.run("prepare", { requests }, NO_DEADLINE);
    if (isPatient) return voting;
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => {
        resolve({ responses: requests.map(() => LATE) });
        void this.leaveBehind(shard, requests, voting);
      }, LATE_MS);
      void voting.then(resolve, reject).then(() => clearTimeout(timer));
    });
  }

  /** Keeps a shard out of the rounds until its votes come, and then lets go of what they hold. */
  private async leaveBehind(
    shard: number,
    proposals: Proposal[],
    voting: Promise<PrepareResponse>,
  ): Promise<void> {
    this.lateShards.add(shard);
    const { responses } = await voting.catch(() => ({ responses: [] }));
    const requests = responses.flatMap(({ hold }, index) =>
      hold === 0 ? [] : { verdict: Verdict.VERDICT_UNSPECIFIED, hold, requests: proposals[index]!.requests },
    );
    // If this is lost, the holds expire.
    if (requests.length > 0) {
      this.owners[shard]!.run("finish", { requests }, NO_DEADLINE).catch(() => undefined);
    }
    this.lateShards.delete(shard);
    this.wake?.();
  }

  /**
   * Asks a batch's shards one at a time, in ascending order, and lets each wait until it is sure. Resolves with the
   * batch, unless it must be proposed again.
   */
  private async decideInTurn(batch: Transaction): Promise<Transaction | undefined> {
    const { parts, context } = batch;
    const votes: Vote[] = [];
    let heldSince: number | undefined;
    for (const part of [...parts.keys()].sort((a, b) => parts[a]!.shard - parts[b]!.shard)) {
      const owner = this.owners[parts[part]!.shard]!;
      const vote = await owner.run("prepareInTurn", batch.proposal(part), context).catch(failedVote);
      votes[part] = vote;
      heldSince ??= performance.now();
      if (vote.finding !== Finding.FINDING_FITS) break;
    }
    batch.votes = votes;
    const isDecided = batch.decide(performance.now() - heldSince! < FRESH_MS);
    this.finish([batch]);
    return isDecided ? batch : undefined;
  }

  /** Tells the owners at once. Only the callers wait for the replies, and so for the journals. */
  private finish(batches: readonly Transaction[]): void {
    const haveVerdicts = batches.map(({ hasVerdict }) => hasVerdict);
    void this.exchange(
      batches,
      (batch, part) => batch.outcome(part),
      (shard, requests) => this.owners[shard]!.run("finish", { requests }, NO_DEADLINE),
      (cause) => failedAllowBatch(failureOf(cause)),
    ).then((replies) => {
      batches.forEach((batch, index) => {
        if (haveVerdicts[index]) batch.conclude(replies[index]!);
      });
    });
  }

  /** Sends each shard one list, with a request for each of its parts. Resolves with the answers, by batch and part. */
  private async exchange<In, Out>(
    batches: readonly Transaction[],
    requestOf: (batch: Transaction, part: number) => In | undefined,
    send: (shard: number, requests: In[]) => Promise<{ responses: Out[] }>,
    failed: (cause: unknown) => Out,
  ): Promise<Out[][]> {
    const lists = new Array<In[] | undefined>(this.owners.length).fill(undefined);
    // Where each part's request stands in its shard's list.
    const places = batches.map((batch) =>
      batch.parts.map(({ shard }, part) => {
        const request = requestOf(batch, part);
        return request === undefined ? -1 : (lists[shard] ??= []).push(request) - 1;
      }),
    );
    const answers: Out[][] = [];
    const replies = lists.flatMap((requests, shard) => {
      if (!requests) return [];
      return send(shard, requests).then(
        ({ responses }) => (answers[shard] = responses),
        (cause: unknown) => (answers[shard] = requests.map(() => failed(cause))),
      );
    });
    await Promise.all(replies);
    return batches.map(({ parts }, index) =>
      parts.map(({ shard }, part) => answers[shard]?.[places[index]![part]!] as Out),
    );
  }
}

function failedVote(cause: unknown): Vote {
  return { finding: Finding.FINDING_UNSPECIFIED, hold: 0, atMs: 0, error: failureOf(cause) };
}
