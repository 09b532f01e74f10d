import type { Method } from "./grpc.js";
import type { Load, Rule } from "./load.js";

/** How hard a closed loop pushes. */
export interface Shape {
  /** Checks in a message. */
  readonly items: number;
  readonly connections: number;
  /** Messages that await their replies, on each connection. */
  readonly inFlight: number;
}

export const BY_128: Shape = { items: 128, connections: 4, inFlight: 4 };
export const BY_1000: Shape = { items: 1000, connections: 4, inFlight: 2 };
export const ONE_BY_ONE: Shape = { items: 1, connections: 4, inFlight: 512 };
export const UNARY: Shape = { items: 1, connections: 8, inFlight: 8 };
/** For a protocol that takes one call at a time on a connection: as many connections as `UNARY` has calls. */
export const UNPIPELINED: Shape = { items: 1, connections: UNARY.connections * UNARY.inFlight, inFlight: 1 };
export const LONE: Shape = { items: 1, connections: 1, inFlight: 1 };

/** One way to ask a server. */
export interface Protocol extends Shape {
  /** Set if it is gRPC. */
  readonly method?: Method;
  connect(port: number, rule: Rule, listener: Listener): Promise<Channel>;
}

export interface Channel {
  /** Sends one message, with the checks from index `first`. */
  send(idAt: Load["idAt"], first: number): void;
  close(): unknown;
}

export interface Listener {
  /** A message's score is the checks that it admitted, or the sum of its counts. Any error makes it NaN. */
  reply(score: number): void;
  fail(error: Error): void;
}
