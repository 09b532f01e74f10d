import * as admin from "../../generated/weir/v1/admin.js";
import * as counter from "../../generated/weir/v1/hit_counter.js";
import * as limiter from "../../generated/weir/v1/rate_limiter.js";
import { decode, encode, type Codec } from "../api/codec.js";
import { failedAllow, failedHit, summarize } from "../api/responses.js";
import * as validate from "../api/validate.js";
import { WeirError, type Failure } from "../core/errors.js";
import { CODECS, type Operation, type Owner, type Request } from "../owner/owner.js";
import { batchEndpoint, runValid, streamEndpoint, type BatchKind } from "./batch-endpoints.js";
import type { Endpoint, Observer, Role, UnaryEndpoint } from "./endpoint.js";

/** The RPCs of `weir.v1`. Each validates, asks the owner, and converts. */
export function weirEndpoints(owner: Owner, observer: Observer): Endpoint[] {
  const { RateLimiterServiceService: limits } = limiter;
  const { HitCounterServiceService: hits } = counter;
  const { AdminServiceService: admins } = admin;

  const allows: BatchKind<limiter.AllowBatchRequest, limiter.AllowBatchResponse> = {
    codecs: CODECS.allow,
    validate: validate.validateAllow,
    run: (batch, deadline) => {
      if (batch.allOrNothing) validate.validateAllOrNothing(batch.requests);
      return owner.run("allow", batch, deadline);
    },
    failed: failedAllow,
    assemble: summarize,
  };

  const counts: BatchKind<counter.HitBatchRequest, counter.HitBatchResponse> = {
    codecs: CODECS.hit,
    validate: validate.validateHit,
    run: (batch, deadline) => owner.run("hit", batch, deadline),
    failed: failedHit,
    assemble: (responses) => ({ responses }),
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
      runValid(allows, { requests: [request], allOrNothing: false }, deadline).then(only),
    ),
    batchEndpoint(limits.allowBatch.path, allows, observer),
    streamEndpoint(limits.allowStream.path, allows, observer),
    plain(limits.refund, "refund", validate.validateRefund),
    plain(limits.reset, "reset", validate.validateReset),

    unary(hits.hit.path, [counter.HitRequest, counter.HitResponse], (request, deadline) =>
      runValid(counts, { requests: [request] }, deadline).then(only),
    ),
    batchEndpoint(hits.hitBatch.path, counts, observer),
    streamEndpoint(hits.hitStream.path, counts, observer),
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
): UnaryEndpoint<In, Out> {
  return {
    path,
    role: "caller",
    decode: (message) => decode(input, message),
    run,
    encode: (response) => encode(output, response),
  };
}

/** The answer to a batch of one, with its error as the call's. */
function only<Answer extends { error?: Failure | undefined }>({
  responses,
}: {
  responses: Answer[];
}): Answer {
  const response = responses[0]!;
  if (response.error) throw WeirError.from(response.error);
  return response;
}
