// Weir's endpoints as ordinary handlers, for a grpc-js server that somebody else runs.
import {
  Metadata,
  type handleBidiStreamingCall,
  type handleUnaryCall,
  type MethodDefinition,
  type Server,
  type ServerDuplexStream,
  type ServerUnaryCall,
  type ServiceDefinition,
  type StatusObject,
} from "@grpc/grpc-js";
import { setImmediate as nextTurn } from "node:timers/promises";
import { encode, messageTooLarge } from "../api/codec.js";
import { deadlinePassed, isLate, type Context } from "../api/context.js";
import { DETAILS_KEY, detailsOf, REPLIES_KEY } from "../api/status.js";
import { MAX_MESSAGE_BYTES, MAX_PIPELINED_ITEMS, MAX_UNSENT_ITEMS } from "../core/bounds.js";
import { expected, WeirError, type Failure } from "../core/errors.js";
import { SHUTTING_DOWN, type Endpoint, type Service } from "./endpoints.js";

/** A message that could not be taken. Thrown by a deserializer, its error would reach the caller as INTERNAL. */
class Rejected {
  constructor(readonly error: WeirError) {}
}

export function toStatus(failure: Failure): StatusObject {
  const metadata = new Metadata();
  metadata.set(DETAILS_KEY, detailsOf(failure));
  // eslint-disable-next-line @typescript-eslint/no-unsafe-enum-assignment -- both are gRPC's status codes
  return { code: failure.code, details: failure.message.toWellFormed(), metadata };
}

export class GrpcJsServices {
  /** How to end each open stream. */
  private readonly streams = new Set<(cause: WeirError) => Promise<void>>();
  private isClosed = false;

  constructor(
    private readonly service: Service,
    /** ts-proto's. Those with no endpoint are left out. */
    private readonly definitions: readonly ServiceDefinition[],
  ) {}

  addTo(server: Pick<Server, "addService">): void {
    const byPath = new Map(this.service.endpoints.map((endpoint) => [endpoint.path, endpoint]));
    for (const definition of this.definitions) {
      const served = Object.entries(definition).flatMap(([name, method]) => {
        const endpoint = byPath.get(method.path);
        return endpoint ? { name, method: withCodecs(method, endpoint), endpoint } : [];
      });
      if (served.length === 0) continue;
      server.addService(
        Object.fromEntries(served.map(({ name, method }) => [name, method])),
        Object.fromEntries(
          served.map(({ name, endpoint }) => [
            name,
            endpoint.kind === "unary" ? this.unary(endpoint) : this.stream(endpoint),
          ]),
        ),
      );
    }
  }

  /** Ends open streams, after their replies. Later calls get UNAVAILABLE. */
  async close(): Promise<void> {
    this.isClosed = true;
    await Promise.all([...this.streams].map((end) => end(SHUTTING_DOWN)));
  }

  private unary(endpoint: Endpoint): handleUnaryCall<unknown, unknown> {
    const { observer } = this.service;
    const answer = async (call: ServerUnaryCall<unknown, unknown>): Promise<unknown> => {
      const startedAt = performance.now();
      await nextTurn(); // By then a cancellation that came with the request has been seen.
      if (call.cancelled) return observer.abandoned();
      const response = await this.run(endpoint, call, call.request);
      observer.timed?.(endpoint.path, (performance.now() - startedAt) / 1000);
      return response;
    };
    return (call, reply) => {
      answer(call).then(
        (response) => call.cancelled || reply(null, response),
        (cause: unknown) => reply(toStatus(observer.failed(cause))),
      );
    };
  }

  private stream(endpoint: Endpoint): handleBidiStreamingCall<unknown, unknown> {
    const isPipeline = endpoint.kind === "pipeline";
    const maxUnsentItems = isPipeline ? MAX_PIPELINED_ITEMS : MAX_UNSENT_ITEMS;
    return (call) => {
      /** Resolves once every message so far has had its reply written. */
      let replying = Promise.resolve();
      let replies = 0;
      let unsentItems = 0;

      const end = async (cause?: unknown): Promise<void> => {
        if (!this.streams.delete(end)) return;
        await replying;
        const status = cause === undefined ? undefined : toStatus(this.service.observer.failed(cause));
        const metadata = status?.metadata ?? new Metadata();
        metadata.set(REPLIES_KEY, String(replies));
        if (status) call.emit("error", status);
        else call.end(metadata);
      };
      const receive = (request: unknown): void => {
        const answer = this.run(endpoint, call, request);
        const items = Math.max(1, endpoint.itemsIn(request));
        if ((unsentItems += items) >= maxUnsentItems) call.pause();
        const earlier = replying;
        const replied = Promise.all([answer, isPipeline || earlier]).then(([response]) => {
          replies++;
          call.write(response, () => {
            if ((unsentItems -= items) < maxUnsentItems) call.resume();
          });
        });
        replying = isPipeline ? earlier.then(() => replied) : replied;
      };
      const orEnd = (step: () => unknown): void => {
        try {
          if (this.streams.has(end)) step();
        } catch (cause) {
          void end(cause);
        }
      };

      this.streams.add(end);
      call.on("cancelled", () => this.streams.delete(end)).on("end", () => void end());
      call.on("data", (request: unknown) => orEnd(() => receive(request)));
      orEnd(() => this.contextOf(endpoint, call));
    };
  }

  /** Throws at once if the message cannot be run. */
  private run(endpoint: Endpoint, call: AnyCall, request: unknown): Promise<unknown> {
    const context = this.contextOf(endpoint, call);
    if (request instanceof Rejected) throw request.error;
    if (isLate(context)) throw deadlinePassed();
    return endpoint.run(request, context);
  }

  /** Throws unless the call may go on. A stream is asked at each message, since tokens reload. */
  private contextOf(endpoint: Endpoint, call: AnyCall): Context {
    const authorization = call.metadata.get("authorization")[0]?.toString();
    const { role, scope } = this.service.access.check(endpoint, authorization);
    if (this.isClosed) throw SHUTTING_DOWN;
    return { role, scope, deadline: Number(call.getDeadline()) - Date.now() + performance.now() };
  }
}

type AnyCall = Pick<ServerDuplexStream<unknown, unknown>, "metadata" | "getDeadline">;

/** ts-proto's own decoders have no bounds, and replace bytes that are not UTF-8, which makes keys collide. */
function withCodecs(
  method: MethodDefinition<unknown, unknown>,
  endpoint: Endpoint,
): MethodDefinition<unknown, unknown> {
  return {
    ...method,
    requestDeserialize(message) {
      try {
        if (message.length > MAX_MESSAGE_BYTES) throw messageTooLarge(`has ${message.length}`);
        return endpoint.decode(message);
      } catch (error) {
        return new Rejected(expected(error));
      }
    },
    responseSerialize: (response) => encode(endpoint, response),
  };
}
