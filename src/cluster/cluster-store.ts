import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { Context } from "../api/context.js";
import type { OperationName, Request, Response } from "../api/operations.js";
import { Reloading } from "../config/reloading.js";
import { messageOf, WeirError } from "../core/errors.js";
import { ALL_SHARDS } from "../core/shard-of.js";
import { Batcher } from "../owner/batcher.js";
import type { Owner } from "../owner/owner.js";
import { ShardHost } from "../owner/shard-host.js";
import { ShardQueue } from "../owner/shard-queue.js";
import type { AcceptPeer, Store, StoreResources, StoreStats } from "../owner/store.js";
import { clusterStatus } from "./cluster-status.js";
import { JetStreamJournal } from "./jetstream-journal.js";
import { Membership } from "./membership.js";
import type { NatsSettings } from "./nats.js";
import { CannotJoin } from "./nats.js";
import { openJetStream, type JetStream } from "./open-jetstream.js";
import { peerTlsSource, type PeerTls, type PeerTlsFiles } from "./peer-tls.js";
import { Peers } from "./peers.js";
import { RosterStream } from "./roster-stream.js";
import { longestWindows, shardsOf, shardToGive, type Member, type Roster } from "./roster.js";
import { Router } from "./router.js";

/** How long calls wait for a shard to have an owner: enough for a dead node's lease to run out. */
const OWNER_WAIT_MS = 5000;
const JOIN_MS = 20_000;
const LEAVE_MS = 15_000;
const POLL_MS = 10;

export interface ClusterOptions {
  readonly nats: NatsSettings;
  readonly replicas: number | undefined;
  readonly advertise: string | undefined;
  readonly guards: readonly string[];
  readonly tls: PeerTlsFiles | undefined;
}

/** One node of a cluster. It holds the shards that the roster gives it, and routes calls by the roster. */
export class ClusterStore implements Store {
  private readonly id = randomUUID();
  private readonly queues = ALL_SHARDS.map((shard) => new ShardQueue(noOwnerOf(shard), OWNER_WAIT_MS));
  private readonly router: Owner;
  private readonly membership: Membership;
  private readonly host: ShardHost;
  private readonly peers: Peers;
  /** Why each shard's journal last failed, so that a cause is logged once. */
  private readonly journalFailures = new Map<number, string>();
  private state: Member["state"] = "joining";
  private isOpen = false;
  private isServing = false;
  /** Why the last heartbeat failed, if it did. */
  private renewalFailure: unknown;

  private constructor(
    private readonly options: ClusterOptions,
    private readonly resources: StoreResources,
    private readonly jetStream: JetStream,
    private readonly tls: Reloading<PeerTls> | undefined,
  ) {
    const { id } = this;
    const { nats, manager } = jetStream;
    this.router = new Router(
      this.queues.map((queue) => new Batcher(queue)),
      { run: () => clusterStatus(this.host.status(), id, this.membership.roster, this.peers) } as Owner,
    );
    this.peers = new Peers(id, tls, resources.logger, () => {
      this.route();
      if (this.state === "joining") this.membership.poke();
    });
    this.host = new ShardHost({
      resources,
      windows: () => longestWindows(this.membership.roster, id, resources.windows()),
      hasLease: () => this.membership.hasLease,
      onChange: () => this.membership.poke(),
      onFailure: (cause, [shard]) => this.reportJournal(shard!, cause),
    });
    this.membership = new Membership(id, new RosterStream(nats, manager), {
      report: (roster) => ({
        self: this.self(roster),
        terms: this.host.terms,
      }),
      onRead: (roster) => this.follow(roster),
      onRenewed: (roster, claimed) => this.act(roster, claimed),
      onFailure: (cause) => this.noteFailure(cause),
      onLeaseEnded: () => {
        resources.logger.error("the lease has run out; calls get UNAVAILABLE until it is renewed");
        this.route();
      },
    });
    resources.onWindowsChange(() => {
      this.host.retain();
      this.membership.poke();
    });
  }

