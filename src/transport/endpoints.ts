import type { NodeState } from "../../generated/weir/v1/pipeline.js";
import { decode, decodeBatch, type Codec } from "../api/codec.js";
import type { Context, Role, Scope } from "../api/context.js";
import {
  operationOf,
  OPERATIONS,
  type Answer,
  type Answers,
  type Batch,
  type BatchOperation,
  type Method,
  type OperationName,
} from "../api/operations.js";
import { expected, WeirError } from "../core/errors.js";
import type { Key } from "../core/key-bytes.js";
import { runBatch, type Owner } from "../owner/owner.js";
import type { Access, Guarded } from "./access.js";
import type { Observer } from "./observer.js";
import { checkScope, checkScopeOfAll, confineOf } from "./scope.js";

/** One RPC, whichever transport carries it. It answers each message with one message. */
export interface Endpoint<In = unknown, Out = unknown> extends Guarded, Pick<Codec<Out>, "encode"> {
  readonly path: string;
  /**
   * A stream's replies go out in order, and a pipeline's in any order. Their endpoints never reject: a
   * message that fails gets a reply that says so.
   */
  readonly kind: "unary" | "stream" | "pipeline";
  /** May throw a WeirError. */
  decode(message: Buffer): In;
  /** How many checks or hits a request holds, which is most of what it costs. */
  itemsIn(request: In): number;
  /** May throw or reject. It reaches the owner before it returns, which keeps calls in order. */
  run(request: In, context: Context): Promise<Out>;
}

/** What a front serves, whichever transport it has. */
export interface Service {
  readonly endpoints: readonly Endpoint[];
  readonly access: Access;
  readonly observer: Observer;
  /** What probes are told. The front keeps it up to date. */
  readonly state: NodeState;
}

export const SHUTTING_DOWN = new WeirError(
  "NOT_SERVING",
  "the server is shutting down; what has no reply was not applied",
);

/** An endpoint for each RPC in the table of operations. */
export function weirEndpoints(owner: Owner, observer: Observer): Endpoint[] {
  return (Object.keys(OPERATIONS) as OperationName[]).flatMap((name): Endpoint[] => {
    const operation = operationOf(name);
    if (operation.route === "internal") return [];
    if (operation.route === "item") return batchEndpoints(owner, name, observer);
    const confine = confineOf(name);
    const endpoint = unary(operation, operation.role, (request, context) => {
      operation.validate(request);
      if (!context.scope) return owner.run(name, request, context);
      return confine!(request, context.scope, (within) => owner.run(name, within as typeof request, context));
    });
    return [{ ...endpoint, keepsScope: confine !== undefined }];
  });
}

export function unary<In, Out>(
  { path, input, output }: Method<In, Out>,
  role: Role,
  run: Endpoint<In, Out>["run"],
): Endpoint<In, Out> {
  return {
    path,
    role,
    kind: "unary",
    decode: (message) => decode(input, message),
    itemsIn: () => 1,
    run,
    encode: (response, writer) => output.encode(response, writer),
  };
}

/** The three RPCs of an operation on items: for one, for a batch, and for a stream of batches. */
function batchEndpoints(owner: Owner, name: OperationName, observer: Observer): Endpoint[] {
  const operation = OPERATIONS[name] as BatchOperation;
  const { role, input, output } = operation;

  const single = unary(operation.single, role, (item, context) => {
    operation.validateItem(item);
    checkScope(item.namespace, context.scope);
    return runBatch(owner, name, { requests: [item], allOrNothing: false }, context).then(only);
  });

  const batch: Endpoint<Batch, Answers> = {
    ...unary(operation, role, (request, context) => runValid(owner, name, operation, request, context)),
    decode: (message) => decodeBatch(input, message),
    itemsIn: ({ requests }) => requests.length,
    encode(response, writer) {
      for (const { error } of response.responses) if (error) observer.failed(WeirError.from(error));
      return output.encode(response, writer);
    },
  };

  const empty = decode(output, Buffer.alloc(0));
  const failedBatch = (cause: unknown): Answers => ({ ...empty, error: observer.failed(cause) });
  const stream: Endpoint<Batch | WeirError, Answers> = {
    ...batch,
    path: operation.streamPath,
    kind: "stream",
    decode(message) {
      try {
        return batch.decode(message);
      } catch (error) {
        return expected(error);
      }
    },
    itemsIn: (request) => (request instanceof WeirError ? 0 : request.requests.length),
    run(request, context) {
      try {
        if (request instanceof WeirError) throw request;
        return batch.run(request, context).catch(failedBatch);
      } catch (cause) {
        return Promise.resolve(failedBatch(cause));
      }
    },
  };
  return [single, batch, stream].map((endpoint: Endpoint) => ({ ...endpoint, keepsScope: true }));
}

/** The answer to a batch of one, with its error as the call's. */
function only({ responses }: Answers): Answer {
  const response = responses[0]!;
  if (response.error) throw WeirError.from(response.error);
  return response;
}

/** Runs the items of a batch that are valid and within its scope, and puts an error in the place of each other one. */
function runValid(
  owner: Owner,
  name: OperationName,
  operation: BatchOperation,
  batch: Batch,
  context: Context,
): Promise<Answers> {
  const { requests } = batch;
  operation.validate(batch);
  if (batch.allOrNothing && context.scope) checkScopeOfAll(requests, context.scope);
  const invalid = batch.allOrNothing ? undefined : invalidItems(operation, requests, context.scope);
  if (!invalid) return runBatch(owner, name, batch, context);
  if (invalid.size === requests.length) return Promise.resolve(operation.assemble([...invalid.values()]));
  const valid = requests.filter((_, index) => !invalid.has(index));
  return runBatch(owner, name, { ...batch, requests: valid }, context).then(({ responses }) => {
    let next = 0;
    return operation.assemble(requests.map((_, index) => invalid.get(index) ?? responses[next++]!));
  });
}

/** The answer to each, by its place; or nothing, if all are valid. */
function invalidItems(
  operation: BatchOperation,
  items: readonly Key[],
  scope: Scope | undefined,
): Map<number, Answer> | undefined {
  let invalid: Map<number, Answer> | undefined;
  for (let index = 0; index < items.length; index++) {
    try {
      const item = items[index]!;
      operation.validateItem(item);
      checkScope(item.namespace, scope);
    } catch (error) {
      (invalid ??= new Map()).set(index, operation.failed(expected(error)));
    }
  }
  return invalid;
}
