// What Weir puts in HTTP/1.1's status, headers and error bodies. It is the Connect protocol's unary form.
import type { IncomingMessage } from "node:http";
import { Status } from "../../generated/google/rpc/status.js";
import { decode } from "../api/codec.js";
import { detailsOf } from "../api/status.js";
import { WeirError, type Failure } from "../core/errors.js";
import type { Endpoint } from "./endpoints.js";
import { quoted } from "./protocol.js";

export interface Reply {
  readonly status: number;
  readonly headers: Readonly<Record<string, string>>;
  readonly body: string | Buffer;
}

/** How one HTTP request becomes its endpoint's request, and the response a reply. */
export interface Translation<In = unknown, Out = unknown> {
  /** May throw a WeirError. */
  read(body: Buffer): In;
  write(response: Out): Reply;
  /** A clearer error for this route, if it has one. */
  reword?(cause: unknown): WeirError | undefined;
}

/** What is served at one path. Only a POST's body is read. */
export interface Route<In = unknown, Out = unknown> {
  readonly method: "GET" | "POST";
  readonly endpoint: Endpoint<In, Out>;
  /** Looks at the URL and the headers, and throws a WeirError if they are wrong. */
  open(request: IncomingMessage): Translation<In, Out>;
}

/** A failure for which HTTP has a status of its own. */
export class HttpError extends WeirError {
  constructor(
    message: string,
    readonly status: number,
    readonly headers: Reply["headers"] = {},
  ) {
    super("NOT_SUPPORTED", message);
  }
}

export const JSON_HEADERS = { "content-type": "application/json" };

/**
 * Connect's name and status for each gRPC code that Weir uses. Connect gives `resource_exhausted` 429, but
 * on this port that always means a refusal by a limit. Its clients take the code from the body.
 */
const CODES: Readonly<Partial<Record<number, readonly [name: string, status: number]>>> = {
  3: ["invalid_argument", 400],
  4: ["deadline_exceeded", 504],
  5: ["not_found", 404],
  7: ["permission_denied", 403],
  8: ["resource_exhausted", 503],
  10: ["aborted", 409],
  11: ["out_of_range", 400],
  12: ["unimplemented", 501],
  13: ["internal", 500],
  14: ["unavailable", 503],
  16: ["unauthenticated", 401],
};

/** The reason is also in `debug`, for callers who have no protobuf library. */
export function errorReply(failure: Failure): Reply {
  const { reason, message } = failure;
  const [code, status] = CODES[failure.code] ?? ["unknown", 500];
  const details = decode(Status, detailsOf(failure)).details.map(({ typeUrl, value }) => ({
    type: typeUrl.slice(typeUrl.lastIndexOf("/") + 1),
    value: value.toString("base64").replace(/=+$/, ""),
    debug: { reason },
  }));
  const body = JSON.stringify({ code, message: message.toWellFormed(), details });
  if (failure instanceof HttpError) {
    return { status: failure.status, headers: { ...JSON_HEADERS, ...failure.headers }, body };
  }
  const headers = status === 401 ? { ...JSON_HEADERS, "www-authenticate": "Bearer" } : JSON_HEADERS;
  return { status: reason === "MESSAGE_TOO_LARGE" ? 413 : status, headers, body };
}

/** From a `Connect-Timeout-Ms`, in `performance.now()`'s terms. */
export function deadlineOf(header: string | undefined): number {
  if (header === undefined) return Infinity;
  if (/^\d{1,10}$/.test(header)) return performance.now() + Number(header);
  throw new WeirError("INVALID_FIELD", `Connect-Timeout-Ms is ${quoted(header)}, and must be 1 to 10 digits`);
}

export function checkUncompressed(encoding = "identity"): void {
  if (encoding === "identity") return;
  throw new HttpError(`Content-Encoding is ${quoted(encoding)}, and must be identity`, 415, {
    "accept-encoding": "identity",
  });
}
