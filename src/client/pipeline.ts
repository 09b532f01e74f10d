import { constants, type ClientHttp2Stream, type IncomingHttpHeaders } from "node:http2";
import { PipelineRequest, PipelineResponse, type NodeState } from "../../generated/weir/v1/pipeline.js";
import { decode, encodeFrames } from "../api/codec.js";
import { MessageReader } from "../api/message-reader.js";
import { PROBE } from "../api/operations.js";
import { REPLIES_KEY } from "../api/status.js";
import { MAX_MESSAGE_BYTES } from "../core/bounds.js";
import { messageOf, WeirError, type Reason } from "../core/errors.js";
import { isRepeatable, type Call } from "./call.js";
import type { Connection } from "./connection.js";
import { endingOf, isTransient, outcomeUnknown } from "./failures.js";
import { Parcel, type Outcomes } from "./parcel.js";

/** Proxies cut a stream off by size and by age: nginx's default is 1 MiB. A pipeline takes no calls past these. */
const MOST_BYTES = 1_000_000;
const MOST_AGE_MS = 800;
/** The next is opened at these, so that it is ready in time. */
const RENEWAL_BYTES = 950_000;
const RENEWAL_AGE_MS = 500;
/** Past this, calls stay with the sender, where a deadline or an abort can still stop them. */
const MOST_UNWRITTEN_BYTES = 64 * 1024;
/** The bound is on requests. A reply full of errors, or of long keys with their series, can be larger. */
const MOST_REPLY_BYTES = 16 * MAX_MESSAGE_BYTES;

/** Silence is counted in these steps and not read off a clock, so that a stall of this process adds only one. */
const STEP_MS = 200;
const PROBE_AFTER_MS = 400;
const DOUBT_AFTER_MS = 1400;
const GIVE_UP_AFTER_MS = 5000;

const PROBE_ID = 0;
const PROBE_FRAME = encodeFrames(PipelineRequest, [
  PipelineRequest.create({ id: PROBE_ID, method: PROBE.path }),
]);

export interface PipelineListener {
  /** Whether any call waits, on this pipeline or for one. */
  hasCalls(): boolean;
  /** Some of its calls may have been settled, or it may have room for more. */
  onProgress(pipeline: Pipeline): void;
  /** This call's try has failed. It has an id, and so can be sent again. */
  onRetry(call: Call): void;
  /** Its calls have been settled or handed back, except for these, which were not applied and can be sent again. */
  onEnd(pipeline: Pipeline, unapplied: Call[]): void;
}

/**
 * One short-lived gRPC stream, and the calls on it that await their answers. Weir runs them in the order sent,
 * and answers in any order.
 *
 * It opens with a probe, whose answer is its greeting, and carries no call until that has come. So a dead
 * node, or a connection that the network has forgotten, costs no call. It probes again whenever calls wait in
 * silence. Unlike an HTTP/2 ping, a probe goes through a proxy to the node itself.
 */
export class Pipeline implements Outcomes {
  private readonly greet = Promise.withResolvers<NodeState>();
  /** Rejects with a WeirError if the stream ends first. */
  readonly greeting: Promise<NodeState> = this.greet.promise;
  /** What the node last said of itself. */
  state: NodeState | undefined;
  callsOut = 0;
  private readonly stream: ClientHttp2Stream;
  private readonly reader = new MessageReader(false);
  private readonly parcels = new Map<number, Parcel>();
  private readonly timer = setInterval(() => this.step(), STEP_MS).unref();
  /** The response's headers, and then its trailers too. */
  private headers: IncomingHttpHeaders = {};
  private greetedAt = 0;
  private lastId = PROBE_ID;
  private sentBytes = 0;
  private replies = 0;
  private silentMs = 0;
  private isRetired = false;
  private hasEnded = false;

