import type { IncomingMessage, ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { messageTooLarge } from "../api/codec.js";
import type { Context } from "../api/context.js";
import { MAX_MESSAGE_BYTES } from "../core/bounds.js";
import { Share } from "./budget.js";
import type { Shared } from "./connection.js";
import type { Endpoint } from "./endpoints.js";
import { errorReply, type Reply, type Translation } from "./http-protocol.js";
import { IncomingCall } from "./incoming-call.js";
import { ITEM_WEIGHT, SMALL_BYTES, type Flow, type Task } from "./scheduler.js";
import { FREE_BYTES } from "./unary-call.js";

const TICK_MS = 100;
/** A caller that reads none of a large reply for this long loses its connection. */
const UNREAD_MS = 30_000;

/** One HTTP/1.1 connection: its part of what the process has to give, and the writing of its replies. */
export class HttpConnection implements Flow {
  readonly incoming: Share;
  tasks: Task[] = [];
  served = 0;
  lastTurn = 0;
  turnTasks = 0;
  /** Its requests that have no reply yet. Only a caller that pipelines has more than one. */
  openCalls = 0;
  private readonly outgoing: Share;

  constructor(
    private readonly socket: Socket,
    readonly shared: Shared,
    private readonly server: { readonly isClosing: boolean },
  ) {
    this.incoming = new Share(shared.incoming);
    this.outgoing = new Share(shared.outgoing);
    socket.once("close", () => this.outgoing.add(-this.outgoing.heldBytes));
  }

  get canRun(): boolean {
    return this.outgoing.heldBytes === 0 || this.outgoing.hasRoomFor(0);
  }

  /** Node ends its own side as soon as the caller ends theirs. */
  get isGone(): boolean {
    return !this.socket.writable;
  }

  /** Takes from the budget for replies, or gives back. What is still held at the close is given back then. */
  addUnsent(weight: number): void {
    if (weight !== 0 && !this.socket.destroyed) this.outgoing.add(weight);
  }

  send(response: ServerResponse, { status, headers, body }: Reply): void {
    const bytes = Buffer.byteLength(body);
    const fields = ["content-length", String(bytes)];
    for (const name in headers) fields.push(name, headers[name]!);
    if (--this.openCalls === 0 && this.server.isClosing) fields.push("connection", "close");
    response.writeHead(status, fields);
    if (bytes <= FREE_BYTES) return void response.end(body);
    this.addUnsent(bytes);
    // At shutdown Node drops a connection whose reply has ended, even if that reply is not yet sent.
    response.setTimeout(UNREAD_MS).write(body, () => {
      this.addUnsent(-bytes);
      response.end();
    });
  }

  fail(response: ServerResponse, cause: unknown): void {
    this.send(response, errorReply(this.shared.observer.failed(cause)));
  }
}

/**
 * One request whose headers have been accepted. Like a gRPC call, it is read and run in the scheduler's
 * turns, and a large body stays with its sender until it has room. Most bodies come with their headers,
 * and those calls need no listener or timer.
 */
export class HttpCall extends IncomingCall<HttpConnection> {
  private readonly openedAt: number;
  private chunks: Buffer[] = [];
  private bufferedBytes = 0;
  private ticker: NodeJS.Timeout | undefined;
  private hasWaited = false;

  constructor(
    connection: HttpConnection,
    private readonly request: IncomingMessage,
    private readonly response: ServerResponse,
    private readonly endpoint: Endpoint,
    private readonly translation: Translation,
    context: Context,
  ) {
    super(connection, context);
    this.openedAt = connection.shared.observer.timed ? performance.now() : 0;
  }

  get isSmall(): boolean {
    return this.bufferedBytes <= SMALL_BYTES;
  }

  get nextBytes(): number {
    return this.bufferedBytes;
  }

  poll(): boolean {
    // A caller cancels by closing its connection, and that is read one turn after the request before it.
    if (!this.hasWaited) {
      this.hasWaited = true;
      this.connection.shared.scheduler.add(this);
      return false;
    }
    this.isScheduled = this.isLive() && (this.request.method === "GET" || this.pull());
    if (this.isReading && !(this.isScheduled && this.isSmall)) this.watch();
    return this.isScheduled;
  }

  run(): number {
    if (!this.isLive()) return 0;
    const { chunks, endpoint } = this;
    let weight = ITEM_WEIGHT + this.bufferedBytes;
    this.stopReading();
    try {
      const request = this.translation.read(chunks.length === 1 ? chunks[0]! : Buffer.concat(chunks));
      weight += ITEM_WEIGHT * endpoint.itemsIn(request);
      void this.reply(endpoint.run(request, this.context), weight > FREE_BYTES ? weight : 0);
    } catch (cause) {
      this.fail(cause);
    }
    return weight;
  }

  protected get isGone(): boolean {
    return this.connection.isGone;
  }

  protected get freeBytes(): number {
    return FREE_BYTES;
  }

  protected abandon(): void {
    this.connection.shared.observer.abandoned();
    this.stopReading();
  }

  protected fail(cause: unknown): void {
    this.stopReading();
    this.connection.fail(this.response, this.translation.reword?.(cause) ?? cause);
  }

  private async reply(answer: Promise<unknown>, unsentWeight: number): Promise<void> {
    const { connection } = this;
    connection.addUnsent(unsentWeight);
    try {
      connection.send(this.response, this.translation.write(await answer));
      connection.shared.observer.timed?.(this.endpoint.path, (performance.now() - this.openedAt) / 1000);
    } catch (cause) {
      this.fail(cause);
    }
    connection.addUnsent(-unsentWeight);
  }

  /** Reads what there is room for, and says whether that was the whole body. */
  private pull(): boolean {
    const { request } = this;
    const declared = request.headers["content-length"];
    const bytes = declared === undefined ? this.bufferedBytes + request.readableLength : Number(declared);
    if (bytes > MAX_MESSAGE_BYTES) {
      this.fail(messageTooLarge(declared === undefined ? "has more" : `has ${bytes}`));
      return false;
    }
    // A body that comes in chunks may grow to any size up to the bound.
    if (bytes > FREE_BYTES && !this.takeRoom(declared === undefined ? MAX_MESSAGE_BYTES : bytes)) {
      return false;
    }
    for (let chunk; (chunk = request.read() as Buffer | null);) {
      this.chunks.push(chunk);
      this.bufferedBytes += chunk.length;
    }
    return request.complete;
  }

  private watch(): void {
    if (this.ticker) return;
    this.ticker = setInterval(() => this.isLive(), TICK_MS).unref();
    this.request.on("readable", () => this.wake());
  }

  /** From now on, what comes is thrown away. */
  private stopReading(): void {
    this.isReading = false;
    this.chunks = [];
    this.room?.leave();
    if (this.ticker) {
      clearInterval(this.ticker);
      this.request.removeAllListeners("readable");
    }
    if (!this.request.complete) this.request.resume();
  }
}
