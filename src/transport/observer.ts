import type { Logger } from "pino";
import { WeirError, type Failure } from "../core/errors.js";

/** A warning about callers is logged no more often than this. */
const WARNING_INTERVAL_MS = 10_000;
/** Timing every message would slow a stream of small ones. */
export const TIMED_ONE_IN = 16;

export interface CallMetrics {
  readonly countError: (reason: string) => void;
  readonly countAbandoned: () => void;
  readonly countOverload: (seconds: number) => void;
  readonly timed: (path: string, seconds: number) => void;
}

/** Hears how calls went. */
export interface Observer {
  /** Returns what the caller is told. */
  failed(cause: unknown): Failure;
  /** A unary call was cancelled before it was run. */
  abandoned(): void;
  /** Some connections have been held back for this much longer. */
  overloaded(seconds: number): void;
  /** Set if latency is wanted. */
  readonly timed?: CallMetrics["timed"] | undefined;
}

/** Logs bugs and overload, and passes on what is counted. */
export function createObserver(logger: Logger, metrics: CallMetrics | undefined): Observer {
  let warnedAt = -Infinity;
  const failureOf = (cause: unknown): Failure => {
    if (cause instanceof WeirError) return cause;
    logger.error({ err: cause }, "a call failed unexpectedly");
    return new WeirError("INTERNAL", "the call failed unexpectedly; the server's log has the cause");
  };
  return {
    failed(cause) {
      const failure = failureOf(cause);
      metrics?.countError(failure.reason);
      return failure;
    },
    abandoned: () => metrics?.countAbandoned(),
    overloaded(seconds) {
      metrics?.countOverload(seconds);
      if (performance.now() - warnedAt < WARNING_INTERVAL_MS) return;
      warnedAt = performance.now();
      logger.warn("overloaded; the busiest connections are held back in turn");
    },
    timed: metrics?.timed,
  };
}
