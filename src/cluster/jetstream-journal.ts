import { jetstream, type JetStreamClient } from "@nats-io/jetstream";
import type { Msg } from "@nats-io/transport-node";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { messageOf, WeirError } from "../core/errors.js";
import type { Journal } from "../journal/journal.js";
import { checkServer } from "./nats.js";
import type { JetStream } from "./open-jetstream.js";
import { isWrongSequence, isNoResponders } from "./jetstream-errors.js";
import { directGet, journalStreamOf } from "./streams.js";

const TIMEOUT_MS = 4000;
/** Room for a message's headers, within the server's `max_payload`. */
const HEADER_BYTES = 256;
/** Reading a message costs about what this many bytes of records do, so it counts as much towards a snapshot. */
const MESSAGE_BYTES = 256;
const READ = { batch: 1024, max_bytes: 1024 * 1024 };

/** The last token of a message's subject. A group is any number of `part`s and an `end`. */
type Kind = "epoch" | "part" | "end";

let turn: Promise<void> | undefined;

/** Appends that wait for this go out together, so that all the shards share one system call. */
function sharedTurn(): Promise<void> {
  return (turn ??= nextTurn().then(() => (turn = undefined)));
}

/**
 * One shard's journal, in a stream of its own. Each message says which sequence number it must follow, and
 * only one is ever in flight. So the `epoch` that a new owner writes on opening shuts out the one before,
 * whatever that one believes about its lease.
 */
export class JetStreamJournal implements Journal {
  bytes = 0;
  ageMs: number | undefined;
  private readonly client: JetStreamClient;
  private readonly stream: string;
  private readonly prefix: string;
  private maxBytes = Infinity;
  private lastSequence = 0;
  private snapshot = { sequence: 0, bytesBefore: 0 };

  constructor(
    private readonly jetStream: JetStream,
    shard: number,
    /** Goes in the epoch, for whoever reads the stream by hand. */
    private readonly writer: string,
  ) {
    this.client = jetstream(jetStream.nats, { timeout: TIMEOUT_MS });
    ({ stream: this.stream, prefix: this.prefix } = journalStreamOf(shard));
  }

  get freeBytes(): number {
    return Math.min(this.jetStream.room.freeBytes(this.bytes), this.maxBytes - this.bytes);
  }

  async open(apply: (group: Uint8Array) => void): Promise<void> {
    const { config, state } = await this.jetStream.manager.streams.info(this.stream);
    if (config.max_bytes > 0) this.maxBytes = config.max_bytes;
    this.lastSequence = state.last_seq;
    await this.publish("epoch", Buffer.from(this.writer));
    const fencedAt = performance.now();

    const parts: Uint8Array[] = [];
    const storedAt = { epoch: "", part: "", end: "" };
    for (let next = Math.max(1, state.first_seq); next <= this.lastSequence;) {
      for (const { headers, data } of await this.read(next)) {
        if (next > this.lastSequence) break;
        if (headers!.last("Nats-Sequence") !== String(next++)) {
          throw new Error(`${this.stream} lacks message ${next - 1}`);
        }
        this.bytes += MESSAGE_BYTES + data.length;
        const kind = headers!.last("Nats-Subject").slice(this.prefix.length) as Kind;
        storedAt[kind] = headers!.last("Nats-Time-Stamp");
        if (kind === "part") parts.push(data);
        else if (kind === "end") apply(Buffer.concat([...parts.splice(0), data]));
        else parts.length = 0; // The owner before may have stopped in the middle of a group.
      }
    }
    if (storedAt.end === "") return;
    this.ageMs =
      Date.parse(storedAt.epoch) - Date.parse(storedAt.end) + Math.floor(performance.now() - fencedAt);
  }

  async append(group: Uint8Array, beginsSnapshot: boolean): Promise<void> {
    if (beginsSnapshot) this.snapshot = { sequence: this.lastSequence + 1, bytesBefore: this.bytes };
    await sharedTurn();
    const most = checkServer(this.jetStream.nats).max_payload - HEADER_BYTES;
    let rest = group;
    for (; rest.length > most; rest = rest.subarray(most)) await this.publish("part", rest.subarray(0, most));
    try {
      await this.publish("end", rest);
    } catch (cause) {
      if (isWrongSequence(cause) || isNoResponders(cause)) {
        throw new Error(`${this.stream} has another writer, or no leader`, { cause });
      }
      throw new WeirError(
        "OUTCOME_UNKNOWN",
        `NATS did not confirm the write (${messageOf(cause)}); the call may count`,
      );
    }
  }

  async dropBeforeSnapshot(): Promise<void> {
    const { sequence, bytesBefore } = this.snapshot;
    await this.jetStream.manager.streams.purge(this.stream, { seq: sequence });
    this.bytes -= bytesBefore;
  }

  close(): Promise<void> {
    return Promise.resolve();
  }

  private async publish(kind: Kind, data: Uint8Array): Promise<void> {
    const expect = { lastSequence: this.lastSequence };
    this.lastSequence = (await this.client.publish(this.prefix + kind, data, { expect })).seq;
    this.bytes += MESSAGE_BYTES + data.length;
  }

  /** Some messages from `sequence` on. A replica that lags may return fewer or none, but never different ones. */
  private async read(sequence: number): Promise<Msg[]> {
    const request = { seq: sequence, ...READ };
    for (const giveUpAt = performance.now() + TIMEOUT_MS; performance.now() < giveUpAt; await sleep(10)) {
      const messages = await directGet(this.jetStream.nats, this.stream, request, TIMEOUT_MS / 2);
      if (messages.length > 0) return messages;
    }
    throw new Error(`no replica of ${this.stream} gave message ${sequence}`);
  }
}
