import type { OutgoingHttpHeaders } from "node:http2";
import { MAX_UNSENT_ITEMS } from "../core/bounds.js";
import { WeirError } from "../core/errors.js";
import { Call, type Opening } from "./call.js";
import { SHUTTING_DOWN } from "./endpoints.js";
import { OK, trailersOf } from "./protocol.js";
import { ITEM_WEIGHT } from "./scheduler.js";

/** What it reads ahead of the message whose turn is next. */
const FREE_BYTES = 64 * 1024;
/** After this much, it lets other calls have a turn. */
const RUN_WEIGHT = 1024 * ITEM_WEIGHT;

export function weightOf(message: Buffer, items: number): number {
  return message.length + ITEM_WEIGHT * Math.max(1, items);
}

/** A call with many messages. It runs no more of them while much is unsent, so a caller that never reads holds little. */
export abstract class StreamCall extends Call {
  protected readonly maxUnsentItems: number = MAX_UNSENT_ITEMS;
  /** Of the replies that are due, and those that the caller has not read. */
  private backlogWeight = 0;
  private accessVersion = this.connection.shared.access.version;

  constructor(private readonly opening: Opening) {
    super(opening);
    this.watch();
  }

  override get isSmall(): boolean {
    return super.isSmall && this.connection.canRun;
  }

  override drain(): void {
    this.finish(trailersOf(SHUTTING_DOWN));
  }

  /** Hands on one message, and returns how many items it held. It may throw, which ends the call. */
  protected abstract receive(message: Buffer): number;
  /** Ends the call, once the messages that it has received are answered. */
  protected abstract finish(trailers: OutgoingHttpHeaders): void;
  /** The caller has sent its last message, and it has been received. */
  protected abstract onHalfClose(): void;
  /** Follows the messages of one turn. */
  protected abstract afterRun(weight: number): void;

  protected get freeBytes(): number {
    return FREE_BYTES;
  }

  protected isReady(): boolean {
    const { reader } = this;
    if (reader.hasMessage) return this.hasBacklogRoom;
    if (!this.isHalfClosed) return false;
    if (reader.bufferedBytes === 0) this.onHalfClose();
    else this.fail(new WeirError("MALFORMED_MESSAGE", "the stream ended in the middle of a message"));
    return false;
  }

  protected override abandon(): void {
    this.finish(OK);
  }

  protected runMessages(): number {
    let weight = 0;
    try {
      this.checkToken();
      do {
        const message = this.takeMessage();
        weight += weightOf(message, this.receive(message));
      } while (weight < RUN_WEIGHT && this.reader.hasMessage && this.hasBacklogRoom);
      this.afterRun(weight);
    } catch (cause) {
      this.afterRun(weight);
      this.fail(cause);
    }
    return weight;
  }

  protected override fail(cause: unknown): void {
    this.finish(trailersOf(this.connection.shared.observer.failed(cause)));
  }

  /** Counts replies that are due. Each must then be sent with the same weight. */
  protected owe(weight: number): void {
    this.backlogWeight += weight;
    this.addUnsent(weight);
  }

  protected send(frames: Buffer, weight: number): void {
    this.addUnsent(frames.length - weight);
    this.write(frames, () => {
      this.addUnsent(-frames.length);
      this.backlogWeight -= weight;
      if (this.reader.hasMessage) this.wake();
    });
  }

  private get hasBacklogRoom(): boolean {
    return this.backlogWeight < this.maxUnsentItems * ITEM_WEIGHT;
  }

  /** An open stream gains and loses what its token does. */
  private checkToken(): void {
    const { access } = this.connection.shared;
    if (this.accessVersion === access.version) return;
    const { role, scope } = access.check(this.opening.method, this.opening.authorization);
    this.context = { ...this.context, role, scope };
    this.accessVersion = access.version;
  }
}
