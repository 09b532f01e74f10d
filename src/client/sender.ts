import type { Method } from "../api/operations.js";
import { RECEIPT_MS } from "../core/bounds.js";
import { WeirError } from "../core/errors.js";
import type { Key } from "../core/key-bytes.js";
import type { CallOptions } from "./api.js";
import { Call, isRepeatable, Pending, Whole, type Deadlines } from "./call.js";
import { Code, outcomeUnknown, type Fallback } from "./failures.js";
import { Link, type LinkListener } from "./link.js";
import { pack, type Parcel } from "./parcel.js";
import type { Pipeline } from "./pipeline.js";
import type { Settings } from "./settings.js";
import { MOST_WRITE_ITEMS, weightOf } from "./weights.js";

/** Fewer items than this are not worth two writes. */
const LEAST_SPLIT_ITEMS = 32;
/** The pause before a retry starts at the first, and doubles while the failures go on. */
const LEAST_PAUSE_MS = 10;
const MOST_PAUSE_MS = 250;
/** A call that was sent again after its receipt had expired would be applied twice. */
const LONGEST_RETRY_MS = RECEIPT_MS - 60_000;

/**
 * Takes calls, and sends them so that those on one key are applied in the order in which they were made.
 *
 * A pipeline keeps its own order, but two may lead to different nodes. So a key has unsettled calls on at most
 * one pipeline. While an old pipeline has some, later calls on that key are held, and other keys go by. On
 * each key, the calls that were sent come first, then those in `paused`, in `held`, and last in `queue`.
 */
export class Sender implements LinkListener, Deadlines {
  private readonly pending = new Pending(this);
  private readonly link: Link;
  private queue: Call[] = [];
  private held: Call[] = [];
  /** Calls whose last try failed, and that will be sent again after a pause. */
  private readonly paused: Call[] = [];
  private pauseMs = LEAST_PAUSE_MS;
  private resumedAt = -Infinity;
  /** The keys of old pipelines' calls, and of the paused and held ones. Unset when it has to be worked out again. */
  private heldKeys: Set<string> | undefined;
  /** Those that calls were sent on and that have not ended, and the one that was used last. */
  private readonly pipelines = new Set<Pipeline>();
  private newest: Pipeline | undefined;
  private isFlushDue = false;

  constructor(
    path: string,
    private readonly settings: Settings,
  ) {
    this.link = new Link(path, settings, this);
  }

  /** Calls `resolve` or `reject`, later. The options must be valid. */
  start<Result>(
    method: Method,
    request: Key | Whole,
    options: CallOptions | undefined,
    fallback: Fallback<Result> | undefined,
    resolve: (result: Result) => void,
    reject: (error: unknown) => void,
  ): Call {
    const { pending } = this;
    let timeoutMs = options?.timeoutMs ?? this.settings.timeoutMs;
    if (timeoutMs && timeoutMs > LONGEST_RETRY_MS && isRepeatable(request)) timeoutMs = LONGEST_RETRY_MS;
    const timeout = pending.timeoutOf(timeoutMs);
    const call = new Call(pending, method, request, timeout, options?.signal, fallback, resolve, reject);
    pending.add(call);
    this.enqueue(call);
    return call;
  }

  /** Resolves once the calls already made are settled. */
  async close(): Promise<void> {
    await this.pending.drain();
    this.link.close();
    for (const { connection } of this.pipelines) connection.close();
  }

  isWorthWaitingFor({ pipeline }: Call): boolean {
    return pipeline ? pipeline.state!.clustered && pipeline.isAnswering : this.link.reachesCluster;
  }

  expire(call: Call): void {
    if (call.pipeline) call.fail(outcomeUnknown("no answer by the deadline", Code.DEADLINE_EXCEEDED));
    else call.fail(this.link.failUnsent());
  }

  hasCalls(): boolean {
    return this.pending.size > 0;
  }

  onRenewal(): void {
    this.flush();
  }

  onRefusal(error: WeirError): void {
    for (const call of [...this.held.splice(0), ...this.queue.splice(0)]) call.fail(error);
  }

  onProgress(pipeline: Pipeline): void {
    if (pipeline !== this.newest) this.requeue([]);
    this.flushSoon();
  }

  onRetry(call: Call): void {
    this.requeue([]);
    if (this.paused.push(call) > 1) return;
    const isStillFailing = performance.now() - this.resumedAt < 2 * MOST_PAUSE_MS;
    this.pauseMs = isStillFailing ? Math.min(2 * this.pauseMs, MOST_PAUSE_MS) : LEAST_PAUSE_MS;
    setTimeout(this.resume, this.pauseMs * (1 - Math.random() / 2)).unref();
  }