  constructor(
    readonly connection: Connection,
    path: string,
    private readonly listener: PipelineListener,
  ) {
    const keep = (headers: IncomingHttpHeaders): void =>
      void (this.headers = { ...this.headers, ...headers });
    this.stream = connection
      .request(path)
      .on("response", keep)
      .on("trailers", keep)
      .on("data", (chunk: Buffer) => this.receive(chunk))
      .on("drain", () => listener.onProgress(this))
      .on("error", () => undefined) // It closes next, and its connection has the cause.
      .on("end", () => this.onEnding())
      .on("close", () => this.onEnding());
    this.stream.write(PROBE_FRAME);
  }

  /** Whether it takes calls. */
  get isOpen(): boolean {
    return !this.isRetired && !this.hasEnded && performance.now() - this.greetedAt < MOST_AGE_MS;
  }

  /** Whether the next one should be opened now. */
  get isNearlySpent(): boolean {
    return (
      !this.isOpen || this.sentBytes > RENEWAL_BYTES || performance.now() - this.greetedAt > RENEWAL_AGE_MS
    );
  }

  get hasRoom(): boolean {
    return this.stream.writableLength < MOST_UNWRITTEN_BYTES;
  }

  /** Whether the node is known to be alive, however long it keeps some calls waiting. */
  get isAnswering(): boolean {
    return this.silentMs < DOUBT_AFTER_MS;
  }

  /** The calls that were sent and are not yet settled, in the order in which Weir runs them. */
  unsettled(): Call[] {
    return [...this.parcels.values()].flatMap(({ calls }) => calls.filter(this.isWaitingHere));
  }

  /** Sends all of the parcels. If they would make the stream too long, it sends none, retires and returns false. */
  send(parcels: readonly Parcel[], timeoutMsOf: (parcel: Parcel) => number): boolean {
    for (const parcel of parcels) {
      parcel.id = ++this.lastId;
      parcel.timeoutMs = timeoutMsOf(parcel);
    }
    const frames = encodeFrames(Parcel, parcels);
    if (this.sentBytes > 0 && this.sentBytes + frames.length > MOST_BYTES) {
      this.retire();
      return false;
    }
    for (const parcel of parcels) {
      this.parcels.set(parcel.id, parcel);
      this.callsOut += parcel.calls.length;
      for (const call of parcel.calls) call.pipeline = this;
    }
    this.sentBytes += frames.length;
    this.stream.write(frames);
    return true;
  }

  /** Takes no more calls, and ends once those that it has are settled. */
  retire(): void {
    this.isRetired = true;
    if (this.parcels.size === 0) this.end(outcomeUnknown("the stream was closed"));
  }

  /** A call that was handed back takes only its newest try's answer: that try may pass where this was refused. */
  succeed(call: Call, result: unknown): void {
    if (call.pipeline === this) call.succeed(result);
  }

  fail(call: Call, error: WeirError): void {
    if (!this.isWaitingHere(call)) return;
    if (!isRepeatable(call.request) || !isTransient(error)) return call.fail(error);
    call.takeBack(error);
    this.listener.onRetry(call);
  }

  private receive(chunk: Buffer): void {
    const { reader } = this;
    if (this.hasEnded || !this.headers["content-type"]?.startsWith("application/grpc")) return;
    this.silentMs = 0;
    try {
      reader.push(chunk);
      while (reader.hasMessage) this.answer(decode(PipelineResponse, reader.take()));
      if (reader.nextBytes > MOST_REPLY_BYTES) throw new Error(`it has ${reader.nextBytes} bytes`);
    } catch (cause) {
      return this.abandon(`a reply cannot be read: ${messageOf(cause)}`);
    }
    if (this.isRetired) this.retire();
    this.listener.onProgress(this);
  }

  private answer(reply: PipelineResponse): void {
    this.replies++;
    if (reply.id === PROBE_ID) {
      if (!this.state) this.greetedAt = performance.now();
      return this.greet.resolve((this.state = decode(PROBE.output, reply.response)));
    }
    const parcel = this.parcels.get(reply.id);
    if (!parcel) return;
    parcel.settle(reply, this);
    this.parcels.delete(reply.id);
    this.callsOut -= parcel.calls.length;
  }

