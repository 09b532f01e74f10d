import type { IncomingHttpHeaders } from "node:http2";
import { DETAILS_KEY, reasonOf } from "../api/status.js";
import { WeirError } from "../core/errors.js";
import type { Decision, JointDecision, OnOutage } from "./api.js";

/** The gRPC status codes that the client tells apart. */
export const Code = {
  INVALID_ARGUMENT: 3,
  DEADLINE_EXCEEDED: 4,
  NOT_FOUND: 5,
  PERMISSION_DENIED: 7,
  RESOURCE_EXHAUSTED: 8,
  OUT_OF_RANGE: 11,
  UNIMPLEMENTED: 12,
  UNAUTHENTICATED: 16,
} as const;

/** Codes that say the call or its credentials are wrong, so that waiting will not help. */
const MISTAKES: ReadonlySet<number> = new Set([
  Code.INVALID_ARGUMENT,
  Code.NOT_FOUND,
  Code.PERMISSION_DENIED,
  Code.OUT_OF_RANGE,
  Code.UNIMPLEMENTED,
  Code.UNAUTHENTICATED,
]);

/** How gRPC reads a proxy's HTTP status, where that shows a mistake. */
const CODE_OF_HTTP_STATUS: Readonly<Partial<Record<string, number>>> = {
  401: Code.UNAUTHENTICATED,
  403: Code.PERMISSION_DENIED,
  404: Code.UNIMPLEMENTED,
};

/** What a refusal by `onOutage` tells the caller to wait. */
const OUTAGE_RETRY_MS = 1000;

/** Whether an error means that Weir could not answer, rather than that the call or its token was wrong. */
export function isOutage(error: unknown): error is WeirError {
  return error instanceof WeirError && !MISTAKES.has(error.code) && error.reason !== "MESSAGE_TOO_LARGE";
}

/** Whether another try may fare better within a call's deadline. A full memory or a bug will not pass so soon. */
export function isTransient(error: WeirError): boolean {
  return isOutage(error) && ["OUTCOME_UNKNOWN", "NOT_SERVING", "JOURNAL_FAILED"].includes(error.reason);
}

/** How a stream ended. Only a `reason` is Weir's own word: the rest may come from a proxy or the network. */
export interface Ending {
  readonly reason?: string | undefined;
  readonly code?: number | undefined;
  readonly message: string;
}

/** Reads a response's headers and trailers. Returns nothing if they have no status that shows a failure. */
export function endingOf(headers: IncomingHttpHeaders): Ending | undefined {
  const { ":status": httpStatus = 200, "grpc-status": grpcStatus, "grpc-message": text = "" } = headers;
  const code = Number(grpcStatus) || CODE_OF_HTTP_STATUS[String(httpStatus)];
  if (code === Code.UNIMPLEMENTED) {
    const message = "the server has no pipelines: upgrade it, or have your proxy pass all of /weir.v1.*";
    return { reason: "NOT_SUPPORTED", code, message };
  }
  if (httpStatus !== 200) return { code, message: `HTTP status ${String(httpStatus)}` };
  if (code === undefined) return undefined;
  try {
    const reason = reasonOf(Buffer.from(String(headers[DETAILS_KEY] ?? ""), "base64"));
    return { reason, code, message: decodeURIComponent(String(text)) || `gRPC status ${code}` };
  } catch {
    return { code, message: `gRPC status ${code}` };
  }
}

export function outcomeUnknown(why: string, code?: number): WeirError {
  return new WeirError("OUTCOME_UNKNOWN", `${why}; the call may have been applied`, code);
}

/** Makes a call's result out of an outage. */
export type Fallback<Result> = (error: WeirError) => Result;

function standIn(allowed: boolean): Fallback<Decision> {
  return (error) => ({
    allowed,
    remaining: undefined,
    retryAfterMs: allowed ? 0 : OUTAGE_RETRY_MS,
    resetAfterMs: 0,
    replenishAfterMs: 0,
    limit: undefined,
    windowMs: 0,
    timestampMs: 0,
    exceedsLimit: false,
    shadowDenied: false,
    rule: "",
    lockedOut: false,
    waitMs: 0,
    replayed: false,
    rules: [],
    leaseMs: 0,
    error,
  });
}

const FALLBACKS = { reject: undefined, allow: standIn(true), refuse: standIn(false) };

export function fallbackOf(choice: OnOutage): Fallback<Decision> | undefined {
  if (Object.hasOwn(FALLBACKS, choice)) return FALLBACKS[choice];
  throw new WeirError("INVALID_FIELD", 'onOutage must be "reject", "allow" or "refuse"');
}

/** A joint decision as it comes off the wire. */
export type JointReply = Omit<JointDecision, "decisions"> & { readonly responses: readonly Decision[] };

export function jointFallback(fallback: Fallback<Decision>, checks: number): Fallback<JointReply> {
  return (error) => {
    const decision = fallback(error);
    const { allowed, retryAfterMs } = decision;
    return { allowed, retryAfterMs, responses: new Array<Decision>(checks).fill(decision), error };
  };
}
