import type { ServerInterceptingCallInterface } from "@grpc/grpc-js";
import type { Failure } from "../core/errors.js";

/** grpc-js's lowest public view of a call. Its messages are bytes here, so no decoder can throw inside it. */
export type RawCall = ServerInterceptingCallInterface;

/** Who may call. An admin may also do all that a caller may. */
export type Role = "caller" | "admin";

/** One RPC that answers each message with one message. */
export interface Endpoint<Request = unknown, Response = unknown> {
  readonly path: string;
  readonly role: Role;
  /** May throw a WeirError. */
  decode(message: Buffer): Request;
  /** May throw or reject with a WeirError. It must reach the owner before it returns, to keep calls in order. */
  run(request: Request, deadline: number): Promise<Response>;
  encode(response: Response): Buffer;
  /** Set if it is a stream. */
  readonly stream?: {
    itemsIn(request: Request): number;
    /** The response to a message that failed as a whole. */
    failed(error: Failure): Response;
  };
}

/** Hears how calls went. */
export interface Observer {
  /** Returns what the caller is told. */
  failed(cause: unknown): Failure;
  /** Set if latency is wanted. */
  readonly timed?: ((path: string, seconds: number) => void) | undefined;
}
