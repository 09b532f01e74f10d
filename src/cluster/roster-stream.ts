import { jetstream, type JetStreamClient, type JetStreamManager } from "@nats-io/jetstream";
import type { NatsConnection } from "@nats-io/transport-node";
import type { Logger } from "pino";
import { SHARD_COUNT } from "../core/shard-of.js";
import { FORMAT_VERSION } from "../journal/record-types.js";
import { LossWatch } from "./loss-watch.js";
import { CannotJoin, checkServer } from "./nats.js";
import type { Heartbeat, RosterStore, StoredRoster } from "./roster-store.js";
import { newRoster, type Roster } from "./roster.js";
import { isStreamNotFound, isWrongSequence, isNoResponders } from "./jetstream-errors.js";
import { directGet, ROSTER } from "./streams.js";

const TIMEOUT_MS = 1500;
const CHANGED_SUBJECT = "weir.roster-changed";
const [BEAT, REVOKED] = ["beat", "revoked"];

/**
 * The roster and the heartbeats, in a stream that keeps the last message on each subject. NATS's check of a
 * subject's last sequence number is the compare-and-set. It is sound in the versions that `checkServer` takes.
 */
export class RosterStream implements RosterStore {
  private readonly client: JetStreamClient;
  private readonly losses: LossWatch;

  constructor(
    private readonly nats: NatsConnection,
    private readonly manager: JetStreamManager,
    logger: Logger,
  ) {
    this.losses = new LossWatch(nats, logger);
    this.client = jetstream(nats, { timeout: TIMEOUT_MS });
  }

  async read(): Promise<StoredRoster> {
    const stored = await this.readAnyFormat();
    const { format, seats } = stored.roster;
    if (format !== FORMAT_VERSION || seats.length !== SHARD_COUNT) {
      throw new CannotJoin(
        `the cluster has format ${format}, and this Weir takes format ${FORMAT_VERSION} with ` +
          `${SHARD_COUNT} shards: run the version that the other nodes run`,
      );
    }
    return stored;
  }

  async readAnyFormat(): Promise<StoredRoster> {
    const message = await this.lastOn(ROSTER.subject);
    if (!message) return { roster: newRoster(), sequence: 0 };
    const roster = message.json<Roster>();
    this.losses.noteCluster(roster.secret);
    return { roster, sequence: message.seq };
  }

  async replace(stored: StoredRoster, roster: Roster): Promise<StoredRoster | undefined> {
    const sequence = await this.publish(ROSTER.subject, JSON.stringify(roster), stored.sequence);
    return sequence === undefined ? undefined : { roster, sequence };
  }

  /** All in one request, which any replica may answer. */
  async readHeartbeats(): Promise<Map<string, Heartbeat>> {
    const request = { multi_last: [`${ROSTER.leasePrefix}*`] };
    const heartbeats = new Map<string, Heartbeat>();
    try {
      for (const message of await directGet(this.nats, ROSTER.stream, request, TIMEOUT_MS)) {
        const lease = message.headers!.last("Nats-Subject").slice(ROSTER.leasePrefix.length);
        heartbeats.set(lease, heartbeatOf(Number(message.headers!.last("Nats-Sequence")), message.string()));
      }
    } catch (cause) {
      throw new Error(`no replica of ${ROSTER.stream} gave the heartbeats`, { cause });
    }
    return heartbeats;
  }

  async readHeartbeat(lease: string): Promise<Heartbeat | undefined> {
    const message = await this.lastOn(ROSTER.leasePrefix + lease);
    return message ? heartbeatOf(message.seq, message.string()) : undefined;
  }

  beat(lease: string, after: number): Promise<number | undefined> {
    return this.publish(ROSTER.leasePrefix + lease, BEAT, after);
  }

  async revoke(lease: string, after: number): Promise<boolean> {
    return (await this.publish(ROSTER.leasePrefix + lease, REVOKED, after)) !== undefined;
  }

  async forget(lease: string): Promise<void> {
    await this.manager.streams.purge(ROSTER.stream, { filter: ROSTER.leasePrefix + lease });
  }

  announceChange(): void {
    this.nats.publish(CHANGED_SUBJECT);
  }

  onChange(listener: () => void): void {
    this.nats.subscribe(CHANGED_SUBJECT, { callback: listener });
  }

  async describe(): Promise<{ unixMs: number; replicas: number }> {
    checkServer(this.nats);
    const { ts, config } = await this.manager.streams.info(ROSTER.stream);
    return { unixMs: Date.parse(ts!), replicas: config.num_replicas };
  }

  private async lastOn(subject: string): ReturnType<JetStreamManager["streams"]["getMessage"]> {
    checkServer(this.nats);
    try {
      return await this.manager.streams.getMessage(ROSTER.stream, { last_by_subj: subject });
    } catch (error) {
      if (isStreamNotFound(error)) this.losses.noteMissingStream();
      throw error;
    }
  }

  private async publish(subject: string, data: string, after: number): Promise<number | undefined> {
    checkServer(this.nats);
    try {
      return (await this.client.publish(subject, data, { expect: { lastSubjectSequence: after } })).seq;
    } catch (cause) {
      if (isWrongSequence(cause)) return undefined;
      throw isNoResponders(cause)
        ? new Error(`${ROSTER.stream} has no leader, or is gone`, { cause })
        : cause;
    }
  }
}

function heartbeatOf(sequence: number, data: string): Heartbeat {
  return { sequence, isRevoked: data === REVOKED };
}
