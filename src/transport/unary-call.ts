import { encode } from "../api/codec.js";
import { deadlinePassed, isLate } from "../api/context.js";
import { toStatus } from "../api/status.js";
import { MAX_HELD_BYTES } from "../core/bounds.js";
import { WeirError } from "../core/errors.js";
import type { Access } from "./access.js";
import type { Endpoint } from "./endpoints.js";
import type { Observer } from "./observer.js";
import type { RawCall } from "./transport-status.js";
import { deadlineOf, ignore, OK, takeOverStatus, type Status } from "./transport-status.js";

/** A few gzipped kilobytes can make a 4 MiB message, and a caller can leave hundreds of calls unfinished. */
let heldBytes = 0;
const SMALL_BYTES = 16 * 1024;

/** Checks the token before any message is read, then answers the one message. */
export function serveUnary(call: RawCall, endpoint: Endpoint, access: Access, observer: Observer): void {
  const deadline = deadlineOf(call);
  let message: Buffer | undefined;
  let isOver = false;

  const takeMessage = (): Buffer | undefined => {
    const taken = message;
    heldBytes -= taken?.length ?? 0;
    message = undefined;
    return taken;
  };
  const forget = (): void => {
    isOver = true;
    takeMessage();
  };
  const end = (status: Status): void => {
    forget();
    sendStatus(status);
  };
  const sendStatus = takeOverStatus(call, deadline, observer, end);
  const fail = (cause: unknown): void => end(toStatus(observer.failed(cause)));

  const answer = async (request: Buffer): Promise<void> => {
    const startedAt = observer.timed ? performance.now() : 0;
    if (isLate({ deadline })) throw deadlinePassed();
    call.sendMessage(encode(endpoint, await endpoint.run(endpoint.decode(request), { deadline })), ignore);
    end(OK);
    observer.timed?.(endpoint.path, (performance.now() - startedAt) / 1000);
  };

  call.start({
    onReceiveMetadata(metadata) {
      const refusal = access.refusalOf(endpoint.role, metadata);
      if (refusal) fail(refusal);
      else call.startRead();
    },
    onReceiveMessage(received: Buffer) {
      if (isOver) return;
      if (message) {
        return fail(new WeirError("MALFORMED_MESSAGE", "this call takes one message, and got two"));
      }
      if (received.length > SMALL_BYTES && heldBytes + received.length > MAX_HELD_BYTES) {
        return fail(
          new WeirError("MEMORY_FULL", `unfinished calls already hold ${heldBytes} bytes of messages`),
        );
      }
      message = received;
      heldBytes += received.length;
      call.startRead();
    },
    onReceiveHalfClose() {
      if (isOver) return;
      const request = takeMessage();
      if (request) answer(request).catch(fail);
      else fail(new WeirError("MALFORMED_MESSAGE", "the call ended without a whole message"));
    },
    onCancel: forget,
  });
}
