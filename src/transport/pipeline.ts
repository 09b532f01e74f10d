import { PipelineRequest, PipelineResponse, type NodeState } from "../../generated/weir/v1/pipeline.js";
import { decode, writeAsBytes } from "../api/codec.js";
import type { Context, Role } from "../api/context.js";
import { PIPELINES, PROBE } from "../api/operations.js";
import { expected, WeirError, type Failure } from "../core/errors.js";
import { unary, type Endpoint } from "./endpoints.js";
import { TIMED_ONE_IN, type Observer } from "./observer.js";
import { unknownMethod } from "./protocol.js";
import { CLOSED_TO_SCOPES } from "./scope.js";

const EMPTY = Buffer.alloc(0);
/** The number of `response` in PipelineResponse. */
const RESPONSE_FIELD = 2;

/** One message of a pipeline, decoded. */
interface Job {
  readonly id: number;
  readonly timeoutMs: number;
  readonly call: { readonly endpoint: Endpoint; readonly request: unknown } | WeirError;
}

type Outcome =
  | { readonly id: number; readonly endpoint: Endpoint; readonly response: unknown }
  | { readonly id: number; readonly error: Failure };

/**
 * A pipeline for each role. It carries probes and that role's unary RPCs, so the grant that opens the stream
 * is the grant of every call on it.
 */
export function pipelineEndpoints(
  endpoints: readonly Endpoint[],
  state: NodeState,
  observer: Observer,
): Endpoint[] {
  const probe = unary(PROBE, PROBE.role, () => Promise.resolve(state));
  return (Object.keys(PIPELINES) as Role[]).map((role) => {
    const carried = endpoints.filter((endpoint) => endpoint.role === role && endpoint.kind === "unary");
    return pipeline(role, [probe, ...carried], observer);
  });
}

function pipeline(role: Role, carried: readonly Endpoint[], observer: Observer): Endpoint<Job, Outcome> {
  const byPath = new Map(carried.map((endpoint) => [endpoint.path, endpoint]));
  let calls = 0;

  const decodeCall = ({ method, request }: PipelineRequest): Job["call"] => {
    const endpoint = byPath.get(method);
    try {
      return endpoint ? { endpoint, request: endpoint.decode(request) } : unknownMethod(method);
    } catch (error) {
      return expected(error);
    }
  };

  const run = async ({ id, timeoutMs, call }: Job, context: Context): Promise<Outcome> => {
    try {
      if (call instanceof WeirError) throw call;
      const { endpoint, request } = call;
      if (context.scope && endpoint.role !== "anyone" && !endpoint.keepsScope) throw CLOSED_TO_SCOPES;
      const startedAt = performance.now();
      const deadline = Math.min(context.deadline, startedAt + (timeoutMs || Infinity));
      const response = await endpoint.run(request, { ...context, deadline });
      if (observer.timed && endpoint.path !== PROBE.path && calls++ % TIMED_ONE_IN === 0) {
        observer.timed(PIPELINES[role], (performance.now() - startedAt) / 1000);
      }
      return { id, endpoint, response };
    } catch (cause) {
      return { id, error: observer.failed(cause) };
    }
  };

  return {
    path: PIPELINES[role],
    role,
    keepsScope: true,
    kind: "pipeline",
    // A message that cannot be read has no id to answer under, so that error ends the stream.
    decode(message) {
      const envelope = decode(PipelineRequest, message);
      return { id: envelope.id, timeoutMs: envelope.timeoutMs, call: decodeCall(envelope) };
    },
    itemsIn: ({ call }) => (call instanceof WeirError ? 0 : call.endpoint.itemsIn(call.request)),
    run,
    encode(outcome, writer) {
      const error = "error" in outcome ? outcome.error : undefined;
      const head = PipelineResponse.encode({ id: outcome.id, response: EMPTY, error }, writer);
      return "error" in outcome
        ? head
        : writeAsBytes(RESPONSE_FIELD, outcome.endpoint, outcome.response, head);
    },
  };
}
