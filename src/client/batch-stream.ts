import type { ClientDuplexStream, StatusObject } from "@grpc/grpc-js";
import type { Answers, BatchOperation } from "../api/operations.js";
import { replyCountOf } from "../api/status.js";
import { WeirError } from "../core/errors.js";
import { Joint, type Call, type Unary } from "./call.js";
import type { Connection } from "./connection.js";
import { errorOf, outcomeUnknown } from "./failures.js";
import type { Link } from "./link.js";

/** An open stream keeps its process alive, so it is closed once it has been of no use for this long. */
const IDLE_MS = 100;

/** The calls of one message. */
export interface Batch {
  readonly calls: readonly Call[];
  /** Unary calls that go out once it has been answered. */
  readonly followers: Call<Unary>[];
}

export interface StreamListener {
  /** Each of the batch's calls has been settled. */
  onDone(batch: Batch): void;
  /** These batches were not applied, and can be sent again. */
  onEnd(unapplied: readonly Batch[]): void;
}

/** One stream, and the batches on it that await their replies, which come in order. */
export class BatchStream {
  readonly batches: Batch[] = [];
  callsOut = 0;
  private readonly stream: ClientDuplexStream<Buffer, Answers>;
  private readonly idleTimer = setInterval(() => this.closeIfIdle(), IDLE_MS).unref();
  private replies = 0;
  private wasUsed = false;
  private hasEnded = false;

  constructor(
    readonly connection: Connection,
    operation: BatchOperation,
    private readonly link: Link,
    private readonly listener: StreamListener,
  ) {
    this.stream = connection.openStream(operation);
    this.stream.on("data", (reply: Answers) => this.receive(reply));
    this.stream.on("error", () => undefined); // The status says the same.
    this.stream.on("status", (status: StatusObject) => this.end(status));
  }

  send(calls: readonly Call[], message: Buffer): void {
    for (const call of calls) call.isSent = true;
    this.batches.push({ calls, followers: [] });
    this.callsOut += calls.length;
    this.wasUsed = true;
    this.stream.write(message);
  }

  close(): void {
    this.finish(outcomeUnknown("the stream was closed"));
    this.stream.cancel();
  }

  private receive(reply: Answers): void {
    const batch = this.batches.shift();
    if (!batch) return;
    const { calls } = batch;
    this.replies++;
    this.callsOut -= calls.length;
    const isJoint = calls[0]!.work instanceof Joint;
    for (let index = 0; index < calls.length; index++) {
      const response = isJoint ? reply : reply.responses[index];
      const failure = reply.error ?? response?.error;
      if (failure) this.fail(calls[index]!, WeirError.from(failure));
      else if (response) calls[index]!.succeed(response);
      else calls[index]!.fail(outcomeUnknown("the reply is too short"));
    }
    this.listener.onDone(batch);
  }

  private fail(call: Call, error: WeirError): void {
    this.link.consider(error);
    call.fail(error);
  }

  private end(status: StatusObject): void {
    if (this.hasEnded) return;
    while (this.stream.readableLength > 0) this.stream.read(); // Replies that are still buffered become "data" events.
    const error = errorOf(status, this.connection.address);
    if (error.reason !== "NOT_SERVING") return this.finish(error);
    // A server that is stopping has answered everything that it applied.
    this.link.lose(this.connection);
    const dropped = Math.max(0, replyCountOf(status) - this.replies);
    this.finish(outcomeUnknown("the reply was lost as the server stopped"), this.batches.splice(dropped));
  }

  private closeIfIdle(): void {
    if (!this.wasUsed && this.batches.every(({ calls }) => calls.every((call) => call.isSettled))) {
      this.close();
    }
    this.wasUsed = false;
  }

  private finish(error: WeirError, unapplied: readonly Batch[] = []): void {
    this.hasEnded = true;
    clearInterval(this.idleTimer);
    for (const batch of this.batches.splice(0)) {
      for (const call of batch.calls) call.fail(error);
      this.listener.onDone(batch);
    }
    this.listener.onEnd(unapplied);
  }
}
