import { jetstream, type JetStreamClient, type JetStreamManager } from "@nats-io/jetstream";
import type { NatsConnection } from "@nats-io/transport-node";
import { SHARD_COUNT } from "../core/shard-of.js";
import { FORMAT_VERSION } from "../journal/record-types.js";
import { CannotJoin, checkServer } from "./nats.js";
import { newRoster, type Roster } from "./roster.js";
import { isOutrun, ROSTER } from "./streams.js";

const TIMEOUT_MS = 1500;
const CHANGED_SUBJECT = "weir.roster-changed";

export interface Stored {
  readonly roster: Roster;
  readonly sequence: number;
}

/** The roster, as the last message of a stream. */
export class RosterStream {
  private readonly client: JetStreamClient;

  constructor(
    private readonly nats: NatsConnection,
    private readonly manager: JetStreamManager,
  ) {
    this.client = jetstream(nats, { timeout: TIMEOUT_MS });
  }

  async read(): Promise<Stored> {
    checkServer(this.nats);
    const message = await this.manager.streams.getMessage(ROSTER.stream, { last_by_subj: ROSTER.subject });
    if (!message) {
      const { state } = await this.manager.streams.info(ROSTER.stream);
      return state.messages === 0 ? { roster: newRoster(), sequence: state.last_seq } : this.read();
    }
    const roster = message.json<Roster>();
    if (!(roster.format <= FORMAT_VERSION) || roster.seats.length !== SHARD_COUNT) {
      throw new CannotJoin(
        `the cluster has format ${roster.format}, and this Weir takes up to format ${FORMAT_VERSION} with ` +
          `${SHARD_COUNT} shards: run the version that the other nodes run`,
      );
    }
    return { roster, sequence: message.seq };
  }

  /** Returns false, having changed nothing, if the roster is no longer the one that was read. */
  async replace({ sequence }: Stored, roster: Roster): Promise<boolean> {
    try {
      await this.client.publish(ROSTER.subject, JSON.stringify(roster), {
        expect: { lastSequence: sequence },
      });
      return true;
    } catch (error) {
      if (isOutrun(error)) return false;
      throw error;
    }
  }

  /** Only a hint, to speed a hand-over: every node reads the roster at each heartbeat anyway. */
  announceChange(): void {
    this.nats.publish(CHANGED_SUBJECT);
  }

  onChange(listener: () => void): void {
    this.nats.subscribe(CHANGED_SUBJECT, { callback: listener });
  }
}
