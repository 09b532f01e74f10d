import { randomUUID } from "node:crypto";
import type { AllowRequest, RenewRequest } from "../../generated/weir/v1/rate_limiter.js";
import { OPERATIONS } from "../api/operations.js";
import { expected, mayHaveApplied, WeirError } from "../core/errors.js";
import type { CheckOptions, Decision, Reservation, Reserved } from "./api.js";
import type { Dispatcher } from "./dispatcher.js";
import { requiredNumber } from "./fields.js";
import { settleRequest } from "./requests.js";
import type { Turns } from "./turns.js";

/** A lease is renewed when this much of it has gone, which leaves the rest for a failover. */
const RENEWAL_SHARE = 1 / 3;
/** A third of the longest lease is more than a timer can wait. */
const LONGEST_SLEEP_MS = 3_600_000;
/** The least time that a renewal is given, and the pause after one that failed. */
const LEAST_TRY_MS = 100;

/** The reason of a reservation's signal, when its slot may have gone to another request. */
export class LeaseLostError extends Error {
  override readonly name = "LeaseLostError";
}

/** Reserves, runs the work while it keeps the lease, and settles whatever the work does. */
export async function withReservation<Result>(
  dispatcher: Dispatcher,
  turns: Turns,
  check: AllowRequest,
  work: (reservation: Reservation) => Result | PromiseLike<Result>,
  options: CheckOptions = {},
): Promise<Reserved<Result>> {
  const { signal, timeoutMs } = options;
  const admission = {
    key: check.key,
    namespace: check.namespace,
    requestId: check.requestId || randomUUID(),
  };
  const settle = (cost: number | undefined): Promise<WeirError | undefined> =>
    dispatcher.call(OPERATIONS.settle, { ...admission, cost }, { timeoutMs }).then(() => undefined, expected);
  // The work will not run, but Weir may have charged for it. A caller who chose the id may yet try it again.
  const releaseAfter = (error: unknown): void => {
    if (check.requestId === "" && error instanceof WeirError && mayHaveApplied(error)) void settle(0);
  };

  const askedAt = performance.now();
  const decision = await turns.take({ ...check, ...admission }, options).catch((error: unknown) => {
    releaseAfter(error);
    throw error;
  });
  if (!decision.allowed) {
    releaseAfter(decision.error);
    return { ...decision, allowed: false };
  }

  const stop = new AbortController();
  const done = new AbortController();
  if (signal?.aborted) stop.abort(signal.reason);
  else if (signal) dispatcher.aborts.watch(signal, stop);
  if (decision.leaseMs > 0) {
    keepLease(dispatcher, admission, decision, askedAt, done.signal).catch((lost: unknown) =>
      stop.abort(lost),
    );
  }
  let cost: number | undefined;
  const setCost = (amount: number): void => {
    if (done.signal.aborted) throw new Error("setCost was called after the work had ended and was settled");
    cost = settleRequest({ ...admission, cost: requiredNumber("cost", amount) }, "").cost;
  };

  let result: Result;
  let settleError: WeirError | undefined;
  try {
    result = await work({ decision, signal: stop.signal, setCost });
  } finally {
    done.abort();
    if (signal) dispatcher.aborts.unwatch(signal, stop);
    settleError = await settle(cost);
  }
  return { ...decision, allowed: true, result, settleError };
}

/**
 * Renews a lease until `done` aborts, or rejects with a LeaseLostError. A lease is counted from when it was asked
 * for, which is no later than when Weir began it.
 */
async function keepLease(
  dispatcher: Dispatcher,
  admission: RenewRequest,
  { leaseMs, replayed }: Decision,
  askedAt: number,
  done: AbortSignal,
): Promise<void> {
  const intervalMs = Math.min(leaseMs * RENEWAL_SHARE, LONGEST_SLEEP_MS);
  let endsAt = askedAt + leaseMs;
  // A replayed decision tells of a lease that began earlier, and may be over.
  let renewAt = replayed ? askedAt : askedAt + intervalMs;
  for (;;) {
    await dispatcher.aborts.sleep(Math.max(0, renewAt - performance.now()), [done]);
    if (done.aborted) return;
    const now = performance.now();
    const options = { timeoutMs: Math.max(endsAt - now, LEAST_TRY_MS), signal: done };
    const reply = await dispatcher.call(OPERATIONS.renew, admission, options).catch((cause: unknown) => {
      if (done.aborted || performance.now() < endsAt) return undefined;
      throw new LeaseLostError("the lease ran out before Weir could renew it", { cause });
    });
    if (reply?.renewed) {
      endsAt = now + reply.leaseMs;
      renewAt = now + intervalMs;
    } else if (reply) {
      throw new LeaseLostError("the lease has run out, or its slot was freed by a reset or a settlement");
    } else {
      renewAt = Math.min(performance.now() + LEAST_TRY_MS, endsAt);
    }
  }
}
