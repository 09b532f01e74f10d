import type { ServerInterceptingCallInterface } from "@grpc/grpc-js";
import type { Failure } from "../core/errors.js";

/** grpc-js's lowest public view of a call. Its messages are bytes here, so no decoder can throw inside it. */
export type RawCall = ServerInterceptingCallInterface;

/** Who may call. An admin may also do all that a caller may. */
export type Role = "caller" | "admin";

/** One RPC. It answers each message with one message. */
export type Endpoint = UnaryEndpoint | StreamEndpoint;

export interface UnaryEndpoint<Request = unknown, Response = unknown> {
  readonly path: string;
  readonly role: Role;
  readonly isStream?: false;
  /** May throw a WeirError. */
  decode(message: Buffer): Request;
  /** May throw or reject with a WeirError. It must reach the owner before it returns, to keep calls in order. */
  run(request: Request, deadline: number): Promise<Response>;
  encode(response: Response): Buffer;
}

/** Nothing here throws or rejects: a message that fails gets a reply that says so, and the stream goes on. */
export interface StreamEndpoint<Request = unknown> {
  readonly path: string;
  readonly role: Role;
  readonly isStream: true;
  decode(message: Buffer): Request;
  itemsIn(request: Request): number;
  /** A reply for each request. They all reach the owner, in order, before it returns. */
  answer(requests: readonly Request[], deadline: number): Promise<Buffer[]>;
}

/** Hears how calls went. */
export interface Observer {
  /** Returns what the caller is told. */
  failed(cause: unknown): Failure;
  /** Set if latency is wanted. */
  readonly timed?: ((path: string, seconds: number) => void) | undefined;
}
