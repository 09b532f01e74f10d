import type { Metadata } from "@grpc/grpc-js";
import { encode } from "../api/codec.js";
import { deadlinePassed, isLate } from "../api/context.js";
import { toStatus, withReplyCount } from "../api/status.js";
import { MAX_UNSENT_ITEMS } from "../core/bounds.js";
import type { Access } from "./access.js";
import type { Endpoint } from "./endpoints.js";
import type { Observer } from "./observer.js";
import type { RawCall } from "./transport-status.js";
import { deadlineOf, ignore, OK, takeOverStatus, type Status } from "./transport-status.js";

/** After this many items a stream lets other callers have a turn. */
const ITEMS_PER_TURN = 1024;
/** A group is run when it has no room for more, or else when the turn or the stream ends. */
const GROUP_ITEMS = 128;
/** What a message costs by itself, in items. */
const MESSAGE_ITEMS = 3;
/** Timing every message would slow a stream of small ones. */
const TIMED_ONE_IN = 16;

/** Messages that came one after another, and are answered together. */
class Group {
  readonly requests: unknown[] = [];
  /** When each of its timed messages came. */
  readonly timedAt: number[] = [];
  items = 0;
  replies: Buffer[] | undefined;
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

  private gathering = new Group();
  /** Run and not yet sent, oldest first. */
  private readonly groups: Group[] = [];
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

  /** Stops reading. Every message that was read still gets its reply, so the others were not applied. */
  end(status: Status): void {
    if (this.status) return;
    this.status = status;
    this.runGroup();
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
    if (isLate({ deadline: this.deadline })) {
      return this.end(toStatus(this.observer.failed(deadlinePassed())));
    }
    const request = this.endpoint.decode(message);
    // Bytes count as well as items: a message can be long and still hold few.
    this.gather(request, MESSAGE_ITEMS + (message.length >> 10) + this.endpoint.itemsIn(request));
    this.read();
  }

  private gather(request: unknown, items: number): void {
    if (this.gathering.items + items > GROUP_ITEMS) this.runGroup();
    const group = this.gathering;
    if (this.messages++ % TIMED_ONE_IN === 0 && this.observer.timed) group.timedAt.push(performance.now());
    group.requests.push(request);
    group.items += items;
    if (group.items >= GROUP_ITEMS) this.runGroup();

    if (this.turnItems === 0) setImmediate(this.endTurn);
    this.turnItems += items;
    this.unsentItems += items;
  }

  private readonly endTurn = (): void => {
    this.runGroup();
    this.turnItems = 0;
    this.read();
  };

  private runGroup(): void {
    const group = this.gathering;
    if (group.items === 0) return;
    this.gathering = new Group();
    this.groups.push(group);
    const { endpoint, deadline } = this;
    void Promise.all(group.requests.map((request) => endpoint.run(request, { deadline }))).then((replies) => {
      group.replies = replies.map((reply) => encode(endpoint, reply));
      this.send();
    });
  }

  private send(): void {
    const { groups, call, observer, status, messages } = this;
    while (groups[0]?.replies) {
      const { replies, items, timedAt } = groups.shift()!;
      const last = replies!.pop()!;
      for (const reply of replies!) call.sendMessage(reply, ignore);
      call.sendMessage(last, () => {
        this.unsentItems -= items;
        this.read();
      });
      for (const at of timedAt) observer.timed!(this.endpoint.path, (performance.now() - at) / 1000);
    }
    if (status && groups.length === 0) {
      this.sendStatus({ ...status, metadata: withReplyCount(status.metadata, messages) });
    }
  }
}
