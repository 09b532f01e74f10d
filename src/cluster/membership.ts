import type { Logger } from "pino";
import { Heartbeats } from "./heartbeats.js";
import { BEAT_MS, Lease, LEASE_MS } from "./lease.js";
import { Loop } from "./loop.js";
import { CannotJoin } from "./nats.js";
import type { Heartbeat, RosterStore, StoredRoster } from "./roster-store.js";
import {
  conflictWith,
  memberOf,
  nextRoster,
  shardsOf,
  type Member,
  type Report,
  type Roster,
} from "./roster.js";

/** Nodes that lost a race for the roster try again at different moments within this time. */
const JITTER_MS = 10;
const NO_HEARTBEAT: Heartbeat = { sequence: 0, isRevoked: false };

/** The node that a `Membership` acts for. */
export interface LocalNode {
  report(roster: Roster, lease: string): Report;
  /** The roster has been read or written. Any shard that it does not give this node must be dropped now. */
  onRoster(roster: Roster): void;
  /** The shard is this node's, and is not in the `terms` that it reported. */
  onClaimed(shard: number): void;
  /** `hasLease` may have changed. */
  onLeaseChange(): void;
}

/**
 * Keeps a node in the roster, and clears out nodes that have died. The roster is polled, and written only
 * when it should change, so a node that is far from NATS seldom has a race to win.
 *
 * A seat is freed only by its owner, or by another node once the lease that the roster names for that owner
 * has been revoked. So while that lease is live, the owner's seats are nobody else's.
 */
export class Membership {
  private readonly lease: Lease;
  private readonly loop: Loop;
  private readonly heartbeats = new Heartbeats();
  /** The newest roster that was read or written. */
  private stored: StoredRoster | undefined;
  private adoptedAtMs = 0;
  /** The lease that the roster names for this node. */
  private listedLease: string | undefined;
  private revoked = new Set<string>();
  private readDueAtMs = 0;
  /**
   * The seats in this node's last write, or none if that write was not confirmed. An unanswered write may still be
   * stored later and free a seat, so the node loads a shard only after a confirmed write that includes it.
   */
  private confirmedSeats: readonly number[] = [];

  constructor(
    private readonly id: string,
    private readonly store: RosterStore,
    logger: Logger,
    private readonly node: LocalNode,
  ) {
    this.loop = new Loop("keep up with the roster", logger, () => this.takeTurn());
    this.lease = new Lease(id, store, logger, () => {
      node.onLeaseChange();
      this.poke();
    });
  }

  get roster(): Roster | undefined {
    return this.stored?.roster;
  }

  /** While this holds, no other node has been given this one's shards. */
  get hasLease(): boolean {
    return this.listedLease === this.lease.id && this.lease.isLive;
  }

  /** Why the last attempt to follow the roster or to renew the lease failed, if it did. */
  get failure(): unknown {
    return this.loop.failure ?? this.lease.loop.failure;
  }

  start(): void {
    this.store.onChange(() => {
      this.readDueAtMs = 0;
      this.poke();
    });
    this.lease.loop.start();
    this.loop.start();
  }

  /** What this node has to report may have changed. */
  poke(): void {
    this.loop.poke();
  }

  /** Frees this node's seats at once, where otherwise they would wait out its lease. */
  async resign(): Promise<void> {
    await this.loop.stop();
    await this.lease.giveUp().catch(() => undefined); // It runs out by itself.
  }

  private async takeTurn(): Promise<number> {
    if (this.loop.failure || performance.now() >= this.readDueAtMs) await this.read();
    if (this.lease.isLive && !(await this.updateRoster(this.stored!))) {
      this.readDueAtMs = 0;
      return Math.random() * JITTER_MS;
    }
    return this.readDueAtMs - performance.now();
  }

  private async read(): Promise<void> {
    this.readDueAtMs = performance.now() + BEAT_MS;
    const [stored, found] = await Promise.all([this.store.read(), this.store.readHeartbeats()]);
    if (!this.isOutOfDate(stored)) this.adopt(stored);
    const listed = this.roster!.members.map(({ lease }) => lease);
    const all = new Map([...listed.map((lease) => [lease, NO_HEARTBEAT] as const), ...found]);
    this.heartbeats.observe(all, performance.now());
    this.revoked = await this.revokeSilent(all);
    for (const lease of this.revoked) {
      // If this fails, the next read finds the lease again.
      if (!listed.includes(lease)) this.store.forget(lease).catch(() => undefined);
    }
  }

  /**
   * A deposed leader may answer with an old roster. If nothing newer comes, NATS has lost the newer ones.
   * A roster with another secret is a new cluster's, whose sequence numbers start again.
   */
  private isOutOfDate({ roster, sequence }: StoredRoster): boolean {
    const isOlder = roster.secret === this.stored?.roster.secret && sequence < this.stored.sequence;
    return isOlder && performance.now() < this.adoptedAtMs + LEASE_MS;
  }

  /** Returns every lease that is now revoked, by this node or by another. */
  private async revokeSilent(all: ReadonlyMap<string, Heartbeat>): Promise<Set<string>> {
    const revoked = new Set<string>();
    await Promise.all(
      [...all].map(async ([lease, { sequence, isRevoked }]) => {
        const isSilent = this.heartbeats.silentMs(lease) > LEASE_MS;
        if (isRevoked || (isSilent && (await this.store.revoke(lease, sequence)))) revoked.add(lease);
      }),
    );
    return revoked;
  }

  /** Brings the roster up to date, and takes the shards that it gives. Returns false if another node wrote first. */
  private async updateRoster(stored: StoredRoster): Promise<boolean> {
    const report = this.node.report(stored.roster, this.lease.id);
    const next = nextRoster(stored.roster, report, this.revoked);
    if (!memberOf(stored.roster, this.id)) this.checkCanJoin(next.members, report.self);
    const seats = shardsOf(next, this.id);
    const claimed = seats.filter((shard) => !report.terms.has(shard));

    const isNews = JSON.stringify(next) !== JSON.stringify(stored.roster);
    if (isNews || !claimed.every((shard) => this.confirmedSeats.includes(shard))) {
      this.confirmedSeats = [];
      const written = await this.store.replace(stored, next);
      if (!written) return false;
      this.confirmedSeats = seats;
      this.store.announceChange();
      this.adopt(written);
    }
    if (this.hasLease) for (const shard of claimed) this.node.onClaimed(shard);
    return true;
  }

  private checkCanJoin(members: readonly Member[], self: Member): void {
    for (const member of members) {
      const conflict = conflictWith(member, self);
      // A member not yet seen to renew its lease may be dead and about to be removed, so that is worth a retry.
      if (conflict) throw new (this.heartbeats.wasRenewed(member.lease) ? CannotJoin : Error)(conflict);
    }
  }

  private adopt(stored: StoredRoster): void {
    this.stored = stored;
    this.adoptedAtMs = performance.now();
    this.listedLease = memberOf(stored.roster, this.id)?.lease;
    this.node.onRoster(stored.roster);
  }
}
