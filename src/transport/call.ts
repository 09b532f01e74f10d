import { type OutgoingHttpHeaders, type ServerHttp2Stream } from "node:http2";
import { messageTooLarge } from "../api/codec.js";
import type { Context } from "../api/context.js";
import type { MessageReader } from "../api/message-reader.js";
import { PREFIX_BYTES } from "../api/writer.js";
import { MAX_MESSAGE_BYTES } from "../core/bounds.js";
import type { Guarded } from "./access.js";
import type { Connection, LongCall } from "./connection.js";
import { skipReadAhead } from "./http2-tuning.js";
import { IncomingCall } from "./incoming-call.js";
import { OK, RAW_RESPONSE_HEADERS, RESPONSE_HEADERS, trailersOf } from "./protocol.js";
import { SMALL_BYTES } from "./scheduler.js";

const WITH_TRAILERS = { waitForTrailers: true, sendDate: false };
const WITHOUT_BODY = { endStream: true, sendDate: false };

/** A call whose headers have been read and accepted. */
export interface Opening {
  readonly stream: ServerHttp2Stream;
  readonly connection: Connection;
  readonly context: Context;
  readonly reader: MessageReader;
  /** What its method asks of a token, and the header that had one. */
  readonly method: Guarded;
  readonly authorization: string | undefined;
}

/** Ends a call that has had no reply, with its status in the headers. */
export function respondWithStatus(stream: ServerHttp2Stream, trailers: OutgoingHttpHeaders): void {
  stream.respond({ ...RESPONSE_HEADERS, ...trailers }, WITHOUT_BODY);
}

function sendOk(this: ServerHttp2Stream): void {
  this.sendTrailers(OK);
}

/**
 * What every kind of call does with its HTTP/2 stream. In its turn it pulls what has come, but no more than
 * there is room for: flow control keeps the rest with the caller. It writes replies, and then one status.
 *
 * Most calls are small, and whole by the end of the turn in which they begin. Those add no listener of
 * their own, which would cost time and keep them alive with their stream. Any other is watched, and gives
 * back what it holds of its connection's budgets when the stream closes, however that comes.
 */
export abstract class Call extends IncomingCall<Connection> implements LongCall {
  protected readonly stream: ServerHttp2Stream;
  protected readonly reader: MessageReader;
  /** What it holds of the budget for replies. */
  protected unsentWeight = 0;
  private isWatched = false;

  constructor({ stream, connection, context, reader }: Opening) {
    super(connection, context);
    this.stream = stream;
    this.reader = reader;
  }

  get isSmall(): boolean {
    return this.reader.bufferedBytes <= SMALL_BYTES && !this.reader.mayCompress;
  }

  get nextBytes(): number {
    return this.reader.nextBytes;
  }

  poll(): boolean {
    this.isScheduled = this.isLive() && this.pull() && this.isReady();
    if (this.isReading && !(this.isScheduled && this.isSmall)) this.watch();
    return this.isScheduled;
  }

  run(): number {
    const weight = this.isLive() ? this.runMessages() : 0;
    this.isScheduled = false;
    this.wake();
    return weight;
  }

  drain(): void {}

  /** Whether it has a message to run. It may end the call instead. */
  protected abstract isReady(): boolean;
  /** Takes one or more messages, and returns their weight. It does not throw. */
  protected abstract runMessages(): number;

  protected get isGone(): boolean {
    return this.stream.closed || this.stream.destroyed;
  }

  /** The caller has ended its side, and all that it sent is in `reader`. */
  protected get isHalfClosed(): boolean {
    return this.stream.readableLength === 0 && this.stream.state.remoteClose === 1;
  }

  protected abandon(): void {
    this.stopReading();
  }

  protected watch(): void {
    const { stream, connection } = this;
    if (this.isWatched) return;
    this.isWatched = true;
    connection.longCalls.add(this);
    stream.once("close", () => {
      connection.longCalls.delete(this);
      this.isLive();
      connection.outgoing.add(-this.unsentWeight);
    });
    // A stream that flows hands over each small message in far less time than one that is read from.
    if (this.isReading) {
      stream.on("data", (chunk: Buffer) => this.receiveBytes(chunk)).on("end", () => this.wake());
    }
  }

  protected takeMessage(): Buffer {
    this.room?.leave();
    return this.reader.take();
  }

  protected addUnsent(weight: number): void {
    if (weight === 0 || this.isGone) return;
    this.watch();
    this.unsentWeight += weight;
    this.connection.outgoing.add(weight);
  }

  protected write(frames: Buffer, onWritten: () => void): void {
    if (this.isGone) return;
    if (!this.stream.headersSent) this.stream.respond(RAW_RESPONSE_HEADERS, WITH_TRAILERS);
    this.stream.write(frames, onWritten);
  }

  /** Sends the status, after any replies that have been written and `lastFrames`. */
  protected end(trailers: OutgoingHttpHeaders, lastFrames?: Buffer): void {
    const { stream } = this;
    this.stopReading();
    if (this.isGone) return;
    if (!stream.headersSent) {
      if (!lastFrames) return respondWithStatus(stream, trailers);
      stream.respond(RAW_RESPONSE_HEADERS, WITH_TRAILERS);
    }
    stream.on("wantTrailers", trailers === OK ? sendOk : () => stream.sendTrailers(trailers)).end(lastFrames);
  }

  protected fail(cause: unknown): void {
    this.end(trailersOf(this.connection.shared.observer.failed(cause)));
  }

  /** From now on, what comes is thrown away. */
  protected stopReading(): void {
    if (!this.isReading) return;
    this.isReading = false;
    this.reader.clear();
    this.room?.leave();
    this.stream.removeAllListeners("data").resume();
  }

  private get allowedBytes(): number {
    return Math.max(this.freeBytes, this.room?.bytes ?? 0);
  }

  /** Reads what has come, unless it has enough in hand. Returns false if the next message may not be read now. */
  private pull(): boolean {
    const { reader } = this;
    if (!this.hasRoom()) return false;
    if (reader.bufferedBytes > this.allowedBytes) return true;
    if (this.isWatched) {
      this.stream.resume().read(); // What it reads goes to the listener.
    } else {
      // Each read gives one of the buffers that have come, and not all of them joined.
      do {
        const chunk = this.stream.read() as Buffer | null;
        if (chunk) reader.push(chunk);
      } while (this.stream.readableLength > 0);
    }
    return this.hasRoom();
  }

  private receiveBytes(chunk: Buffer): void {
    skipReadAhead(this.stream);
    this.reader.push(chunk);
    if (this.reader.bufferedBytes > this.allowedBytes) this.stream.pause();
    this.wake();
  }

  private hasRoom(): boolean {
    const { nextBytes } = this.reader;
    if (nextBytes <= this.allowedBytes) return true;
    if (nextBytes > PREFIX_BYTES + MAX_MESSAGE_BYTES) {
      this.fail(messageTooLarge(`has ${nextBytes - PREFIX_BYTES}`));
      return false;
    }
    this.watch();
    return this.takeRoom(nextBytes);
  }
}
