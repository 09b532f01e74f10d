import type { OutgoingHttpHeaders } from "node:http2";
import { encodeFrames, type Codec } from "../api/codec.js";
import type { Failure } from "../core/errors.js";
import type { Guarded } from "./access.js";
import type { Opening } from "./call.js";
import { OK, trailersOf } from "./protocol.js";
import { StreamCall } from "./stream-call.js";

/** For a message that is already encoded. */
const AS_IS: Pick<Codec<Buffer>, "encode"> = { encode: (bytes, writer) => writer!.raw(bytes) };

/** An RPC whose two sides each send when they please: a health watch, reflection, or a peer's link. */
export interface Duplex extends Guarded {
  readonly path: string;
  /** Another node's link, which proves itself with no token. At shutdown it is left for that node to end. */
  readonly isPeer?: boolean;
  accept(caller: DuplexCaller): DuplexHandler;
}

export interface DuplexCaller {
  reply(message: Buffer): void;
  close(failure?: Failure): void;
}

export interface DuplexHandler {
  /** May throw, which ends the call. */
  onMessage(message: Buffer): void;
  onHalfClose(): void;
  /** The call is over, for whatever reason. */
  onClose(): void;
}

/** Passes a stream's messages, as bytes, to a handler and back. */
export class DuplexCall extends StreamCall implements DuplexCaller {
  private readonly handler: DuplexHandler;
  private hasToldOfEnd = false;

  constructor(
    opening: Opening,
    private readonly duplex: Duplex,
  ) {
    super(opening);
    this.handler = duplex.accept(this);
  }

  reply(message: Buffer): void {
    if (!this.isReading) return;
    this.owe(message.length);
    this.send(encodeFrames(AS_IS, [message]), message.length);
  }

  close(failure?: Failure): void {
    this.finish(failure ? trailersOf(failure) : OK);
  }

  override drain(): void {
    if (!this.duplex.isPeer) super.drain();
  }

  protected override get mayBeLarge(): boolean {
    return this.duplex.isPeer ?? super.mayBeLarge;
  }

  protected receive(message: Buffer): number {
    this.handler.onMessage(message);
    return 1;
  }

  protected afterRun(): void {}

  protected onHalfClose(): void {
    if (!this.hasToldOfEnd) this.handler.onHalfClose();
    this.hasToldOfEnd = true;
  }

  protected finish(trailers: OutgoingHttpHeaders): void {
    if (!this.isReading) return;
    this.end(trailers);
    this.handler.onClose();
  }
}
