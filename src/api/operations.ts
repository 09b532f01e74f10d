// Every operation, declared once. The transports, the links between processes and the client all
// read this table, so a new RPC is its proto, a row here, a handler in `LocalOwner` and a client method.
import * as peer from "../../generated/weir/peer/v1/peer.js";
import * as admin from "../../generated/weir/v1/admin.js";
import * as counter from "../../generated/weir/v1/hit_counter.js";
import * as pipeline from "../../generated/weir/v1/pipeline.js";
import * as limiter from "../../generated/weir/v1/rate_limiter.js";
import type { Failure } from "../core/errors.js";
import type { Key } from "../core/key-bytes.js";
import type { Codec } from "./codec.js";
import type { Role } from "./context.js";
import { mergeTopKeys } from "./leaders.js";
import { withinListedRules } from "./listed-rules.js";
import { mergeOverrides } from "./override-pages.js";
import { failedAllow, failedGetHits, failedHit, summarize } from "./responses.js";
import * as validateAdmin from "./validate-admin.js";
import * as validate from "./validate.js";

/** An RPC as it is on the wire. */
export interface Method<In = unknown, Out = unknown> {
  readonly path: string;
  readonly input: Codec<In>;
  readonly output: Codec<Out>;
}

interface Row<In, Out> extends Method<In, Out> {
  readonly role: Role;
  /** Throws INVALID_FIELD if the request as a whole is not valid. */
  validate(request: In): void;
}

/** For the owner of the request's key, or for the node that was called. */
interface PlainOperation<In, Out> extends Row<In, Out> {
  readonly route: "key" | "node";
}

/** For the owner of one shard. */
interface ShardOperation<In, Out> extends Row<In, Out> {
  readonly route: "shard";
  shardOf(request: In): number;
}

/** No RPC, and never routed: Weir itself sends it, to an owner that it has already found. */
interface InternalOperation<In, Out> extends Pick<Method<In, Out>, "input" | "output"> {
  readonly route: "internal";
}

/** One of those whose request is a list of batches' parts. Like batches, such lists may be joined. */
export interface PartsOperation<In = Parts, Out = Answers> extends InternalOperation<In, Out> {
  assemble(responses: Answer[]): Out;
}

/** For the owner of every shard. */
interface ScanOperation<In, Out> extends Row<In, Out> {
  readonly route: "all";
  merge(request: In, parts: readonly Out[]): Out;
  /** Whether it changes the shards, so that a failure part of the way leaves its outcome unknown. */
  changes?(request: In): boolean;
}

export interface Batch {
  readonly requests: Key[];
  readonly allOrNothing?: boolean;
}

export interface Parts {
  readonly requests: Batch[];
}

export interface Answer {
  readonly error?: Failure | undefined;
}

export interface Answers extends Answer {
  readonly responses: Answer[];
}

/** A batch, each item of which is for the owner of its own key. Two more RPCs carry the same operation. */
export interface BatchOperation<In = Batch, Out = Answers> extends Row<In, Out> {
  readonly route: "item";
  /** A batch of one. */
  readonly single: Method<Key, Answer>;
  /** A stream of batches. */
  readonly streamPath: string;
  /** Throws INVALID_FIELD, which fails that item alone. */
  validateItem(item: Key): void;
  failed(error: Failure): Answer;
  assemble(responses: Answer[]): Out;
}

export type Operation<In = unknown, Out = unknown> =
  | PlainOperation<In, Out>
  | ShardOperation<In, Out>
  | InternalOperation<In, Out>
  | ScanOperation<In, Out>
  | BatchOperation<In, Out>;

export function method<In, Out>(
  { path }: { path: string },
  input: Codec<In>,
  output: Codec<Out>,
): Method<In, Out> {
  return { path, input, output };
}

function internal<In, Out>(input: Codec<In>, output: Codec<Out>): InternalOperation<In, Out> {
  return { route: "internal", input, output };
}

function onParts<In, Out extends Answers>(input: Codec<In>, output: Codec<Out>): PartsOperation<In, Out> {
  return { ...internal(input, output), assemble: (responses) => ({ responses }) as Out };
}

const { RateLimiterServiceService: limits } = limiter;
const { HitCounterServiceService: hits } = counter;
const { AdminServiceService: admins } = admin;
const { PipelineServiceService: pipelines } = pipeline;

/** ts-proto's definitions of the services that the rows belong to. */
export const SERVICES = [limits, hits, admins, pipelines];

/**
 * The path of the pipeline that carries each role's operations. The admins' belongs to AdminService, so that
 * a proxy or an interceptor that guards that service by its path guards this too.
 */
export const PIPELINES: Readonly<Record<Role, string>> = {
  anyone: pipelines.probe.path,
  caller: pipelines.run.path,
  admin: admins.pipeline.path,
};

/** The call that every pipeline takes. Its request is empty. */
export const PROBE = {
  ...method({ path: "" }, admin.GetStatusRequest, pipeline.NodeState),
  role: "anyone",
} as const;

