import type { Metadata } from "@grpc/grpc-js";
import { MAX_UNSENT_ITEMS } from "../core/bounds.js";
import { deadlinePassed } from "../routing/gate.js";
import { toStatus, withReplyCount } from "../wire/status.js";
import type { Access } from "./access.js";
import type { Endpoint, Observer, RawCall } from "./endpoint.js";
import { deadlineOf, OK, takeOverStatus, type Status } from "./transport-status.js";

/** After this many items a stream lets other callers have a turn. */
const ITEMS_PER_TURN = 1024;
/** What a message costs by itself, in items. */
const MESSAGE_ITEMS = 3;
/** Timing every message would slow a stream of small ones. */
const TIMED_ONE_IN = 16;

interface Reply {
  readonly items: number;
  readonly startedAt: number | undefined;
  message: Buffer | undefined;
  next: Reply | undefined;
}

/**
 * Answers each message of a stream with one, in order. It reads ahead while replies wait for the journal,
 * and writes without waiting for the write before, so that many share a commit and a system call. It stops
 * reading while too many items are unsent, so a caller that never reads holds little.
 */
export class StreamCall {
  private readonly deadline: number;
  private readonly sendStatus: (status: Status) => void;
  private metadata!: Metadata;
  private accessVersion = -1;

  private oldest: Reply | undefined;
  private newest: Reply | undefined;
  private messages = 0;
  private unsentItems = 0;
  private turnItems = 0;
  private isReadPending = false;
  private isReading = false;
  /** Set once nothing more will be read. It is sent after the last reply. */
  private status: Status | undefined;

  constructor(
    private readonly call: RawCall,
    private readonly endpoint: Endpoint,
    private readonly access: Access,
    private readonly observer: Observer,
  ) {
    this.deadline = deadlineOf(call);
    this.sendStatus = takeOverStatus(call, this.deadline, observer, (status) => this.end(status));
  }

  start(onClose: () => void): void {
    this.call.start({
      onReceiveMetadata: (metadata) => {
        this.metadata = metadata;
        if (this.isAuthorized()) this.read();
      },
      onReceiveMessage: (message: Buffer) => this.receive(message),
      onReceiveHalfClose: () => this.end(OK),
      onCancel: () => {
        this.status ??= OK;
        onClose();
      },
    });
  }

  /** Stops reading. Every message that was run still gets its reply, so the others were not applied. */
  end(status: Status): void {
    if (this.status) return;
    this.status = status;
    this.send();
  }

  /** A token that is taken out of its file loses its open streams too. */
  private isAuthorized(): boolean {
    if (this.accessVersion === this.access.version) return true;
    this.accessVersion = this.access.version;
    const refusal = this.access.refusalOf(this.endpoint.role, this.metadata);
    if (refusal) this.end(toStatus(this.observer.failed(refusal)));
    return !refusal;
  }

  /** `startRead` delivers a message that is already there before it returns: hence a loop, not recursion. */
  private read(): void {
    if (this.isReading) return;
    this.isReading = true;
    while (
      !this.isReadPending &&
      !this.status &&
      this.turnItems < ITEMS_PER_TURN &&
      this.unsentItems < MAX_UNSENT_ITEMS
    ) {
      this.isReadPending = true;
      this.call.startRead();
    }
    this.isReading = false;
  }

  private receive(message: Buffer): void {
    this.isReadPending = false;
    if (this.status || !this.isAuthorized()) return;
    if (this.deadline !== Infinity && Date.now() >= this.deadline) {
      return this.end(toStatus(this.observer.failed(deadlinePassed())));
    }
    const { endpoint, observer } = this;
    const startedAt = this.messages++ % TIMED_ONE_IN === 0 && observer.timed ? performance.now() : undefined;
    // Bytes count as well as items: a message can be long and still hold few.
    let items = MESSAGE_ITEMS + (message.length >> 10);
    let response: Promise<unknown>;
    try {
      const request = endpoint.decode(message);
      items += endpoint.stream!.itemsIn(request);
      response = endpoint.run(request, this.deadline);
    } catch (cause) {
      response = Promise.resolve(this.failed(cause));
    }
    const reply: Reply = { items, startedAt, message: undefined, next: undefined };
    this.enqueue(reply);
    response.then(
      (value) => this.complete(reply, value),
      (cause: unknown) => this.complete(reply, this.failed(cause)),
    );
    this.read();
  }

  private enqueue(reply: Reply): void {
    if (this.newest) this.newest.next = reply;
    else this.oldest = reply;
    this.newest = reply;
    this.unsentItems += reply.items;
    if (this.turnItems === 0) setImmediate(this.startTurn);
    this.turnItems += reply.items;
  }

  private readonly startTurn = (): void => {
    this.turnItems = 0;
    this.read();
  };

  private failed(cause: unknown): unknown {
    return this.endpoint.stream!.failed(this.observer.failed(cause));
  }

  private complete(reply: Reply, response: unknown): void {
    try {
      reply.message = this.endpoint.encode(response);
    } catch (cause) {
      reply.message = this.endpoint.encode(this.failed(cause));
    }
    this.send();
  }

  private send(): void {
    for (let reply; (reply = this.oldest)?.message; this.oldest = reply.next) {
      const { items, startedAt } = reply;
      this.call.sendMessage(reply.message, () => {
        this.unsentItems -= items;
        this.read();
      });
      if (startedAt !== undefined) {
        this.observer.timed?.(this.endpoint.path, (performance.now() - startedAt) / 1000);
      }
    }
    if (this.oldest) return;
    this.newest = undefined;
    const { status, messages } = this;
    if (status) this.sendStatus({ ...status, metadata: withReplyCount(status.metadata, messages) });
  }
}