  onEnd(pipeline: Pipeline, unapplied: Call[]): void {
    if (!this.pipelines.delete(pipeline)) return;
    this.requeue(unapplied);
    this.flushSoon();
  }

  private enqueue(call: Call): void {
    const { pending, settings, link } = this;
    // A call waits out a short outage, such as a restart. In a long one it would only hold up its caller.
    if (link.isDownFor(call.timeout.ms)) return failSoon(call, link.failUnsent());
    if (pending.size > settings.maxPendingCalls) return failSoon(call, this.tooMany());
    // While nothing can be sent, calls that have given up would pile up.
    if (this.queue.push(call) > 2 * pending.size + MOST_WRITE_ITEMS) {
      this.queue = this.queue.filter(({ isSettled }) => !isSettled);
    }
    if (this.isFlushDue) return;
    link.pipeline(); // If there is none, the search for it need not wait for the end of this turn.
    this.flushSoon();
  }

  private readonly resume = (): void => {
    this.resumedAt = performance.now();
    this.requeue(this.paused.splice(0));
    this.flushSoon();
  };

  /** Puts these calls, and then the held ones, back at the head of the queue, to be looked at again. */
  private requeue(calls: Call[]): void {
    if (calls.length + this.held.length > 0) this.queue = calls.concat(this.held.splice(0), this.queue);
    this.heldKeys = undefined;
  }

  /** What is called in one turn of the event loop travels together, and waits for nothing else. */
  private flushSoon(): void {
    if (this.isFlushDue || this.queue.length === 0) return;
    this.isFlushDue = true;
    setImmediate(() => {
      this.isFlushDue = false;
      this.flush();
    });
  }

  /** Sends at most half of the calls in hand: Weir decides one half while the other is made here. */
  private flush(): void {
    if (!this.hasCalls()) return void (this.queue = []);
    const pipeline = this.link.pipeline();
    if (!pipeline) return;
    if (pipeline !== this.newest) {
      this.pipelines.add((this.newest = pipeline));
      this.requeue([]);
    }
    const share = Math.max(Math.ceil((this.queue.length + pipeline.callsOut) / 2), LEAST_SPLIT_ITEMS);
    for (let left = share; left > 0 && this.queue.length > 0; left -= MOST_WRITE_ITEMS) {
      if (!pipeline.hasRoom) return;
      const calls = this.take(Math.min(left, MOST_WRITE_ITEMS));
      if (calls.length === 0) return;
      if (!pipeline.send(pack(calls, pipeline.state!.clustered), this.timeoutMsOf)) {
        this.requeue(calls);
        break;
      }
    }
    this.flushSoon();
  }

  /** Takes calls with about this many items off the queue, and moves those that must wait to `held`. */
  private take(items: number): Call[] {
    const { queue } = this;
    const heldKeys = (this.heldKeys ??= this.keysInUseElsewhere());
    const calls: Call[] = [];
    let index = 0;
    for (let left = items, room = MOST_WRITE_ITEMS; index < queue.length && left > 0; index++) {
      const call = queue[index]!;
      if (call.isSettled) continue;
      if (heldKeys.size > 0 && call.names().some((key) => heldKeys.has(key))) {
        // A joint check that waits for one of its keys holds up the others too.
        for (const key of call.names()) heldKeys.add(key);
        this.held.push(call);
        continue;
      }
      left -= call.request instanceof Whole ? Math.max(1, call.request.keys.length) : 1;
      room -= weightOf(call);
      if ((left < 0 || room < 0) && calls.length > 0) break;
      calls.push(call);
    }
    queue.splice(0, index);
    return calls;
  }

  private keysInUseElsewhere(): Set<string> {
    const old = [...this.pipelines].filter((pipeline) => pipeline !== this.newest);
    const calls = [...old.flatMap((pipeline) => pipeline.unsettled()), ...this.paused];
    return new Set(calls.flatMap((call) => call.names()));
  }

  /** Weir drops a request that nobody waits for any longer, so a failover does not charge it late. */
  private readonly timeoutMsOf = ({ calls }: Parcel): number => {
    const now = performance.now();
    let longestMs = 1;
    let last: Call | undefined;
    for (const call of calls) {
      if (call.timeout !== last?.timeout) longestMs = Math.max(longestMs, this.pending.msLeft(call, now));
      last = call;
    }
    return Math.ceil(longestMs);
  };

  private tooMany(): WeirError {
    const message = `${this.settings.maxPendingCalls} calls are unanswered, which is maxPendingCalls; nothing was applied`;
    return new WeirError("NOT_SERVING", message, Code.RESOURCE_EXHAUSTED);
  }
}

/** Not at once: a caller's loop would then never let the event loop turn, and so never see a recovery. */
function failSoon(call: Call, error: WeirError): void {
  setImmediate(() => call.fail(error));
}
