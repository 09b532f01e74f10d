import { MAX_TOTAL } from "./bounds.js";

/** Each reason, with the number of its gRPC status code. */
const CODES = {
  INVALID_FIELD: 3,
  MALFORMED_MESSAGE: 3,
  BATCH_TOO_LARGE: 3,
  REQUEST_ID_REUSED: 3,
  DEADLINE_PASSED: 4,
  POLICY_NOT_FOUND: 5,
  TIER_NOT_FOUND: 5,
  RULE_NOT_FOUND: 5,
  SERVICE_NOT_FOUND: 5,
  ADMIN_TOKEN_REQUIRED: 7,
  NAMESPACE_DENIED: 7,
  MEMORY_FULL: 8,
  MESSAGE_TOO_LARGE: 8,
  PLACE_LOST: 10,
  TIMESTAMP_TOO_OLD: 11,
  TIMESTAMP_TOO_NEW: 11,
  TOTAL_TOO_LARGE: 11,
  WINDOW_NOT_KEPT: 11,
  NOT_SUPPORTED: 12,
  INTERNAL: 13,
  JOURNAL_FAILED: 14,
  NOT_SERVING: 14,
  OUTCOME_UNKNOWN: 14,
  TOKEN_REQUIRED: 16,
} as const;

export type Reason = keyof typeof CODES;

/** A failure as plain data, as it travels in a batch's response. */
export interface Failure {
  code: number;
  reason: string;
  message: string;
}

/** Why a request failed. Unless the reason is OUTCOME_UNKNOWN or INTERNAL, it changed nothing. */
export class WeirError extends Error implements Failure {
  override readonly name = "WeirError";

  constructor(
    readonly reason: Reason,
    message: string,
    readonly code: number = CODES[reason],
  ) {
    // A batch may hold ten thousand bad items, and a stack costs more than a decision.
    const stackTraceLimit = Error.stackTraceLimit;
    Error.stackTraceLimit = 0;
    super(message);
    Error.stackTraceLimit = stackTraceLimit;
  }

  static from({ reason, message, code }: Failure): WeirError {
    return new WeirError(reason as Reason, message, code);
  }
}

/** A WeirError fails only its own item. Anything else is a bug, and is thrown on. */
export function expected(error: unknown): WeirError {
  if (error instanceof WeirError) return error;
  throw error;
}

/** For a failure that must travel as data, even if it is a bug. */
export function failureOf(cause: unknown): WeirError {
  return cause instanceof WeirError ? cause : new WeirError("INTERNAL", messageOf(cause));
}

export function mayHaveApplied({ reason }: Failure): boolean {
  return reason === "OUTCOME_UNKNOWN" || reason === "INTERNAL";
}

/** Throws unless an entry that holds `held` can take `amount` more, with its sums still exact. */
export function checkTotal(held: number, amount: number): void {
  if (amount <= MAX_TOTAL - held) return;
  const message = `the key holds ${held}, and ${amount} more would take it above ${MAX_TOTAL}`;
  throw new WeirError("TOTAL_TOO_LARGE", message);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** A caller's text in quotes, with nothing left in it that a terminal or a log would act on. */
export function quote(text: string): string {
  return JSON.stringify(text).replace(
    /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu,
    (character) => `\\u{${character.codePointAt(0)!.toString(16)}}`,
  );
}
