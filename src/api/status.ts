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

/** The reason in a status's details, if Weir wrote them. Throws MALFORMED_MESSAGE if they cannot be read. */
export function reasonOf(details: Buffer): string | undefined {
  const info = decode(Status, details).details.find(({ typeUrl }) => typeUrl === ERROR_INFO_URL);
  return info && decode(ErrorInfo, info.value).reason;
}
