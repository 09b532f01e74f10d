import * as admin from "../../generated/weir/v1/admin.js";
import * as counter from "../../generated/weir/v1/hit_counter.js";
import * as limiter from "../../generated/weir/v1/rate_limiter.js";
import { expected, WeirError, type Failure } from "../core/errors.js";
import { CODECS, type Operation, type Owner, type Request } from "../routing/owner.js";
import { failedAllow, failedHit, summarize } from "../routing/responses.js";
import { decode, decodeBatch, encode, type Codec } from "../wire/codec.js";
import * as validate from "../wire/validate.js";
import type { Endpoint, Observer, Role } from "./endpoint.js";

interface Batch<Item> {
  readonly requests: Item[];
}

interface Answers<Answer> {
  readonly responses: Answer[];
}

/** The RPCs of `weir.v1`. Each validates, asks the owner, and converts. */
export function weirEndpoints(owner: Owner, observer: Observer): Endpoint[] {
  const { RateLimiterServiceService: limits } = limiter;
  const { HitCounterServiceService: hits } = counter;
  const { AdminServiceService: admins } = admin;

  const allowBatch = (
    batch: limiter.AllowBatchRequest,
    deadline: number,
  ): Promise<limiter.AllowBatchResponse> => {
    const run = (requests: limiter.AllowRequest[]): Promise<limiter.AllowBatchResponse> =>
      owner.run("allow", { requests, allOrNothing: batch.allOrNothing }, deadline);
    if (!batch.allOrNothing) return runValid(batch, validate.validateAllow, run, failedAllow, summarize);
    validate.validateAllOrNothing(batch.requests);
    return run(batch.requests);
  };

  const hitBatch = (batch: counter.HitBatchRequest, deadline: number): Promise<counter.HitBatchResponse> => {
    const run = (requests: counter.HitRequest[]): Promise<counter.HitBatchResponse> =>
      owner.run("hit", { requests }, deadline);
    return runValid(batch, validate.validateHit, run, failedHit, (responses) => ({ responses }));
  };

  const plain = <Op extends Operation>(
    { path }: { path: string },
    operation: Op,
    check?: (request: Request<Op>) => void,
    role: Role = "caller",
  ): Endpoint => ({
    ...unary(path, CODECS[operation], (request, deadline) => {
      check?.(request);
      return owner.run(operation, request, deadline);
    }),
    role,
  });

  return [
    unary(limits.allow.path, [limiter.AllowRequest, limiter.AllowResponse], (request, deadline) =>
      allowBatch({ requests: [request], allOrNothing: false }, deadline).then(only),
    ),
    ...batched(limits.allowBatch.path, limits.allowStream.path, CODECS.allow, allowBatch, observer),
    plain(limits.refund, "refund", validate.validateRefund),
    plain(limits.reset, "reset", validate.validateReset),

    unary(hits.hit.path, [counter.HitRequest, counter.HitResponse], (request, deadline) =>
      hitBatch({ requests: [request] }, deadline).then(only),
    ),
    ...batched(hits.hitBatch.path, hits.hitStream.path, CODECS.hit, hitBatch, observer),
    plain(hits.getHits, "getHits", validate.validateGetHits),
    plain(hits.resetHits, "resetHits", validate.validateKey),

    plain(admins.inspect, "inspect", validate.validateKey, "admin"),
    plain(admins.topKeys, "topKeys", validate.validateTopKeys, "admin"),
    plain(admins.getStatus, "getStatus", undefined, "admin"),
  ];
}

function unary<In, Out>(
  path: string,
  [input, output]: readonly [Codec<In>, Codec<Out>],
  run: (request: In, deadline: number) => Promise<Out>,
): Endpoint<In, Out> {
  return {
    path,
    role: "caller",
    decode: (message) => decode(input, message),
    run,
    encode: (response) => encode(output, response),
  };
}

/** A batch call, and the stream of the same messages. */
function batched<In extends Batch<unknown>, Out extends Answers<{ error?: Failure | undefined }>>(
  batchPath: string,
  streamPath: string,
  [input, output]: readonly [Codec<In>, Codec<Out>],
  run: (request: In, deadline: number) => Promise<Out>,
  observer: Observer,
): Endpoint[] {
  const batch: Endpoint<In, Out> = {
    path: batchPath,
    role: "caller",
    decode: (message) => decodeBatch(input, message),
    run,
    encode: (response) => {
      for (const { error } of response.responses) if (error) observer.failed(WeirError.from(error));
      return encode(output, response);
    },
  };
  const stream: Endpoint<In, Out> = {
    ...batch,
    path: streamPath,
    stream: {
      itemsIn: ({ requests }) => requests.length,
      failed: (error) => ({ ...decode(output, Buffer.alloc(0)), error }),
    },
  };
  return [batch, stream];
}

/** Runs the valid items of a batch, and puts an error in the place of each other one. */
function runValid<Item, Answer, Out extends Answers<Answer>>(
  { requests }: Batch<Item>,
  check: (item: Item) => void,
  run: (items: Item[]) => Promise<Out>,
  failed: (error: Failure) => Answer,
  assemble: (answers: Answer[]) => Out,
): Promise<Out> {
  let errors: Map<number, Answer> | undefined;
  for (let index = 0; index < requests.length; index++) {
    try {
      check(requests[index]!);
    } catch (error) {
      (errors ??= new Map()).set(index, failed(expected(error)));
    }
  }
  if (!errors) return run(requests);
  const invalid = errors;
  if (invalid.size === requests.length) return Promise.resolve(assemble([...invalid.values()]));
  return run(requests.filter((_, index) => !invalid.has(index))).then(({ responses }) => {
    let next = 0;
    return assemble(requests.map((_, index) => invalid.get(index) ?? responses[next++]!));
  });
}

/** The answer to a batch of one, with its error as the call's. */
function only<Answer extends { error?: Failure | undefined }>({ responses }: Answers<Answer>): Answer {
  const response = responses[0]!;
  if (response.error) throw WeirError.from(response.error);
  return response;
}
