import {
  createSecureServer,
  createServer,
  type Http2SecureServer,
  type Http2Server,
  type IncomingHttpHeaders,
  type ServerHttp2Session,
  type ServerHttp2Stream,
} from "node:http2";
import { MessageReader } from "../api/message-reader.js";
import type { Address } from "../config/address.js";
import { MAX_CALLS_PER_CONNECTION, MAX_INCOMING_BYTES, MAX_OUTGOING_BYTES } from "../core/bounds.js";
import type { Access } from "./access.js";
import { BatchStreamCall } from "./batch-stream-call.js";
import { Budget } from "./budget.js";
import { respondWithStatus, type Call, type Opening } from "./call.js";
import { Connection, type OpenCall, type Shared } from "./connection.js";
import { DuplexCall, type Duplex } from "./duplex-call.js";
import { SHUTTING_DOWN, type Endpoint } from "./endpoints.js";
import { listen, Sockets } from "./listen.js";
import type { Observer } from "./observer.js";
import { Overload } from "./overload.js";
import { PipelineCall } from "./pipeline-call.js";
import { isGrpc, mayCompress, timeoutMsOf, trailersOf, unknownMethod } from "./protocol.js";
import { Scheduler } from "./scheduler.js";
import { serveTls, type LiveTls } from "./tls.js";
import { UnaryCall } from "./unary-call.js";

const TICK_MS = 100;
const UNBOUNDED = 2 ** 31 - 1;

const CALLS = { unary: UnaryCall, stream: BatchStreamCall, pipeline: PipelineCall };

/** Node's own bounds end a whole connection, with its healthy calls. Weir's budgets and `Overload` stand in. */
const HTTP2_OPTIONS = {
  settings: { maxConcurrentStreams: MAX_CALLS_PER_CONNECTION },
  maxSessionMemory: UNBOUNDED,
  maxSessionInvalidFrames: UNBOUNDED,
  streamResetBurst: UNBOUNDED,
  streamResetRate: UNBOUNDED,
};

export interface GrpcServerOptions {
  readonly methods: readonly (Endpoint | Duplex)[];
  readonly access: Access;
  readonly observer: Observer;
  readonly tls?: LiveTls | undefined;
}

/** gRPC on one port. HTTP/2 is Node's; this layer adds gRPC's headers, framing and statuses, and bounds. */
export class GrpcServer {
  readonly shared: Shared;
  private readonly server: Http2Server | Http2SecureServer;
  private readonly methods: ReadonlyMap<string, Endpoint | Duplex>;
  private readonly connections = new Set<Connection>();
  private readonly sockets: Sockets;
  private readonly ticker = setInterval(() => this.tick(), TICK_MS).unref();
  private tickedAt = performance.now();
  private isClosing = false;

  constructor(private readonly options: GrpcServerOptions) {
    this.methods = new Map(options.methods.map((method) => [method.path, method]));
    this.shared = createShared(options);
    this.server = options.tls
      ? serveTls(options.tls, (secure) => createSecureServer({ ...HTTP2_OPTIONS, ...secure }))
      : createServer(HTTP2_OPTIONS);
    this.sockets = new Sockets(this.server);
    this.server.on("session", (session: ServerHttp2Session) => {
      const connection = new Connection(session, this.shared, this.openCall);
      this.connections.add(connection);
      session.once("close", () => this.connections.delete(connection));
      if (this.isClosing) connection.drain();
    });
  }

  async listen(address: Address): Promise<Address> {
    const bound = await listen(this.server, address, "--listen");
    this.server.on("error", (cause) => this.options.observer.failed(cause));
    return bound;
  }

  /** Takes no more calls, answers those that it took, and ends open streams with UNAVAILABLE. */
  async close(): Promise<void> {
    this.isClosing = true;
    this.server.close();
    for (const connection of this.connections) connection.drain();
    await this.sockets.drained();
    clearInterval(this.ticker);
  }

  private readonly openCall: OpenCall = (connection, stream, headers) => {
    if (headers[":method"] !== "POST") stream.respond({ ":status": 405, allow: "POST" }, { endStream: true });
    else if (!isGrpc(headers["content-type"])) stream.respond({ ":status": 415 }, { endStream: true });
    else {
      try {
        return this.accept(connection, stream, headers).wake();
      } catch (cause) {
        respondWithStatus(stream, trailersOf(this.options.observer.failed(cause)));
      }
    }
    stream.resume();
  };

  /** Checks the token before any message is read. */
  private accept(connection: Connection, stream: ServerHttp2Stream, headers: IncomingHttpHeaders): Call {
    const { access } = this.options;
    const { ":path": path = "", authorization } = headers;
    const method = this.methods.get(path);
    if (!method) throw unknownMethod(path);
    const { role, scope } = access.check(method, authorization);
    const timeoutMs = timeoutMsOf(headers["grpc-timeout"] as string | undefined);
    this.shared.overload.noteTimeout(timeoutMs);
    const deadline = timeoutMs === Infinity ? Infinity : performance.now() + timeoutMs;
    const context = { deadline, role, scope };
    const reader = new MessageReader(mayCompress(headers["grpc-encoding"] as string | undefined));
    const opening: Opening = { stream, connection, context, reader, method, authorization };
    if (this.isClosing) throw SHUTTING_DOWN;
    if ("accept" in method) return new DuplexCall(opening, method);
    return new CALLS[method.kind](opening, method);
  }

  private tick(): void {
    const now = performance.now();
    if (now - this.tickedAt > 2 * TICK_MS) this.shared.scheduler.settle();
    this.tickedAt = now;
    for (const { longCalls } of this.connections) for (const call of longCalls) call.isLive();
  }
}

function createShared({ access, observer }: GrpcServerOptions): Shared {
  const overload = new Overload(observer);
  const scheduler = new Scheduler(overload.endTurn);
  const waitingForRoom: Shared["waitingForRoom"] = new Set();
  const incoming = new Budget(MAX_INCOMING_BYTES, () => waitingForRoom.forEach(({ call }) => call.wake()));
  const outgoing = new Budget(MAX_OUTGOING_BYTES, scheduler.wake);
  return { access, observer, scheduler, overload, incoming, outgoing, waitingForRoom };
}
