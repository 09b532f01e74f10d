import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { GetStatusResponse } from "../../generated/weir/v1/admin.js";
import { Reloading } from "../config/reloading.js";
import { messageOf } from "../core/errors.js";
import { ALL_SHARDS } from "../core/shard-of.js";
import { Coalescer } from "../owner/batcher.js";
import type { Operation, Owner, Request, Response } from "../owner/owner.js";
import type { Host } from "../owner/remote-owner.js";
import { Holdings } from "../owner/shard-host.js";
import { Lane } from "../owner/shard-queue.js";
import type { AcceptPeer, Store, StoreContext } from "../owner/store.js";
import { nodeStatus } from "../owner/store.js";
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
  private readonly lanes = ALL_SHARDS.map((shard) => new Lane(shard, OWNER_WAIT_MS));
  private readonly router: Owner;
  private readonly membership: Membership;
  private readonly holdings: Holdings;
  private readonly peers: Peers;
  private address = "";
  private state: Member["state"] = "joining";
  private isOpen = false;
  private isServing = false;
  /** Why the last heartbeat failed, if it did. */
  private renewalFailure: unknown;

  private constructor(
    private readonly options: ClusterOptions,
    private readonly context: StoreContext,
    private readonly jetStream: JetStream,
    private readonly tls: Reloading<PeerTls> | undefined,
  ) {
    const { id } = this;
    const { nats, manager } = jetStream;
    this.router = new Coalescer(
      new Router(this.lanes, () => clusterStatus(this.status(), id, this.membership.roster, this.peers)),
    );
    this.peers = new Peers(id, tls, context.logger, () => {
      this.route();
      if (this.state === "joining") this.membership.poke();
    });
    this.holdings = new Holdings({
      context,
      journalOf: (shard) => new JetStreamJournal(nats, manager, shard, this.address),
      windows: () => longestWindows(this.membership.roster, context.windows()),
      hasLease: () => this.membership.hasLease,
      onChange: () => this.membership.poke(),
    });
    this.membership = new Membership(id, new RosterStream(nats, manager), {
      report: (roster) => ({
        self: this.self(roster),
        terms: this.holdings.terms,
        windows: context.windows(),
      }),
      onRead: (roster) => this.follow(roster),
      onRenewed: (roster, claimed) => this.act(roster, claimed),
      onFailure: (cause) => this.noteFailure(cause),
      onLeaseEnded: () => {
        context.logger.error("the lease has run out; calls get UNAVAILABLE until it is renewed");
        this.route();
      },
    });
    context.onWindowsChange(() => {
      this.holdings.retain();
      this.membership.poke();
    });
  }

  static async connect(options: ClusterOptions, context: StoreContext): Promise<ClusterStore> {
    const tls = options.tls && (await Reloading.start(peerTlsSource(options.tls), context.logger));
    const jetStream = await openJetStream(options.nats, options.replicas, context.logger);
    return new ClusterStore(options, context, jetStream, tls);
  }

  run<Op extends Operation>(operation: Op, request: Request<Op>, deadline?: number): Promise<Response<Op>> {
    return this.router.run(operation, request, deadline);
  }

  readonly acceptPeer: AcceptPeer = (outgoing) => {
    const host: Host = {
      run: (operation, ...rest) =>
        operation === "getStatus" ? Promise.resolve(this.status()) : this.holdings.run(operation, ...rest),
    };
    return this.peers.accept(outgoing, host);
  };

  async open(address: string): Promise<void> {
    this.address = this.options.advertise ?? address;
    this.membership.start();
    await until(JOIN_MS, () => this.state === "active" || this.renewalFailure instanceof CannotJoin);
    if (this.state !== "active") {
      const why = this.renewalFailure
        ? messageOf(this.renewalFailure)
        : this.peers.obstacle(this.membership.roster!);
      throw new Error(`cannot join the cluster: ${why ?? "it took too long"}`);
    }
    // One shard that cannot be loaded must not keep the node from serving the rest.
    await until(JOIN_MS, () => this.lanes.every(({ hasRoute }) => hasRoute));
    this.isOpen = true;
    this.route();
  }

  stats(): ReturnType<Store["stats"]> {
    return this.holdings.stats();
  }

  async leave(): Promise<void> {
    const { membership, holdings } = this;
    this.state = "leaving";
    this.route();
    membership.poke();
    await until(LEAVE_MS, () => holdings.terms.size === 0 || !membership.hasLease || this.isDeserted());
    for (const shard of holdings.terms.keys()) holdings.give(shard);
  }

  async close(): Promise<void> {
    await this.membership.stop();
    await this.holdings.close();
    await this.membership.resign().catch(() => undefined); // The lease runs out by itself.
    this.peers.keepOnly([]);
    this.tls?.close();
    await this.jetStream.nats.close();
  }

  private self(roster: Roster): Omit<Member, "beat"> {
    const { id, address, options, tls } = this;
    const state =
      this.state === "joining" && this.peers.obstacle(roster) === undefined ? "active" : this.state;
    return { id, address, state, guards: options.guards, certificate: tls?.current.certificate };
  }

  private follow(roster: Roster): void {
    this.holdings.keepOnly(shardsOf(roster, this.id));
    this.holdings.retain();
    this.peers.follow(roster);
    const listed = roster.members.find(({ id }) => id === this.id);
    if (this.state === "joining" && listed) this.state = listed.state;
    this.route();
    const spare = shardToGive(roster, this.id);
    if (spare !== undefined) this.holdings.give(spare);
  }

  private act(roster: Roster, claimed: readonly number[]): void {
    if (this.renewalFailure) this.context.logger.info("the lease is being renewed again");
    this.renewalFailure = undefined;
    this.follow(roster);
    for (const shard of claimed) this.holdings.take(shard);
  }

  private noteFailure(cause: unknown): void {
    if (!this.renewalFailure) this.context.logger.warn({ cause: messageOf(cause) }, "cannot renew the lease");
    this.renewalFailure = cause;
  }

  private route(): void {
    const { roster, hasLease } = this.membership;
    this.lanes.forEach((lane, shard) => {
      const seat = hasLease ? roster?.seats[shard] : undefined;
      const host = seat?.term && (seat.owner === this.id ? this.holdings : this.peers.ownerOf(seat.owner));
      lane.direct(host ? { host, term: seat.term } : undefined);
      if (this.isDeserted()) lane.giveUp();
    });
    const isServing = this.isOpen && hasLease && this.state === "active";
    if (isServing !== this.isServing) this.context.setServing((this.isServing = isServing));
  }

  /** Whether this node is leaving, with nobody to take over. */
  private isDeserted(): boolean {
    const isStaying = ({ id, state }: Member): boolean => id !== this.id && state !== "leaving";
    return this.state === "leaving" && !this.membership.roster?.members.some(isStaying);
  }

  private status(): GetStatusResponse {
    return nodeStatus(this.context, this.address, this.holdings.statuses(this.address));
  }
}

async function until(timeoutMs: number, isDone: () => boolean): Promise<void> {
  const giveUpAt = performance.now() + timeoutMs;
  while (!isDone() && performance.now() < giveUpAt) await sleep(POLL_MS);
}
