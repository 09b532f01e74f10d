import { WeirError } from "../core/errors.js";
import { deadlinePassed } from "../routing/gate.js";
import { toStatus } from "../wire/status.js";
import type { Access } from "./access.js";
import type { Endpoint, Observer, RawCall } from "./endpoint.js";
import { deadlineOf, OK, takeOverStatus, type Status } from "./transport-status.js";

function ignore(): void {}

/** Checks the token before any message is read, then answers the one message. */
export function serveUnary(call: RawCall, endpoint: Endpoint, access: Access, observer: Observer): void {
  const deadline = deadlineOf(call);
  let message: Buffer | undefined;
  let isOver = false;

  const end = (status: Status): void => {
    isOver = true;
    sendStatus(status);
  };
  const sendStatus = takeOverStatus(call, deadline, observer, end);
  const fail = (cause: unknown): void => end(toStatus(observer.failed(cause)));

  const answer = async (request: Buffer): Promise<void> => {
    const startedAt = observer.timed ? performance.now() : 0;
    if (deadline !== Infinity && Date.now() >= deadline) throw deadlinePassed();
    call.sendMessage(endpoint.encode(await endpoint.run(endpoint.decode(request), deadline)), ignore);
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
      if (message)
        return fail(new WeirError("MALFORMED_MESSAGE", "this call takes one message, and got two"));
      message = received;
      call.startRead();
    },
    onReceiveHalfClose() {
      if (isOver) return;
      if (message) answer(message).catch(fail);
      else fail(new WeirError("MALFORMED_MESSAGE", "the call ended without a whole message"));
    },
    onCancel() {
      isOver = true;
    },
  });
}
