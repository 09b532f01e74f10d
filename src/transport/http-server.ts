import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import { createServer as createSecureServer } from "node:https";
import type { Socket } from "node:net";
import type { Address } from "../config/address.js";
import { MAX_CALLS_PER_CONNECTION } from "../core/bounds.js";
import { WeirError } from "../core/errors.js";
import type { Shared } from "./connection.js";
import type { Duplex } from "./duplex-call.js";
import { SHUTTING_DOWN, type Endpoint } from "./endpoints.js";
import { HttpCall, HttpConnection } from "./http-call.js";
import { checkUncompressed, deadlineOf, HttpError, type Route } from "./http-protocol.js";
import { routesOf } from "./http-routes.js";
import { listen, Sockets } from "./listen.js";
import { quoted } from "./protocol.js";
import { serveTls, type LiveTls } from "./tls.js";
import { refuseWebPages } from "./web-pages.js";

const HTTP_OPTIONS = {
  headersTimeout: 30_000,
  requestTimeout: 30_000,
  connectionsCheckingInterval: 5000,
  // Longer than nginx's and Go's own, or they would send calls on connections that Weir is closing.
  keepAliveTimeout: 150_000,
};

/**
 * Of the connections that wait to be accepted. A caller that times out hangs up and connects again, so under
 * overload a long queue would hold only callers who have gone. Past this, the kernel makes them wait.
 */
const BACKLOG = 256;

const TOO_MANY_CALLS = new WeirError(
  "MEMORY_FULL",
  `this connection already has ${MAX_CALLS_PER_CONNECTION} requests that await their replies`,
);

export interface HttpServerOptions {
  readonly address: Address;
  /** Only the unary ones are served. */
  readonly methods: readonly (Endpoint | Duplex)[];
  /** The gRPC server's, so that both ports take their turns and their memory from one supply. */
  readonly shared: Shared;
  readonly tls: LiveTls | undefined;
}

/** The unary endpoints over HTTP/1.1, on a port of their own. */
export class HttpServer {
  isClosing = false;
  private readonly server: Server;
  private readonly sockets: Sockets;
  private readonly routes: ReadonlyMap<string, Route>;
  private readonly connections = new WeakMap<Socket, HttpConnection>();

  constructor(private readonly options: HttpServerOptions) {
    const { methods, tls } = options;
    this.routes = routesOf(methods.filter((method) => "run" in method));
    this.server = tls
      ? serveTls(tls, (secure) => createSecureServer({ ...HTTP_OPTIONS, ...secure }))
      : createServer(HTTP_OPTIONS);
    this.sockets = new Sockets(this.server);
    this.server.on("request", (request, response) => {
      const connection = this.connectionOf(request.socket);
      connection.openCalls++;
      try {
        this.accept(connection, request, response).wake();
      } catch (cause) {
        connection.fail(response, cause);
      }
    });
  }

  async listen(): Promise<Address> {
    const bound = await listen(this.server, this.options.address, "--http-listen", BACKLOG);
    this.server.on("error", (cause) => this.options.shared.observer.failed(cause));
    return bound;
  }

  /** Takes no more calls, and answers those that it took. */
  close(): Promise<void> {
    this.isClosing = true;
    this.server.close();
    return this.sockets.drained();
  }

  private connectionOf(socket: Socket): HttpConnection {
    let connection = this.connections.get(socket);
    if (!connection) {
      this.connections.set(socket, (connection = new HttpConnection(socket, this.options.shared, this)));
    }
    return connection;
  }

  /** Checks the token before any of the body is read. */
  private accept(connection: HttpConnection, request: IncomingMessage, response: ServerResponse): HttpCall {
    const { address, shared } = this.options;
    const { headers } = request;
    const route = this.routeOf(request);
    const { endpoint } = route;
    const { role, scope } = shared.access.check(endpoint, headers.authorization);
    if (shared.access.isOpen && endpoint.role !== "anyone") refuseWebPages(request, address.host);
    if (this.isClosing) throw SHUTTING_DOWN;
    if (connection.openCalls > MAX_CALLS_PER_CONNECTION) throw TOO_MANY_CALLS;
    // On a GET, these headers would be those of the request that a proxy is asking about.
    const isRpc = route.method === "POST";
    if (isRpc) checkUncompressed(headers["content-encoding"]);
    const deadline = isRpc ? deadlineOf(headers["connect-timeout-ms"] as string | undefined) : Infinity;
    const context = { deadline, role, scope };
    return new HttpCall(connection, request, response, endpoint, route.open(request), context);
  }

  private routeOf({ method, url = "" }: IncomingMessage): Route {
    const queryAt = url.indexOf("?");
    const path = queryAt < 0 ? url : url.slice(0, queryAt);
    const route = this.routes.get(path);
    if (!route) throw new HttpError(`this port serves nothing at ${quoted(path)}`, 404);
    if (method !== route.method) {
      throw new HttpError(`${path} takes ${route.method} alone`, 405, { allow: route.method });
    }
    return route;
  }
}
