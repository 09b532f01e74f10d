import { status, type ServerInterceptingCallInterface, type StatusObject } from "@grpc/grpc-js";
import { toStatus } from "../api/status.js";
import { MAX_MESSAGE_BYTES } from "../core/bounds.js";
import { WeirError } from "../core/errors.js";
import type { Observer } from "./observer.js";

export type RawCall = ServerInterceptingCallInterface;

export type Status = Pick<StatusObject, "code" | "details"> & Partial<Pick<StatusObject, "metadata">>;

export const OK: Status = { code: status.OK, details: "" };

/** For a callback that grpc-js requires and Weir has no use for. */
export function ignore(): void {}

/** grpc-js wraps a timeout of 25 days or more around to a negative one, and ends the call at once. */
const OVERFLOWED_MS = 10_000;

/** When the caller stops waiting, in `performance.now()`'s terms. Ask when the call arrives. */
export function deadlineOf(call: RawCall): number {
  const deadline = Number(call.getDeadline());
  return deadline !== Infinity && deadline < Date.now() - OVERFLOWED_MS
    ? Infinity
    : deadline - Date.now() + performance.now();
}

/**
 * grpc-js ends a call by itself when a message is too large or the deadline passes, which would cut off
 * replies that are still due. This hands such statuses to `onStatus`, and returns the way to really end.
 */
export function takeOverStatus(
  call: RawCall,
  deadline: number,
  observer: Observer,
  onStatus: (status: Status) => void,
): (status: Status) => void {
  const sendStatus = call.sendStatus.bind(call);
  call.sendStatus = (raised) => {
    if (raised.code === status.DEADLINE_EXCEEDED) {
      if (deadline !== Infinity) sendStatus(raised);
    } else if (raised.code === status.RESOURCE_EXHAUSTED) {
      const message = `a message may have up to ${MAX_MESSAGE_BYTES} bytes: ${raised.details}`;
      onStatus(toStatus(observer.failed(new WeirError("MESSAGE_TOO_LARGE", message))));
    } else {
      onStatus({ code: raised.code, details: raised.details });
    }
  };
  return sendStatus;
}
