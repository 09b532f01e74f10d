import { encode } from "../api/codec.js";
import type { BatchOperation } from "../api/operations.js";
import { expected } from "../core/errors.js";
import type { Key } from "../core/key-bytes.js";
import { BatchStream, type Batch, type StreamListener } from "./batch-stream.js";
import type { Pending } from "./call.js";
import { Joint, Unary, type Call } from "./call.js";
import type { Connection } from "./connection.js";
import { KeyOrder } from "./key-order.js";
import type { Link } from "./link.js";

/** Fewer calls than this are not worth two messages. */
const LEAST_SPLIT_CALLS = 32;
/** This many of the longest requests are still far below the bound on a message. */
const MOST_BATCH_CALLS = 1000;
/** Calls past this stay queued, where a deadline or an abort can still stop them. */
const MOST_CALLS_OUT = 4000;

/** Sends one service's calls, so that those on one key are applied in the order in which they were made. */
export class Sender implements StreamListener {
  private queue: Call[] = [];
  private readonly order = new KeyOrder();
  private stream: BatchStream | undefined;
  private isFlushDue = false;

  constructor(
    private readonly operation: BatchOperation,
    private readonly link: Link,
    private readonly pending: Pending,
  ) {}

  push(call: Call): void {
    // While nothing can be sent, calls that have given up would pile up.
    if (this.queue.push(call) > 2 * this.pending.size + MOST_BATCH_CALLS) {
      this.queue = this.queue.filter(({ isSettled }) => !isSettled);
    }
    this.flushSoon();
  }

  close(): void {
    this.queue = [];
    this.stream?.close();
  }

  onDone({ followers }: Batch): void {
    for (const call of followers) void this.sendUnary(call);
    this.flushSoon();
  }

  onEnd(unapplied: readonly Batch[]): void {
    this.stream = undefined;
    const waiting = unapplied.flatMap(({ followers }) => followers.flatMap((call) => this.order.end(call)));
    const calls = unapplied.flatMap(({ calls, followers }) => [...calls, ...followers]);
    for (const call of calls) call.isSent = false;
    this.putBack(calls.concat(waiting));
  }

  private putBack(calls: Call[]): void {
    if (calls.length > 0) this.queue = calls.concat(this.queue);
    this.flushSoon();
  }

  /** What is called in one turn of the event loop travels together, and waits for nothing else. */
  private flushSoon(): void {
    if (this.isFlushDue || this.queue.length === 0) return;
    this.isFlushDue = true;
    setImmediate(this.flush);
  }

  private readonly flush = (): void => {
    const { connection } = this.link;
    if (!connection && this.pending.size > 0) return void this.link.connect().then(this.flush);
    // A new connection is not used until the old one is done with, or its calls could overtake.
    if (this.stream?.connection !== connection && this.stream?.callsOut === 0) this.stream.close();
    this.isFlushDue = false;
    const { stream } = this;
    if (!connection || (stream && (stream.connection !== connection || stream.callsOut >= MOST_CALLS_OUT))) {
      return;
    }
    this.sendNext(connection);
    this.flushSoon();
  };

  /** Sends one message, with at most half of the calls: Weir decides one half while the other is made here. */
  private sendNext(connection: Connection): void {
    const { queue, order } = this;
    const half = (queue.length + (this.stream?.callsOut ?? 0)) / 2;
    const most = Math.min(Math.max(half, LEAST_SPLIT_CALLS), MOST_BATCH_CALLS);
    const now = performance.now();
    const calls: Call[] = [];
    const followers: Call<Unary>[] = [];
    let message: Buffer | undefined;
    let taken = 0;
    for (; taken < queue.length && calls.length < most && !message; taken++) {
      const call = queue[taken]!;
      const { work } = call;
      if (work instanceof Joint && calls.length + followers.length > 0) break;
      if (!call.isLiveAt(now) || order.holds(call)) continue;
      if (work instanceof Unary) {
        order.begin(call);
        followers.push(call as Call<Unary>);
      } else {
        if (work instanceof Joint) message = work.message;
        calls.push(call);
      }
    }
    queue.splice(0, taken);

    if (calls.length > 0) {
      message ??= encode(this.operation.input, {
        requests: calls.map(({ work }) => work as Key),
        allOrNothing: false,
      });
      (this.stream ??= new BatchStream(connection, this.operation, this.link, this)).send(calls, message);
    }
    const last = this.stream?.batches.at(-1);
    for (const call of followers) {
      if (last) last.followers.push(call);
      else void this.sendUnary(call);
    }
  }

  private async sendUnary(call: Call<Unary>): Promise<void> {
    while (!call.isSettled) {
      const { connection } = this.link;
      await (connection ? this.attempt(call, connection) : this.link.connect());
    }
    this.putBack(this.order.end(call));
  }

  /** Settles the call, unless its connection went away before taking it. */
  private async attempt(call: Call<Unary>, connection: Connection): Promise<void> {
    const now = performance.now();
    if (!call.isLiveAt(now)) return;
    call.isSent = true;
    try {
      call.succeed(await connection.call(call.work.method, call.work.request, call.deadline - now));
    } catch (cause) {
      const error = expected(cause);
      call.isSent = error.reason !== "NOT_SERVING" || connection.isReady;
      if (!call.isSent) return;
      this.link.consider(error);
      call.fail(error);
    }
  }
}
