import { toStatus } from "../api/status.js";
import { WeirError } from "../core/errors.js";
import type { AcceptPeer } from "../owner/store.js";
import type { RawCall } from "./transport-status.js";
import { ignore, OK, type Status } from "./transport-status.js";

/** Passes a stream's bytes to the cluster and back. No token opens it: the cluster has its own proof. */
export function servePeer(call: RawCall, accept: AcceptPeer): void {
  let isOver = false;
  const end = (status: Status): void => {
    if (isOver) return;
    isOver = true;
    incoming.close();
    call.sendStatus(status);
  };
  const incoming = accept({
    send: (message) => call.sendMessage(message, ignore),
    close: () => end(toStatus(new WeirError("TOKEN_REQUIRED", "only the cluster's own nodes may call this"))),
  });
  call.start({
    onReceiveMetadata: () => call.startRead(),
    onReceiveMessage(message: Buffer) {
      if (isOver) return;
      incoming.send(message);
      queueMicrotask(() => call.startRead()); // It delivers at once, which would recurse.
    },
    onReceiveHalfClose: () => end(OK),
    onCancel: () => end(OK),
  });
}
