import type { OutgoingHttpHeaders, ServerHttp2Stream } from "node:http2";
import { messageTooLarge } from "../api/codec.js";
import { deadlinePassed, isLate, type Context } from "../api/context.js";
import { PREFIX_BYTES } from "../api/writer.js";
import { MAX_MESSAGE_BYTES, MAX_WAITING_MESSAGES } from "../core/bounds.js";
import { WeirError } from "../core/errors.js";
import type { CallListener, Connection } from "./connection.js";
import type { MessageReader } from "./message-reader.js";
import { OK, RESPONSE_HEADERS, trailersOf } from "./protocol.js";
import type { Task } from "./scheduler.js";

/** Up to this, a message costs about what its call does. */
const SMALL_BYTES = 1024;
const WITH_TRAILERS = { waitForTrailers: true, sendDate: false };
const WITHOUT_BODY = { endStream: true, sendDate: false };

/** A call whose headers have been read and accepted. */
export interface Opening {
  readonly stream: ServerHttp2Stream;
  readonly flow: Connection;
  readonly context: Context;
  readonly reader: MessageReader;
  readonly authorization: string | undefined;
}

/** Ends a call that has had no reply, with its status in the headers. */
export function respondWithStatus(stream: ServerHttp2Stream, trailers: OutgoingHttpHeaders): void {
  stream.respond({ ...RESPONSE_HEADERS, ...trailers }, WITHOUT_BODY);
}

/**
 * What every kind of call does with its HTTP/2 stream: it reads no more than there is room for, asks the
 * scheduler for a turn when a message is whole, and writes replies and then one status.
 *
 * Whatever it holds of its connection's budgets goes back when the stream closes, however that comes.
 */
export abstract class Call implements CallListener, Task {
  readonly flow: Connection;
  protected readonly stream: ServerHttp2Stream;
  protected readonly context: Context;
  protected readonly reader: MessageReader;
  /** The caller has sent all that it will. */
  protected isHalfClosed = false;
  /** False once no more messages will be run. */
  protected isReading = true;
  /** What it holds of the budget for replies. */
  protected unsentWeight = 0;
  private roomBytes = 0;
  private isPaused = false;
  private isScheduled = false;
  private trailers = OK;

  constructor({ stream, flow, context, reader }: Opening) {
    this.stream = stream;
    this.flow = flow;
    this.context = context;
    this.reader = reader;
  }

  get isSmall(): boolean {
    return this.reader.bufferedBytes <= SMALL_BYTES && !this.reader.mayCompress;
  }

  get nextBytes(): number {
    return this.reader.nextBytes;
  }

  onData(chunk: Buffer): void {
    if (!this.isReading) return;
    this.reader.push(chunk);
    this.advance();
  }

  onEnd(): void {
    this.isHalfClosed = true;
    this.advance();
  }

  onWantTrailers(): void {
    this.stream.sendTrailers(this.trailers);
  }

  onClose(): void {
    this.stopReading();
    if (this.unsentWeight > 0) this.flow.outgoing.add(-this.unsentWeight);
    this.unsentWeight = 0;
  }

  checkDeadline(): void {
    if (this.isReading && isLate(this.context)) this.fail(deadlinePassed());
  }

  drain(): void {}

  run(): number {
    this.isScheduled = false;
    this.checkDeadline();
    if (!this.isReading || this.isGone) return 0;
    const weight = this.runMessages();
    this.advance();
    return weight;
  }

  /** Looks at what has come, and reads on, waits, asks for a turn or ends. */
  advance(): void {
    if (!this.isReading || this.isGone) return;
    const { bufferedBytes, nextBytes } = this.reader;
    if (nextBytes > PREFIX_BYTES + MAX_MESSAGE_BYTES) {
      this.fail(messageTooLarge(`has ${nextBytes - PREFIX_BYTES}`));
    } else if (bufferedBytes >= nextBytes) {
      this.setPaused(bufferedBytes > nextBytes + this.freeBytes);
      this.onMessage();
    } else if (this.isHalfClosed) {
      this.onLastMessage();
    } else if (nextBytes > this.freeBytes && this.roomBytes === 0) {
      this.askForRoom(nextBytes);
    } else {
      this.setPaused(false);
    }
  }

  /** What it may buffer without counting it. */
  protected abstract get freeBytes(): number;
  /** A whole message is buffered. */
  protected abstract onMessage(): void;
  /** No whole message is buffered, and no more will come. */
  protected abstract onLastMessage(): void;
  /** Takes one or more messages, and returns their weight. It does not throw. */
  protected abstract runMessages(): number;

  /** The caller has cancelled, or its connection is lost. */
  protected get isGone(): boolean {
    return this.stream.closed || this.stream.destroyed;
  }

  protected schedule(): void {
    if (this.isScheduled) return;
    this.isScheduled = true;
    this.flow.shared.scheduler.add(this);
  }

  protected takeMessage(): Buffer {
    this.giveBackRoom();
    return this.reader.take();
  }

  protected addUnsent(weight: number): void {
    if (weight === 0 || this.isGone) return;
    this.unsentWeight += weight;
    this.flow.outgoing.add(weight);
  }

  protected write(frames: Buffer, onWritten: () => void): void {
    if (this.isGone) return;
    if (!this.stream.headersSent) this.stream.respond(RESPONSE_HEADERS, WITH_TRAILERS);
    this.stream.write(frames, onWritten);
  }

  /** Sends the status, after any replies that have been written and `lastFrames`. */
  protected end(trailers: OutgoingHttpHeaders, lastFrames?: Buffer): void {
    const { stream } = this;
    this.stopReading();
    if (this.isGone) return;
    if (!stream.headersSent) {
      if (!lastFrames) return respondWithStatus(stream, trailers);
      stream.respond(RESPONSE_HEADERS, WITH_TRAILERS);
    }
    this.trailers = trailers;
    stream.end(lastFrames);
  }

  protected fail(cause: unknown): void {
    this.end(trailersOf(this.flow.shared.observer.failed(cause)));
  }

  /** From now on, what comes is thrown away. */
  protected stopReading(): void {
    if (!this.isReading) return;
    this.isReading = false;
    this.reader.clear();
    this.giveBackRoom();
    if (!this.isPaused) return;
    this.flow.shared.waitingForRoom.delete(this);
    this.setPaused(false);
  }

  /** Until there is room, HTTP/2's flow control keeps the rest of the message with the caller. */
  private askForRoom(bytes: number): void {
    const { incoming, shared } = this.flow;
    const hasRoom = incoming.hasRoomFor(bytes);
    this.setPaused(!hasRoom);
    if (hasRoom) {
      shared.waitingForRoom.delete(this);
      incoming.add((this.roomBytes = bytes));
    } else if (shared.waitingForRoom.add(this).size > MAX_WAITING_MESSAGES) {
      this.fail(
        new WeirError("MEMORY_FULL", `${MAX_WAITING_MESSAGES} large messages are already waiting to be read`),
      );
    }
  }

  private giveBackRoom(): void {
    const { roomBytes } = this;
    this.roomBytes = 0;
    if (roomBytes > 0) this.flow.incoming.add(-roomBytes);
  }

  private setPaused(isPaused: boolean): void {
    if (isPaused === this.isPaused) return;
    this.isPaused = isPaused;
    if (isPaused) this.stream.pause();
    else this.stream.resume();
  }
}
