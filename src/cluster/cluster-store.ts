import { setTimeout as sleep } from "node:timers/promises";
import type { GetStatusResponse } from "../../generated/weir/v1/admin.js";
import type { Context } from "../api/context.js";
import type { OperationName, Request, Response } from "../api/operations.js";
import { messageOf, WeirError } from "../core/errors.js";
import { ALL_SHARDS } from "../core/shard-of.js";
import type { Journal } from "../journal/journal.js";
import { Batcher } from "../owner/batcher.js";
import type { Owner } from "../owner/owner.js";
import { ShardHost } from "../owner/shard-host.js";
import { ShardQueue } from "../owner/shard-queue.js";
import type { AcceptPeer, Store, StoreResources, StoreStats } from "../owner/store.js";
import { clusterStatus } from "./cluster-status.js";
import { Membership } from "./membership.js";
import { NatsClock } from "./nats-clock.js";
import { CannotJoin } from "./nats.js";
import type { Dial } from "./peer-link.js";
import { Peers } from "./peers.js";
import type { RosterStore } from "./roster-store.js";
import {
  isolatedAmong,
  longestWindows,
  memberOf,
  shardsOf,
  shardsToGive,
  type Member,
  type Report,
  type Roster,
} from "./roster.js";
import { Router } from "./router.js";

/** How long calls wait for a shard to have an owner: enough for a dead node's lease to run out. */
const OWNER_WAIT_MS = 5000;
/** A node gives up joining once something has stood in its way for this long. */
const OBSTACLE_MS = 20_000;
/** The limit on joining as a whole. It is longer, because nodes that start together race to write the roster. */
const JOIN_MS = 120_000;
const LEAVE_MS = 15_000;
const POLL_MS = 10;

/** What a node says of itself to the others. */
export interface Identity {
  readonly id: string;
  readonly advertise: string | undefined;
  readonly guards: readonly string[];
  certificate(): string | undefined;
}

/** All of a node's ways to the rest of the cluster: NATS and gRPC, or a simulation of them. */
export interface Network {
  readonly roster: RosterStore;
  journalOf(shard: number, writer: string): Journal;
  readonly dial: Dial;
  /** Fails whatever still waits for NATS. */
  close(): Promise<void>;
}

/**
 * One node of a cluster. It holds the shards that the roster gives it, and routes calls by the roster.
 * It answers for a shard only while it has both the seat and its lease, so no two nodes ever do at once.
 */
export class ClusterStore implements Store {
  private readonly queues = ALL_SHARDS.map((shard) => new ShardQueue(noOwnerOf(shard), OWNER_WAIT_MS));
  private readonly id: string;
  private readonly router: Owner;
  private readonly clock: NatsClock;
  private readonly membership: Membership;
  private readonly host: ShardHost;
  private readonly peers: Peers;
  /** Why each shard's journal last failed, so that a cause is logged once. */
  private readonly journalFailures = new Map<number, string>();
  /** The shards that this node has failed to load, until the roster shows them served. */
  private readonly unloadable = new Set<number>();
  private state: Member["state"] = "joining";
  private isOpen = false;
  private isServing = false;
  private isIsolated = false;

  constructor(
    private readonly identity: Identity,
    private readonly network: Network,
    private readonly resources: StoreResources,
  ) {
    const id = (this.id = identity.id);
    const { logger } = resources;
    this.router = new Router(
      this.queues.map((queue) => new Batcher(queue)),
      { run: () => this.status() } as Owner,
    );
    this.clock = new NatsClock(id, resources.clock, network.roster, logger);
    this.peers = new Peers(id, network.dial, logger, () => {
      this.route();
      this.membership.poke();
    });
    this.host = new ShardHost({
      resources: { ...resources, clock: this.clock },
      windows: () => longestWindows(this.membership.roster, id, resources.windows()),
      hasLease: () => this.membership.hasLease,
      onChange: () => this.membership.poke(),
      onFailure: (cause, [shard]) => this.reportJournal(shard!, cause),
    });
    this.membership = new Membership(id, network.roster, logger, {
      report: (roster, lease) => this.report(roster, lease),
      onRoster: (roster) => this.follow(roster),
      onClaimed: (shard) => void this.take(shard),
      onLeaseChange: () => this.route(),
    });
    resources.onWindowsChange(() => {
      this.host.retain();
      this.membership.poke();
    });
  }

  run<Name extends OperationName>(
    name: Name,
    request: Request<Name>,
    context: Context,
  ): Promise<Response<Name>> {
    return this.router.run(name, request, context);
  }

  readonly acceptPeer: AcceptPeer = (outgoing) => this.peers.accept(outgoing, this.host);

  async open(address: string): Promise<void> {
    this.host.address = this.identity.advertise ?? address;
    this.clock.loop.start();
    this.membership.start();
    await this.join();
    await until(OBSTACLE_MS, () =>
      this.queues.every(({ hasRoute }, shard) => hasRoute || this.isUnloadable(shard)),
    );
    this.isOpen = true;
    this.route();
  }

  stats(): StoreStats {
    return this.host.stats();
  }

  async leave(): Promise<void> {
    const { membership } = this;
    this.state = "leaving";
    this.route();
    membership.poke();
    await until(LEAVE_MS, () => this.isEmpty() || !membership.hasLease || this.isLastToLeave());
    this.giveAll();
  }

