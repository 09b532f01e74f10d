import type { StatusObject } from "@grpc/grpc-js";
import { ErrorInfo, Status } from "../../generated/google/rpc/status.js";
import type { Failure } from "../core/errors.js";
import { decode, encode } from "./codec.js";

export const DETAILS_KEY = "grpc-status-details-bin";
/**
 * The trailer that says how many replies a stream had. Some gRPC libraries drop the replies that they still
 * hold when an error status comes, and a caller must not take those messages for unapplied.
 */
export const REPLIES_KEY = "weir-replies";
const ERROR_INFO_URL = "type.googleapis.com/google.rpc.ErrorInfo";

/** A `google.rpc.Status` that carries the failure's reason as a `google.rpc.ErrorInfo`. */
export function detailsOf({ code, reason, message }: Failure): Buffer {
  const details = [{ typeUrl: ERROR_INFO_URL, value: encode(ErrorInfo, { reason, domain: "weir" }) }];
  return encode(Status, { code, message, details });
}

/** The reason in a status from Weir. A status that the transport made up has none. */
export function reasonOf({ metadata }: StatusObject): string | undefined {
  const [details] = metadata.get(DETAILS_KEY);
  if (!Buffer.isBuffer(details)) return undefined;
  const info = decode(Status, details).details.find(({ typeUrl }) => typeUrl === ERROR_INFO_URL);
  return info && decode(ErrorInfo, info.value).reason;
}

/** Zero if the stream never began. */
export function replyCountOf({ metadata }: StatusObject): number {
  return Number(metadata.get(REPLIES_KEY)[0] ?? 0);
}
