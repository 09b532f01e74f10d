import { encodeFrames } from "../api/codec.js";
import { WeirError } from "../core/errors.js";
import { Call, type Opening } from "./call.js";
import type { Endpoint } from "./endpoints.js";
import { OK } from "./protocol.js";
import { ITEM_WEIGHT } from "./scheduler.js";

/** A message or a reply of up to this size needs no room in a budget. */
export const FREE_BYTES = 16 * 1024;

/** One message and one reply. The message runs only once the caller has ended its side. */
export class UnaryCall extends Call {
  private readonly openedAt: number;

  constructor(
    opening: Opening,
    private readonly endpoint: Endpoint,
  ) {
    super(opening);
    this.openedAt = this.connection.shared.observer.timed ? performance.now() : 0;
  }

  protected get freeBytes(): number {
    return FREE_BYTES;
  }

  protected override abandon(): void {
    const { observer, overload } = this.connection.shared;
    observer.abandoned();
    overload.noteGivingUp();
    super.abandon();
  }

  protected isReady(): boolean {
    const extraBytes = this.reader.bufferedBytes - this.reader.nextBytes;
    if (extraBytes <= 0 && !this.isHalfClosed) return false;
    if (extraBytes === 0) return true;
    const fault =
      extraBytes > 0 ? "this call takes one message, and got more" : "the call ended without a whole message";
    this.fail(new WeirError("MALFORMED_MESSAGE", fault));
    return false;
  }

  protected runMessages(): number {
    const { endpoint } = this;
    let weight = ITEM_WEIGHT;
    try {
      const message = this.takeMessage();
      this.isReading = false;
      weight += message.length;
      const request = endpoint.decode(message);
      weight += ITEM_WEIGHT * endpoint.itemsIn(request);
      if (weight > FREE_BYTES) this.addUnsent(weight);
      void this.reply(endpoint.run(request, this.context));
    } catch (cause) {
      this.fail(cause);
    }
    return weight;
  }

  private async reply(answer: Promise<unknown>): Promise<void> {
    const { endpoint } = this;
    try {
      const frames = encodeFrames(endpoint, [await answer]);
      this.addUnsent((frames.length > FREE_BYTES ? frames.length : 0) - this.unsentWeight);
      this.end(OK, frames);
      this.connection.shared.observer.timed?.(endpoint.path, (performance.now() - this.openedAt) / 1000);
    } catch (cause) {
      this.fail(cause);
    }
  }
}
