import {
  Server,
  ServerCredentials,
  ServerInterceptingCall,
  type ConnectionInjector,
  type Metadata,
  type ServerInterceptor,
} from "@grpc/grpc-js";
import { HealthImplementation } from "grpc-health-check";
import { createServer, type Socket } from "node:net";
import { PeerServiceService } from "../../generated/weir/peer/v1/peer.js";
import { toStatus } from "../api/status.js";
import type { Address } from "../config/address.js";
import { MAX_CALLS_PER_CONNECTION, MAX_CONNECTIONS, MAX_MESSAGE_BYTES } from "../core/bounds.js";
import { WeirError } from "../core/errors.js";
import type { AcceptPeer } from "../owner/store.js";
import type { Access } from "./access.js";
import type { Endpoint } from "./endpoints.js";
import { LibraryCall } from "./library-call.js";
import { listen } from "./listen.js";
import type { Observer } from "./observer.js";
import { servePeer } from "./peer-call.js";
import { addReflection } from "./reflection.js";
import { StreamCall } from "./stream-call.js";
import type { RawCall } from "./transport-status.js";
import { ignore, type Status } from "./transport-status.js";
import { serveUnary } from "./unary-call.js";

const HEALTH_SERVICE = "grpc.health.v1.Health";
const PEER_PATH = PeerServiceService.forward.path;
/** How long a caller has, at shutdown, to take its replies. */
const DRAIN_MS = 3000;

export interface GrpcServerOptions {
  readonly endpoints: readonly Endpoint[];
  /** Health check names besides the services' own. */
  readonly healthAliases: readonly string[];
  readonly access: Access;
  readonly observer: Observer;
  /** Set in a cluster. Reflection does not list the peers' service. */
  readonly acceptPeer?: AcceptPeer | undefined;
  readonly tls?: { readonly current: ServerCredentials; onChange(listener: () => void): void } | undefined;
}

/** Endpoints, health and reflection on one port. */
export class GrpcServer {
  private readonly server: Server;
  private readonly endpoints: ReadonlyMap<string, Endpoint>;
  private readonly health = new HealthImplementation();
  private readonly healthNames: readonly string[];
  private readonly streams = new Set<{ end(status: Status): void }>();
  private readonly sockets = new Set<Socket>();
  /** One for each certificate that has been loaded. New connections go to the last. */
  private readonly injectors: ConnectionInjector[] = [];
  private readonly listener = createServer({ noDelay: true }, (socket) => this.accept(socket));
  private closing: Status | undefined;

  constructor(private readonly options: GrpcServerOptions) {
    this.endpoints = new Map(options.endpoints.map((endpoint) => [endpoint.path, endpoint]));
    this.server = new Server({
      "grpc.enable_channelz": 0,
      "grpc.max_concurrent_streams": MAX_CALLS_PER_CONNECTION,
      "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
      "grpc.keepalive_time_ms": 60_000,
      interceptors: [this.intercept],
    });
    const asIs = (bytes: Buffer): Buffer => bytes;
    for (const { path, isStream } of options.endpoints) {
      this.server.register(path, ignore, asIs, asIs, isStream ? "bidi" : "unary");
    }
    if (options.acceptPeer) this.server.register(PEER_PATH, ignore, asIs, asIs, "bidi");
    const services = [...new Set(options.endpoints.map(({ path }) => path.split("/")[1]!))];
    this.healthNames = ["", ...services, ...options.healthAliases];
    this.setServing(false);
    this.health.addToServer(this.server);
    addReflection(this.server, [...services, HEALTH_SERVICE]);

    const addInjector = (): void => {
      const credentials = options.tls?.current ?? ServerCredentials.createInsecure();
      this.injectors.push(this.server.createConnectionInjector(credentials));
    };
    addInjector();
    options.tls?.onChange(addInjector);
    this.listener.maxConnections = MAX_CONNECTIONS;
  }

  async listen(address: Address): Promise<Address> {
    const bound = await listen(this.listener, address, "--listen");
    this.listener.on("error", (cause) => this.options.observer.failed(cause));
    return bound;
  }

  setServing(isServing: boolean): void {
    const status = isServing && !this.closing ? "SERVING" : "NOT_SERVING";
    for (const name of this.healthNames) this.health.setStatus(name, status);
  }

  /** Takes no more calls, answers those that it took, and ends open streams with UNAVAILABLE. */
  async close(): Promise<void> {
    const error = new WeirError(
      "NOT_SERVING",
      "the server is shutting down; what has no reply was not applied",
    );
    this.closing = toStatus(error);
    this.setServing(false);
    this.listener.close();
    for (const injector of this.injectors) injector.drain(DRAIN_MS);
    for (const stream of this.streams) stream.end(this.closing);
    const closed = [...this.sockets].map((socket) => new Promise((resolve) => socket.once("close", resolve)));
    const timer = setTimeout(() => this.sockets.forEach((socket) => socket.destroy()), DRAIN_MS);
    await Promise.all(closed);
    clearTimeout(timer);
    this.server.forceShutdown();
  }

  private accept(socket: Socket): void {
    this.sockets.add(socket);
    socket.once("close", () => this.sockets.delete(socket));
    this.injectors.at(-1)!.injectConnection(socket);
  }

  /**
   * An endpoint's calls are driven from here, and never reach the handler that was registered for them:
   * grpc-js's own streams wait for each write, and cost more than a decision does.
   */
  private readonly intercept: ServerInterceptor = ({ path, responseStream }, call) => {
    const endpoint = this.endpoints.get(path);
    if (endpoint) return new ServerInterceptingCall(call, { start: () => this.serve(call, endpoint) });

    const { access, observer, acceptPeer } = this.options;
    if (acceptPeer && path === PEER_PATH) {
      return new ServerInterceptingCall(call, { start: () => servePeer(call, acceptPeer) });
    }
    const refusalOf = (metadata: Metadata): Status | undefined => {
      const refusal = path.startsWith(`/${HEALTH_SERVICE}/`)
        ? undefined
        : access.refusalOf("caller", metadata);
      return refusal && toStatus(observer.failed(refusal));
    };
    const libraryCall: LibraryCall = new LibraryCall(call, refusalOf, () => this.streams.delete(libraryCall));
    if (responseStream) this.streams.add(libraryCall);
    return libraryCall;
  };

  private serve(call: RawCall, endpoint: Endpoint): void {
    const { access, observer } = this.options;
    if (!endpoint.isStream) return serveUnary(call, endpoint, access, observer);
    if (this.closing) return call.sendStatus(this.closing);
    const stream = new StreamCall(call, endpoint, access, observer);
    this.streams.add(stream);
    stream.start(() => this.streams.delete(stream));
  }
}