  static async connect(options: ClusterOptions, resources: StoreResources): Promise<ClusterStore> {
    const tls = options.tls && (await Reloading.start(peerTlsSource(options.tls), resources.logger));
    const jetStream = await openJetStream(options.nats, options.replicas, resources.logger);
    return new ClusterStore(options, resources, jetStream, tls);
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
    this.host.address = this.options.advertise ?? address;
    this.membership.start();
    await until(JOIN_MS, () => this.state === "active" || this.renewalFailure instanceof CannotJoin);
    if (this.state !== "active") {
      const why = this.renewalFailure
        ? messageOf(this.renewalFailure)
        : this.peers.obstacle(this.membership.roster!);
      throw new Error(`cannot join the cluster: ${why ?? "it took too long"}`);
    }
    // One shard that cannot be loaded must not keep the node from serving the rest.
    await until(JOIN_MS, () => this.queues.every(({ hasRoute }) => hasRoute));
    this.isOpen = true;
    this.route();
  }

  stats(): StoreStats {
    return this.host.stats();
  }

  async leave(): Promise<void> {
    const { membership, host } = this;
    this.state = "leaving";
    this.route();
    membership.poke();
    await until(LEAVE_MS, () => host.terms.size === 0 || !membership.hasLease || this.isDeserted());
    for (const shard of host.terms.keys()) host.give(shard);
  }

  async close(): Promise<void> {
    await this.membership.stop();
    await this.host.releaseAll();
    await this.membership.resign().catch(() => undefined); // The lease runs out by itself.
    this.peers.keepOnly([]);
    this.tls?.close();
    await this.jetStream.nats.close();
  }

  private self(roster: Roster): Omit<Member, "beat"> {
    const { id, host, options, tls } = this;
    const state =
      this.state === "joining" && this.peers.obstacle(roster) === undefined ? "active" : this.state;
    return {
      id,
      address: host.address,
      state,
      guards: options.guards,
      certificate: tls?.current.certificate,
      windows: [...this.resources.windows()],
    };
  }

  private follow(roster: Roster): void {
    this.host.keepOnly(shardsOf(roster, this.id));
    this.host.retain();
    this.peers.follow(roster);
    const listed = roster.members.find(({ id }) => id === this.id);
    if (this.state === "joining" && listed) this.state = listed.state;
    this.route();
    const spare = shardToGive(roster, this.id);
    if (spare !== undefined) this.host.give(spare);
  }

  private act(roster: Roster, claimed: readonly number[]): void {
    if (this.renewalFailure) this.resources.logger.info("the lease is being renewed again");
    this.renewalFailure = undefined;
    this.follow(roster);
    for (const shard of claimed) void this.take(shard);
  }

  private async take(shard: number): Promise<void> {
    const { nats, manager } = this.jetStream;
    try {
      const { shards } = await this.host.take(
        [shard],
        new JetStreamJournal(nats, manager, shard, this.host.address),
      );
      this.journalFailures.delete(shard);
      if (this.host.terms.get(shard)) {
        this.resources.logger.info({ shard, keys: shards[shard]!.size }, "took a shard");
      }
    } catch (cause) {
      this.reportJournal(shard, cause);
    }
  }

  private reportJournal(shard: number, error: unknown): void {
    const cause = messageOf(error);
    if (this.journalFailures.get(shard) === cause) return;
    this.journalFailures.set(shard, cause);
    this.resources.logger.error({ shard, cause }, "a shard's journal failed; it will be replayed");
  }

  private noteFailure(cause: unknown): void {
    if (!this.renewalFailure) {
      this.resources.logger.warn({ cause: messageOf(cause) }, "cannot renew the lease");
    }
    this.renewalFailure = cause;
  }

  private route(): void {
    const { roster, hasLease } = this.membership;
    this.queues.forEach((queue, shard) => {
      const seat = hasLease ? roster?.seats[shard] : undefined;
      const owner = seat?.term && (seat.owner === this.id ? this.host : this.peers.ownerOf(seat.owner));
      if (owner) queue.direct({ owner, term: seat.term });
      else if (this.isDeserted()) queue.giveUp();
      else queue.direct(undefined);
    });
    const isServing = this.isOpen && hasLease && this.state === "active";
    if (isServing !== this.isServing) this.resources.setServing((this.isServing = isServing));
  }

  /** Whether this node is leaving, with nobody to take over. */
  private isDeserted(): boolean {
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