  private step(): void {
    if (this.state && !this.hasWaitingCall()) {
      if (!this.isOpen) this.end(outcomeUnknown("the stream was closed"));
      return;
    }
    this.silentMs += STEP_MS;
    if (this.silentMs === PROBE_AFTER_MS && this.state) this.stream.write(PROBE_FRAME);
    if (this.silentMs === DOUBT_AFTER_MS && this.state) this.handBackRepeatable();
    // Until a socket has connected, Node lets it keep the process alive, even if it is told not to.
    const isInTheWay =
      this.silentMs >= PROBE_AFTER_MS && this.connection.isConnecting && !this.listener.hasCalls();
    if (this.silentMs >= GIVE_UP_AFTER_MS || isInTheWay) this.abandon(`no answer in ${this.silentMs} ms`);
    else this.listener.onProgress(this);
  }

  /** A call with an id loses nothing by being tried elsewhere, so it does not wait until the node is given up. */
  private handBackRepeatable(): void {
    const error = this.errorOf(`no answer in ${this.silentMs} ms`);
    for (const call of this.unsettled()) if (isRepeatable(call.request)) this.fail(call, error);
  }

  private readonly isWaitingHere = (call: Call): boolean => !call.isSettled && call.pipeline === this;

  private hasWaitingCall(): boolean {
    for (const { calls } of this.parcels.values()) if (calls.some(this.isWaitingHere)) return true;
    return false;
  }

  private abandon(why: string): void {
    this.connection.retire();
    this.end(this.errorOf(why));
  }

  private onEnding(): void {
    if (this.hasEnded) return;
    const { reason, code, message } = endingOf(this.headers) ?? { message: this.causeOfBreak() };
    if (reason === undefined) return this.end(this.errorOf(message, code));
    // Weir ends a stream only after answering all that it ran. A proxy may have dropped some of those answers.
    if (this.state && Number(this.headers[REPLIES_KEY]) !== this.replies) {
      return this.end(this.errorOf("some replies did not arrive"));
    }
    this.end(new WeirError(reason as Reason, message, code), reason === "NOT_SERVING");
  }

  private causeOfBreak(): string {
    const { failure, settings } = this.connection;
    const cause = failure?.message.trim() ?? "it was closed";
    const mayWantTls = !this.state && !settings.tls && !failure?.syscall?.startsWith("connect");
    return mayWantTls ? `${cause}; does the server want TLS?` : cause;
  }

  /** For an end that Weir did not explain. Before the greeting, no call can have been applied. */
  private errorOf(why: string, code?: number): WeirError {
    if (!this.state) return new WeirError("NOT_SERVING", why, code);
    return outcomeUnknown(`lost the stream to ${this.connection.address.text}: ${why}`, code);
  }

  private end(error: WeirError, mayResend = false): void {
    if (this.hasEnded) return;
    this.hasEnded = true;
    clearInterval(this.timer);
    this.greet.reject(error);
    // A cancellation tells Weir to drop what it has not yet run. A clean end keeps a proxy's log free of errors.
    const isClean = this.state !== undefined && this.parcels.size === 0 && !this.stream.readableEnded;
    const cancel = (): void => this.stream.close(constants.NGHTTP2_CANCEL);
    if (isClean) {
      const timer = setTimeout(cancel, GIVE_UP_AFTER_MS).unref();
      this.stream.once("close", () => clearTimeout(timer)).end();
    } else {
      setImmediate(cancel);
    }
    const calls = this.unsettled();
    this.parcels.clear();
    for (const call of calls) {
      if (mayResend) call.pipeline = undefined;
      else this.fail(call, error);
    }
    this.listener.onEnd(this, mayResend ? calls : []);
  }
}
