import { ServerInterceptingCall, type Metadata } from "@grpc/grpc-js";
import type { RawCall, Status } from "./transport-status.js";

/**
 * A call to a service with ordinary grpc-js handlers, such as reflection. Those write whether or not the
 * caller reads, so nothing more is read from it while a write is pending.
 */
export class LibraryCall extends ServerInterceptingCall {
  private pendingWrites = 0;
  private wantsRead = false;

  constructor(call: RawCall, refusalOf: (metadata: Metadata) => Status | undefined, onClose: () => void) {
    super(call, {
      start: (next) =>
        next({
          onReceiveMetadata(metadata, pass) {
            const refusal = refusalOf(metadata);
            if (refusal) call.sendStatus(refusal);
            else pass(metadata);
          },
          onCancel: onClose,
        }),
    });
  }

  end(status: Status): void {
    this.sendStatus(status);
  }

  override startRead(): void {
    this.wantsRead = this.pendingWrites > 0;
    if (!this.wantsRead) super.startRead();
  }

  override sendMessage(message: unknown, callback: () => void): void {
    this.pendingWrites++;
    super.sendMessage(message, () => {
      this.pendingWrites--;
      callback();
      if (this.wantsRead) this.startRead();
    });
  }
}