export const OPERATIONS = {
  allow: {
    ...method(limits.allowBatch, limiter.AllowBatchRequest, limiter.AllowBatchResponse),
    single: method(limits.allow, limiter.AllowRequest, limiter.AllowResponse),
    streamPath: limits.allowStream.path,
    role: "caller",
    route: "item",
    validate: validate.validateAllowBatch,
    validateItem: validate.validateAllow,
    failed: failedAllow,
    assemble: summarize,
  },
  allowEach: internal(peer.AllowEachRequest, peer.AllowEachResponse),
  prepare: onParts(peer.PrepareRequest, peer.PrepareResponse),
  // Never joined: a vote that waits could keep back the very vote that it is waiting on.
  prepareInTurn: internal(peer.Proposal, peer.Vote),
  finish: onParts(peer.FinishRequest, peer.FinishResponse),
  refund: {
    ...method(limits.refund, limiter.RefundRequest, limiter.RefundResponse),
    role: "caller",
    route: "key",
    validate: validate.validateRefund,
  },
  reset: {
    ...method(limits.reset, limiter.ResetRequest, limiter.ResetResponse),
    role: "caller",
    route: "key",
    validate: validate.validateReset,
  },
  settle: {
    ...method(limits.settle, limiter.SettleRequest, limiter.SettleResponse),
    role: "caller",
    route: "key",
    validate: validate.validateSettle,
  },
  renew: {
    ...method(limits.renew, limiter.RenewRequest, limiter.RenewResponse),
    role: "caller",
    route: "key",
    validate: validate.validateRenew,
  },
  hit: {
    ...method(hits.hitBatch, counter.HitBatchRequest, counter.HitBatchResponse),
    single: method(hits.hit, counter.HitRequest, counter.HitResponse),
    streamPath: hits.hitStream.path,
    role: "caller",
    route: "item",
    validate: validate.anything,
    validateItem: validate.validateHit,
    failed: failedHit,
    assemble: (responses: counter.HitResponse[]) => ({ responses }),
  },
  getHits: {
    ...method(hits.getHitsBatch, counter.GetHitsBatchRequest, counter.GetHitsBatchResponse),
    single: method(hits.getHits, counter.GetHitsRequest, counter.GetHitsResponse),
    streamPath: hits.getHitsStream.path,
    role: "caller",
    route: "item",
    validate: validate.validateGetHitsBatch,
    validateItem: validate.validateGetHits,
    failed: failedGetHits,
    assemble: (responses: counter.GetHitsResponse[]) => ({ responses }),
  },
  resetHits: {
    ...method(hits.resetHits, counter.ResetHitsRequest, counter.ResetHitsResponse),
    role: "caller",
    route: "key",
    validate: validate.validateKey,
  },
  inspect: {
    ...method(admins.inspect, admin.InspectRequest, admin.InspectResponse),
    role: "admin",
    route: "key",
    validate: validate.validateKey,
  },
  topKeys: {
    ...method(admins.topKeys, admin.TopKeysRequest, admin.TopKeysResponse),
    role: "admin",
    route: "all",
    validate: validateAdmin.validateTopKeys,
    merge: (request: admin.TopKeysRequest, parts: readonly admin.TopKeysResponse[]) =>
      withinListedRules(mergeTopKeys(request, parts)),
  },
  setOverride: {
    ...method(admins.setOverride, admin.SetOverrideRequest, admin.SetOverrideResponse),
    role: "admin",
    route: "key",
    validate: validateAdmin.validateSetOverride,
  },
  deleteOverride: {
    ...method(admins.deleteOverride, admin.DeleteOverrideRequest, admin.DeleteOverrideResponse),
    role: "admin",
    route: "key",
    validate: validateAdmin.validateDeleteOverride,
  },
  listOverrides: {
    ...method(admins.listOverrides, admin.ListOverridesRequest, admin.ListOverridesResponse),
    role: "admin",
    route: "all",
    validate: validateAdmin.validateListOverrides,
    merge: mergeOverrides,
  },
  forgetNamespace: {
    ...method(admins.forgetNamespace, admin.ForgetNamespaceRequest, admin.ForgetNamespaceResponse),
    role: "admin",
    route: "all",
    validate: validateAdmin.validateForgetNamespace,
    changes: ({ dryRun }: admin.ForgetNamespaceRequest) => !dryRun,
    merge: (_: unknown, parts: readonly admin.ForgetNamespaceResponse[]) => ({
      forgotten: parts.reduce((sum, { forgotten = 0 }) => sum + forgotten, 0),
    }),
  },
  readBackup: {
    ...method(admins.readBackup, admin.ReadBackupRequest, admin.ReadBackupResponse),
    role: "admin",
    route: "shard",
    validate: validateAdmin.validateShard,
    shardOf: ({ shard }: admin.ReadBackupRequest) => shard,
  },
  restorePage: {
    ...method(admins.restorePage, admin.RestorePageRequest, admin.RestorePageResponse),
    role: "admin",
    route: "shard",
    validate: validateAdmin.validateRestorePage,
    shardOf: ({ shard }: admin.RestorePageRequest) => shard,
  },
  trackRestore: {
    ...method(admins.trackRestore, admin.TrackRestoreRequest, admin.TrackRestoreResponse),
    role: "admin",
    route: "shard",
    validate: validateAdmin.validateTrackRestore,
    shardOf: () => 0,
  },
  getStatus: {
    ...method(admins.getStatus, admin.GetStatusRequest, admin.GetStatusResponse),
    role: "admin",
    route: "node",
    validate: validate.anything,
  },
} as const;

type Table = typeof OPERATIONS;

export type OperationName = keyof Table;
/** The operations that are answered from shards. */
export type ShardOperationName = {
  [Name in OperationName]: Table[Name]["route"] extends "node" ? never : Name;
}[OperationName];

export type Request<Name extends OperationName> = ReturnType<Table[Name]["input"]["decode"]>;
export type Response<Name extends OperationName> = ReturnType<Table[Name]["output"]["decode"]>;

/** The table again, under a type that checks each row against its own messages. */
const ROWS: { readonly [Name in OperationName]: Operation<Request<Name>, Response<Name>> } = OPERATIONS;

/** A row, for code that serves every operation alike. */
export function operationOf<Name extends OperationName>(
  name: Name,
): Operation<Request<Name>, Response<Name>> {
  return ROWS[name];
}
