import { randomUUID } from "node:crypto";
import type { AllowRequest } from "../../generated/weir/v1/rate_limiter.js";
import { OPERATIONS } from "../api/operations.js";
import { MAX_WAIT_MS } from "../core/bounds.js";
import { WeirError } from "../core/errors.js";
import type { CheckOptions, Decision } from "./api.js";
import type { Dispatcher } from "./dispatcher.js";
import { withOwnId } from "./requests.js";

/** A check that could not be booked asks again this often, since a refund or a new limit can shorten its wait. */
const LONGEST_SLEEP_MS = 10_000;

interface Sleeper {
  readonly bookedAtMs: number;
  /** Resolves when it and all who are ahead of it have woken. */
  readonly awake: Promise<unknown>;
}

/**
 * Checks that wait for their turn. Weir books each behind the last, and the caller sleeps until its booked time.
 * A caller who gives up is never told that it was allowed, so whatever it was charged is given back.
 */
export class Turns {
  /** The last sleeper under each limit, while there is one. */
  private readonly lastSleepers = new Map<string, Sleeper>();

  constructor(private readonly dispatcher: Dispatcher) {}

  /** Waits for as long as it takes. It asks again after an outage, and while the wait is too long to book. */
  async waitFor(check: AllowRequest, options: CheckOptions | undefined): Promise<Decision> {
    if (check.rules.some(({ leaseMs }) => leaseMs > 0)) {
      throw new WeirError(
        "INVALID_FIELD",
        "acquire cannot book a slot under a concurrency rule: use withReservation",
      );
    }
    const request = { ...check, maxWaitMs: MAX_WAIT_MS };
    const signals = this.signalsOf(options);
    for (;;) {
      const decision = await this.take(request, options);
      if (decision.allowed) return decision;
      if (decision.exceedsLimit) {
        const message = `the cost is above the limit of ${decision.limit!}, or a bucket's burst, and can never pass`;
        throw new WeirError("INVALID_FIELD", message);
      }
      // Without the jitter, all who were refused together would come back together.
      const waitMs = Math.min(decision.retryAfterMs, LONGEST_SLEEP_MS);
      await this.dispatcher.aborts.sleep(waitMs + Math.random() * (10 + waitMs / 10), signals);
      for (const signal of signals) signal.throwIfAborted();
    }
  }

  /** Makes one call. If that books the check, it sleeps until the booked time. */
  async take(request: AllowRequest, options: CheckOptions | undefined): Promise<Decision> {
    const decision = await this.decide(request, options);
    if (!decision.allowed) return decision;
    const signals = this.signalsOf(options);
    if (request.maxWaitMs > 0) await this.sleep(request, decision, signals);
    // A client that is closing lets a check finish if it has no need to wait.
    const stop = decision.waitMs > 0 ? signals.find(({ aborted }) => aborted) : options?.signal;
    if (!stop?.aborted) return decision;
    this.giveBack(request, decision);
    throw stop.reason;
  }

  /** An abort rejects at once. If Weir may have the call, the call goes on, to learn what to give back. */
  private decide(request: AllowRequest, options: CheckOptions = {}): Promise<Decision> {
    const { dispatcher } = this;
    const { signal, timeoutMs } = options;
    return new Promise((resolve, reject) => {
      const waiter = {
        abort(reason: unknown): void {
          onError(reason);
          if (!call.mayBeApplied) call.abort(reason);
        },
      };
      const onDecision = (decision: Decision): void => {
        if (signal) dispatcher.aborts.unwatch(signal, waiter);
        if (signal?.aborted) this.giveBack(request, decision);
        else resolve(decision);
      };
      const onError = (error: unknown): void => {
        if (signal) dispatcher.aborts.unwatch(signal, waiter);
        // eslint-disable-next-line @typescript-eslint/prefer-promise-reject-errors -- it may be a signal's reason
        reject(error);
      };
      const fallback = dispatcher.fallbackFor(options);
      const { caller } = dispatcher.senders;
      const call = caller.start(OPERATIONS.allow, request, { timeoutMs }, fallback, onDecision, onError);
      if (signal) dispatcher.aborts.watch(signal, waiter);
    });
  }

  /**
   * Replies take unequal times to come, so timers alone would wake neighbours out of order. A sleeper therefore
   * also waits for the one ahead of it, unless it is giving up.
   */
  private async sleep(
    request: AllowRequest,
    decision: Decision,
    signals: readonly AbortSignal[],
  ): Promise<void> {
    const { lastSleepers } = this;
    const { timestampMs: bookedAtMs, waitMs } = decision;
    const name = JSON.stringify([
      request.namespace,
      request.key,
      request.policy,
      request.windowMs,
      request.rules,
    ]);
    const last = lastSleepers.get(name);
    const ahead = last && last.bookedAtMs <= bookedAtMs ? last.awake : undefined;
    const slept = waitMs > 0 ? this.dispatcher.aborts.sleep(waitMs, signals) : undefined;
    const sleeper = { bookedAtMs, awake: Promise.all([ahead, slept]).then(forget) };
    function forget(): void {
      if (lastSleepers.get(name) === sleeper) lastSleepers.delete(name);
    }
    // A replayed decision has the wait that the first try was given, and some of that has already passed. Its
    // sleeper therefore wakes late, and later ones must not wait for it.
    if (!decision.replayed) lastSleepers.set(name, sleeper);
    await slept;
    if (!signals.some(({ aborted }) => aborted)) await sleeper.awake;
  }

  /** Nobody waits for this. If it fails, the charge stands, which lets less through and never more. */
  private giveBack(request: AllowRequest, decision: Decision): void {
    const wasCharged = decision.allowed && !decision.shadowDenied && decision.limit !== undefined;
    if (!wasCharged) return;
    const { key, namespace, policy, windowMs, rules, cost, requestId } = request;
    const refund = withOwnId({
      key,
      namespace,
      policy,
      windowMs,
      rules,
      cost,
      admittedAtMs: decision.timestampMs,
      newest: false,
      wholeRequest: true,
      requestId: requestId || randomUUID(),
    });
    const calls: Promise<unknown>[] = [this.dispatcher.call(OPERATIONS.refund, refund)];
    if (decision.leaseMs > 0) {
      calls.push(this.dispatcher.call(OPERATIONS.settle, { key, namespace, requestId }));
    }
    void Promise.allSettled(calls);
  }

  private signalsOf(options: CheckOptions | undefined): AbortSignal[] {
    const { closing } = this.dispatcher;
    return options?.signal ? [options.signal, closing] : [closing];
  }
}
