import type { Logger } from "pino";
import { Counter, Histogram, type Registry } from "prom-client";
import { WeirError, type Failure, type Reason } from "../core/errors.js";

const LATENCY_BUCKETS = [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5];
/** A warning about callers is logged no more often than this. */
const WARNING_INTERVAL_MS = 10_000;

/** These show zero from the start, or an alert would miss the first: a series' first sample is no increase. */
const SERVER_FAULTS: Reason[] = [
  "INTERNAL",
  "JOURNAL_FAILED",
  "MEMORY_FULL",
  "NOT_SERVING",
  "OUTCOME_UNKNOWN",
];

/** Hears how calls went. */
export interface Observer {
  /** Returns what the caller is told. */
  failed(cause: unknown): Failure;
  /** A unary call was cancelled before it was run. */
  abandoned(): void;
  /** Some connections have been held back for this much longer. */
  overloaded(seconds: number): void;
  /** A connection cancelled so many calls that its caller was asked to make another. */
  retired(address: string | undefined): void;
  /** Set if latency is wanted. */
  readonly timed?: ((path: string, seconds: number) => void) | undefined;
}

/** Logs bugs and overload, and with a registry counts errors and times calls. No label holds a caller's text. */
export function createObserver(logger: Logger, registry: Registry | undefined): Observer {
  const countError = registry && errorCounter(registry);
  const counter = (name: string, help: string): Counter | undefined =>
    registry && new Counter({ name, help, registers: [registry] });
  const abandoned = counter(
    "weir_abandoned_calls_total",
    "Unary calls that were cancelled before their turn.",
  );
  const overload = counter(
    "weir_overload_seconds_total",
    "Time during which some connections were held back.",
  );

  const warnedAt = new Map<string, number>();
  const warn = (message: string, fields = {}): void => {
    if (performance.now() - (warnedAt.get(message) ?? -Infinity) < WARNING_INTERVAL_MS) return;
    warnedAt.set(message, performance.now());
    logger.warn(fields, message);
  };
  const failureOf = (cause: unknown): Failure => {
    if (cause instanceof WeirError) return cause;
    logger.error({ err: cause }, "a call failed unexpectedly");
    return new WeirError("INTERNAL", "the call failed unexpectedly; the server's log has the cause");
  };
  return {
    failed(cause) {
      const failure = failureOf(cause);
      countError?.(failure.reason);
      return failure;
    },
    abandoned: () => abandoned?.inc(),
    overloaded(seconds) {
      overload?.inc(seconds);
      warn("overloaded; the busiest connections are held back in turn");
    },
    retired: (address) =>
      warn("a connection cancelled hundreds of calls; its next ones need a new one", { address }),
    timed: registry && callTimer(registry),
  };
}

/** A batch can hold thousands of errors, so they are added up here and handed over at a scrape. */
function errorCounter(registry: Registry): (reason: string) => void {
  const unreported = new Map<string, number>(SERVER_FAULTS.map((reason) => [reason, 0]));
  new Counter({
    name: "weir_errors_total",
    help: "Calls and items that failed, by reason.",
    labelNames: ["reason"],
    registers: [registry],
    collect() {
      for (const [reason, count] of unreported) this.inc({ reason }, count);
      unreported.clear();
    },
  });
  return (reason) => unreported.set(reason, (unreported.get(reason) ?? 0) + 1);
}

function callTimer(registry: Registry): Observer["timed"] {
  const latency = new Histogram({
    name: "weir_call_seconds",
    help: "From a request's arrival to its reply: unary calls that succeed, and one in 16 of a stream's messages.",
    labelNames: ["method"],
    buckets: LATENCY_BUCKETS,
    registers: [registry],
  });
  return (path, seconds) => latency.observe({ method: path.slice(path.lastIndexOf("/") + 1) }, seconds);
}
