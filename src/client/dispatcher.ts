import { status } from "@grpc/grpc-js";
import { OPERATIONS } from "../api/operations.js";
import { WeirError } from "../core/errors.js";
import type { CallOptions } from "./api.js";
import { Call, Pending, type Work } from "./call.js";
import { outcomeUnknown, type Fallback } from "./failures.js";
import { Link } from "./link.js";
import { Sender } from "./sender.js";
import { checkTimeout, type Settings } from "./settings.js";

/** Admits calls, gives each its deadline, and hands it to its sender. */
export class Dispatcher {
  readonly limits: Sender;
  readonly hits: Sender;
  private readonly link: Link;
  private readonly pending = new Pending((call) => this.timeoutOf(call));
  private readonly closing = new AbortController();
  private closed: Promise<void> | undefined;

  constructor(private readonly settings: Settings) {
    this.link = new Link(settings);
    this.limits = new Sender(OPERATIONS.allow, this.link, this.pending);
    this.hits = new Sender(OPERATIONS.hit, this.link, this.pending);
  }

  /** Throws at once if the call cannot be made. Otherwise it calls `resolve` or `reject`, later. */
  start<Result>(
    sender: Sender,
    work: Work,
    options: CallOptions | undefined,
    fallback: Fallback<Result> | undefined,
    resolve: (result: Result) => void,
    reject: (error: unknown) => void,
  ): void {
    const { pending, settings, link } = this;
    if (this.closed) throw new Error("the Weir client is closed");
    const signal = options?.signal;
    signal?.throwIfAborted();
    const timeoutMs = options?.timeoutMs === undefined ? settings.timeoutMs : checkTimeout(options.timeoutMs);
    const call = new Call(pending, work, performance.now() + timeoutMs, signal, fallback, resolve, reject);
    pending.add(call);
    // A call waits out a short outage, such as a restart. In a long one it would only hold up its caller.
    if (link.isDownFor(timeoutMs)) failSoon(call, link.unreachable());
    else if (pending.size > settings.maxPendingCalls) failSoon(call, this.tooMany());
    else sender.push(call);
  }

  /** Ends early if the signal aborts or the client closes. */
  sleep(ms: number, signal: AbortSignal | undefined): Promise<void> {
    return this.pending.aborts.sleep(ms, signal ? [this.closing.signal, signal] : [this.closing.signal]);
  }

  close(): Promise<void> {
    this.closing.abort();
    return (this.closed ??= this.pending.drain().then(() => {
      this.link.close();
      this.limits.close();
      this.hits.close();
    }));
  }

  private timeoutOf({ isSent }: Call): WeirError {
    const { link } = this;
    if (!isSent) {
      if (!link.connection) return link.unreachable();
      return new WeirError(
        "DEADLINE_PASSED",
        "the deadline passed before the call was sent; nothing was applied",
      );
    }
    const error = outcomeUnknown("no answer by the deadline", status.DEADLINE_EXCEEDED);
    link.consider(error);
    return error;
  }

  private tooMany(): WeirError {
    const message = `${this.settings.maxPendingCalls} calls are unanswered, which is maxPendingCalls; nothing was applied`;
    return new WeirError("NOT_SERVING", message, status.RESOURCE_EXHAUSTED);
  }
}

/** Not at once: a caller's loop would then never let the event loop turn, and so never see a recovery. */
function failSoon(call: Call, error: WeirError): void {
  setImmediate(() => call.fail(error));
}