  async close(): Promise<void> {
    this.state = "leaving";
    this.giveAll();
    await until(LEAVE_MS, () => this.isEmpty());
    await Promise.all([this.membership.resign(), this.clock.loop.stop()]);
    this.peers.keepOnly([]);
    // This ends any attempt to load an unloadable shard.
    await this.network.close();
    await this.host.releaseAll();
  }

  private async status(): Promise<GetStatusResponse> {
    const [status, nats] = await Promise.all([
      clusterStatus(this.host.status(), this.id, this.membership.roster, this.peers),
      this.network.roster.describe().catch(() => undefined),
    ]);
    return { ...status, replicas: nats?.replicas };
  }

  private async join(): Promise<void> {
    let clearAtMs = performance.now();
    await until(JOIN_MS, () => {
      if (this.obstacle() === undefined) clearAtMs = performance.now();
      const isBlocked =
        this.membership.failure instanceof CannotJoin || performance.now() > clearAtMs + OBSTACLE_MS;
      return this.state === "active" || isBlocked;
    });
    if (this.state !== "active") {
      throw new Error(`cannot join the cluster: ${this.obstacle() ?? "it took too long"}`);
    }
  }

  /** What keeps this node from joining, if anything does. */
  private obstacle(): string | undefined {
    const { roster } = this.membership;
    const failure = this.membership.failure ?? this.clock.loop.failure;
    if (failure) return messageOf(failure);
    return roster && memberOf(roster, this.id) && this.peers.obstacle(roster);
  }

  private report(roster: Roster, lease: string): Report {
    const { id, host, identity, peers, unloadable } = this;
    const isReady = this.state === "joining" && this.clock.isSet && peers.obstacle(roster) === undefined;
    const self = {
      id,
      address: host.address,
      state: isReady ? "active" : this.state,
      lease,
      guards: identity.guards,
      certificate: identity.certificate(),
      windows: [...this.resources.windows()],
      cannotReach: peers.unreachable(),
    };
    return { self, terms: host.terms, unloadable };
  }

  /** Acts on a roster: drops the shards that are no longer this node's, dials peers, and gives up any surplus. */
  private follow(roster: Roster): void {
    const { id, host, unloadable } = this;
    host.keepOnly(shardsOf(roster, id));
    host.retain();
    this.peers.follow(roster);
    if (this.state === "joining") this.state = memberOf(roster, id)?.state ?? this.state;
    this.isIsolated = isolatedAmong(roster.members).has(id);
    for (const shard of unloadable) if (roster.seats[shard]?.term) unloadable.delete(shard);
    this.route();
    for (const shard of shardsToGive(roster, id)) host.give(shard);
  }

  private async take(shard: number): Promise<void> {
    try {
      const { shards } = await this.host.take([shard], this.network.journalOf(shard, this.host.address));
      this.journalFailures.delete(shard);
      if (this.host.terms.get(shard)) {
        this.resources.logger.info({ shard, keys: shards[shard]!.size }, "took a shard");
      }
    } catch (cause) {
      this.unloadable.add(shard);
      this.reportJournal(shard, cause);
    }
  }

  private reportJournal(shard: number, error: unknown): void {
    const cause = messageOf(error);
    if (this.journalFailures.get(shard) === cause) return;
    this.journalFailures.set(shard, cause);
    this.resources.logger.error({ shard, cause }, "a shard's journal failed; it will be replayed");
  }

  private giveAll(): void {
    for (const shard of this.host.terms.keys()) this.host.give(shard);
  }

  /** Points each shard's queue at its owner. With no owner, calls wait, unless none can be expected. */
  private route(): void {
    const { roster, hasLease } = this.membership;
    this.queues.forEach((queue, shard) => {
      const seat = hasLease ? roster?.seats[shard] : undefined;
      const owner = seat?.term && (seat.owner === this.id ? this.host : this.peers.ownerOf(seat.owner));
      if (owner) queue.direct({ owner, term: seat.term });
      else if (this.isLastToLeave() || (this.state === "leaving" && this.isUnloadable(shard))) queue.giveUp();
      else queue.direct(undefined);
    });
    this.setServing(this.isOpen && this.state === "active" && hasLease && !this.isIsolated);
  }

  private setServing(isServing: boolean): void {
    if (isServing === this.isServing) return;
    if (!isServing && this.state === "active") {
      this.resources.logger.error(
        this.isIsolated
          ? "this node is cut off from other nodes, and gives up its shards until its links are back"
          : "the lease has run out; calls get UNAVAILABLE until it is renewed",
      );
    }
    this.isServing = isServing;
    this.resources.setServing(isServing);
  }

  private isUnloadable(shard: number): boolean {
    return this.membership.roster?.unloadable.includes(shard) ?? false;
  }

  /** Whether this node has let go of all its shards, apart from any that cannot be loaded. */
  private isEmpty(): boolean {
    return [...this.host.terms.keys()].every((shard) => this.isUnloadable(shard));
  }

  /** Whether this node is leaving, with nobody to take over. */
  private isLastToLeave(): boolean {
    const isStaying = ({ id, state }: Member): boolean => id !== this.id && state !== "leaving";
    return this.state === "leaving" && !this.membership.roster?.members.some(isStaying);
  }
}

function noOwnerOf(shard: number): WeirError {
  const message = `the key's shard, ${shard}, has no owner that this node can reach; nothing was applied`;
  return new WeirError("NOT_SERVING", message);
}

async function until(timeoutMs: number, isDone: () => boolean): Promise<void> {
  const giveUpAt = performance.now() + timeoutMs;
  while (!isDone() && performance.now() < giveUpAt) await sleep(POLL_MS);
}
