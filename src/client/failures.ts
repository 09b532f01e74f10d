import { status, type StatusObject } from "@grpc/grpc-js";
import { reasonOf } from "../api/status.js";
import { WeirError } from "../core/errors.js";
import type { Decision, JointDecision, OnOutage } from "./api.js";

/** Codes that say the call or its credentials are wrong, so that waiting will not help. */
const MISTAKES: ReadonlySet<number> = new Set([
  status.INVALID_ARGUMENT,
  status.NOT_FOUND,
  status.PERMISSION_DENIED,
  status.OUT_OF_RANGE,
  status.UNIMPLEMENTED,
  status.UNAUTHENTICATED,
]);

/** How grpc-js ends a call that no server took. Should its words change, such calls count as unknown. */
const NEVER_STARTED = /^(?:No connection established|Name resolution failed)/;

/** What a refusal by `onOutage` tells the caller to wait. */
const OUTAGE_RETRY_MS = 1000;

/** Whether an error means that Weir could not answer, rather than that the call or its token was wrong. */
export function isOutage(error: unknown): error is WeirError {
  return error instanceof WeirError && !MISTAKES.has(error.code) && error.reason !== "MESSAGE_TOO_LARGE";
}

/** Only Weir's own word, or a call that never got a connection, shows that nothing was applied. */
export function errorOf(ending: StatusObject, address: string): WeirError {
  const { code, details } = ending;
  const reason = reasonOf(ending);
  if (reason !== undefined) return WeirError.from({ code, reason, message: details });
  if (code === status.UNAVAILABLE && NEVER_STARTED.test(details)) {
    const cause = /Last error: (?:Error: )?(.*?)\.?(?: Resolution note:.*)?$/s.exec(details)?.[1] ?? details;
    const hint = "the connection was closed at once; does the server want TLS, or a client certificate?";
    return new WeirError(
      "NOT_SERVING",
      `${address}: ${cause.startsWith("Failed to connect") ? hint : cause.trim()}`,
    );
  }
  return outcomeUnknown(`no answer from ${address}: ${details || "it ended the call"}`, code || undefined);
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
    limit: undefined,
    windowMs: 0,
    timestampMs: 0,
    exceedsLimit: false,
    shadowDenied: false,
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
