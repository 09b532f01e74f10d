import { setTimeout as sleep } from "node:timers/promises";
import { Heartbeats } from "./heartbeats.js";
import { CannotJoin } from "./nats.js";
import type { RosterStream } from "./roster-stream.js";
import { conflictWith, renewed, shardsOf, without, type Report, type Roster } from "./roster.js";

const BEAT_MS = 300;
/** A member that is silent for this long loses its shards. */
const LEASE_MS = 3000;
/** It stops answering a little sooner, in case its clock runs slow. */
const LEASE_MARGIN_MS = 100;

export interface Participant {
  /** Asked just after `onRead`. */
  report(roster: Roster): Omit<Report, "self"> & { self: Omit<Report["self"], "beat"> };
  onRead(roster: Roster): void;
  /** This roster is this node's own, and has just been stored. It gives the node the shards in `claimed`. */
  onRenewed(roster: Roster, claimed: readonly number[]): void;
  onFailure(cause: unknown): void;
  onLeaseEnded(): void;
}

/** Keeps a node in the roster. Each write of its own renews its lease, from the moment when that was sent. */
export class Membership {
  /** The last that was read or written. */
  roster: Roster | undefined;
  private leaseEndsAtMs = 0;
  private leaseTimer: NodeJS.Timeout | undefined;
  private beatDueAtMs = 0;
  private beats = 0;
  private readonly heartbeats = new Heartbeats();
  private isPoked = false;
  private wake: (() => void) | undefined;
  private running: Promise<void> | undefined;
  private isStopped = false;

  constructor(
    private readonly id: string,
    private readonly stream: RosterStream,
    private readonly participant: Participant,
  ) {}

  /** While this holds, no other node has been given this one's shards. */
  get hasLease(): boolean {
    return performance.now() < this.leaseEndsAtMs;
  }

  start(): void {
    this.stream.onChange(() => this.poke());
    this.running = this.run();
  }

  /** Takes a turn now, without waiting for the next heartbeat. */
  poke(): void {
    this.isPoked = true;
    this.wake?.();
  }

  async stop(): Promise<void> {
    this.isStopped = true;
    this.poke();
    await this.running;
    clearTimeout(this.leaseTimer);
  }

  /** After `stop`: frees this node's seats at once, where otherwise they would wait out its lease. */
  async resign(): Promise<void> {
    while (this.hasLease) {
      const stored = await this.stream.read();
      if (await this.stream.replace(stored, without(stored.roster, this.id))) {
        return this.stream.announceChange();
      }
    }
  }

  private async run(): Promise<void> {
    while (!this.isStopped) {
      this.isPoked = false;
      try {
        if (await this.takeTurn()) await this.rest();
        else await sleep(Math.random() * 10);
      } catch (cause) {
        this.participant.onFailure(cause);
        await sleep(BEAT_MS / 2);
      }
    }
  }

  private async rest(): Promise<void> {
    if (this.isPoked) return;
    let timer: NodeJS.Timeout | undefined;
    await new Promise<void>((resolve) => {
      this.wake = resolve;
      timer = setTimeout(resolve, Math.max(1, this.beatDueAtMs - performance.now()));
    });
    clearTimeout(timer);
  }

  /** Returns false if another node wrote first. */
  private async takeTurn(): Promise<boolean> {
    const { participant, heartbeats, stream } = this;
    const stored = await stream.read();
    heartbeats.observe(stored.roster.members, performance.now());
    participant.onRead((this.roster = stored.roster));

    const { self, ...report } = participant.report(stored.roster);
    const member = { ...self, beat: ++this.beats };
    const next = renewed(stored.roster, { ...report, self: member }, heartbeats.silentFor(LEASE_MS));
    if (!stored.roster.members.some(({ id }) => id === this.id)) {
      for (const other of next.members) {
        const conflict = conflictWith(other, member);
        // One that has not been seen to beat may be dead, and will then expire.
        if (conflict) throw heartbeats.hasBeaten(other.id) ? new CannotJoin(conflict) : new Error(conflict);
      }
    }

    const hasChanged = newsIn(next) !== newsIn(stored.roster);
    const sentAtMs = performance.now();
    if (!hasChanged && sentAtMs < this.beatDueAtMs) return true;
    if (!(await stream.replace(stored, next))) return false;
    this.renewLease(sentAtMs);
    if (hasChanged) stream.announceChange();
    const claimed = shardsOf(next, this.id).filter((shard) => !report.terms.has(shard));
    participant.onRenewed((this.roster = next), claimed);
    return true;
  }

  private renewLease(sentAtMs: number): void {
    this.beatDueAtMs = sentAtMs + BEAT_MS;
    this.leaseEndsAtMs = sentAtMs + LEASE_MS - LEASE_MARGIN_MS;
    clearTimeout(this.leaseTimer);
    // Halfway through the margin, since a timer can fire a little early.
    const inMs = this.leaseEndsAtMs + LEASE_MARGIN_MS / 2 - performance.now();
    this.leaseTimer = setTimeout(() => this.participant.onLeaseEnded(), Math.max(1, inMs));
  }
}

/** What other nodes should hear of without delay. */
function newsIn({ members, seats }: Roster): string {
  return JSON.stringify([members.map(({ id, state, windows }) => [id, state, windows]), seats]);
}
