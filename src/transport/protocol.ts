// What gRPC puts in HTTP/2's headers and trailers.
import type { OutgoingHttpHeaders } from "node:http2";
import { protocolError } from "../api/codec.js";
import { DETAILS_KEY, detailsOf } from "../api/status.js";
import { quote, WeirError, type Failure } from "../core/errors.js";

const CONTENT_TYPE = "application/grpc";
const ENCODINGS = ["identity", "gzip", "deflate"];
const UNIT_MS: Record<string, number> = { H: 3_600_000, M: 60_000, S: 1000, m: 1, u: 1e-3, n: 1e-6 };
/** Of a caller's header, when an error repeats it. */
const MAX_QUOTED_LENGTH = 200;

export const RESPONSE_HEADERS: OutgoingHttpHeaders = { ":status": 200, "content-type": CONTENT_TYPE };
/** The same as a list, which Node need not copy for each reply. */
export const RAW_RESPONSE_HEADERS = Object.entries(RESPONSE_HEADERS).flat().map(String);
export const OK: OutgoingHttpHeaders = { "grpc-status": "0" };

export function isGrpc(contentType = ""): boolean {
  return contentType === CONTENT_TYPE || /^application\/grpc(\+proto)? *(;|$)/i.test(contentType);
}

/** From a `grpc-timeout`, which may be far longer than a timer can wait. */
export function timeoutMsOf(header: string | undefined): number {
  if (header === undefined) return Infinity;
  if (!/^\d{1,8}[HMSmun]$/.test(header)) throw protocolError(`${quoted(header)} is not a grpc-timeout`);
  return parseInt(header) * UNIT_MS[header[header.length - 1]!]!;
}

/** Whether a call with this `grpc-encoding` may send compressed messages. */
export function mayCompress(encoding = "identity"): boolean {
  if (ENCODINGS.includes(encoding)) return encoding !== "identity";
  throw new WeirError(
    "NOT_SUPPORTED",
    `grpc-encoding is ${quoted(encoding)}, and must be ${ENCODINGS.join(", ")}`,
  );
}

export function unknownMethod(path: string): WeirError {
  return new WeirError("NOT_SUPPORTED", `this server has no method ${quoted(path)}`);
}

export function trailersOf(failure: Failure): OutgoingHttpHeaders {
  return {
    "grpc-status": failure.code,
    "grpc-message": encodeURI(failure.message.toWellFormed()),
    [DETAILS_KEY]: detailsOf(failure).toString("base64"),
    ...(failure.reason === "NOT_SUPPORTED" && { "grpc-accept-encoding": ENCODINGS.join() }),
  };
}

export function quoted(header: string): string {
  return quote(header.slice(0, MAX_QUOTED_LENGTH));
}
