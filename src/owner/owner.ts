import * as admin from "../../generated/weir/v1/admin.js";
import * as counter from "../../generated/weir/v1/hit_counter.js";
import * as limiter from "../../generated/weir/v1/rate_limiter.js";
import type { Codec } from "../api/codec.js";

/** All that can be asked of a shard's owner. A unary Allow or Hit is a batch of one. */
interface Messages {
  allow: [limiter.AllowBatchRequest, limiter.AllowBatchResponse];
  refund: [limiter.RefundRequest, limiter.RefundResponse];
  reset: [limiter.ResetRequest, limiter.ResetResponse];
  hit: [counter.HitBatchRequest, counter.HitBatchResponse];
  getHits: [counter.GetHitsRequest, counter.GetHitsResponse];
  resetHits: [counter.ResetHitsRequest, counter.ResetHitsResponse];
  inspect: [admin.InspectRequest, admin.InspectResponse];
  topKeys: [admin.TopKeysRequest, admin.TopKeysResponse];
  getStatus: [admin.GetStatusRequest, admin.GetStatusResponse];
}

export type Operation = keyof Messages;
export type Request<Op extends Operation> = Messages[Op][0];
export type Response<Op extends Operation> = Messages[Op][1];

export const CODECS: { readonly [Op in Operation]: readonly [Codec<Request<Op>>, Codec<Response<Op>>] } = {
  allow: [limiter.AllowBatchRequest, limiter.AllowBatchResponse],
  refund: [limiter.RefundRequest, limiter.RefundResponse],
  reset: [limiter.ResetRequest, limiter.ResetResponse],
  hit: [counter.HitBatchRequest, counter.HitBatchResponse],
  getHits: [counter.GetHitsRequest, counter.GetHitsResponse],
  resetHits: [counter.ResetHitsRequest, counter.ResetHitsResponse],
  inspect: [admin.InspectRequest, admin.InspectResponse],
  topKeys: [admin.TopKeysRequest, admin.TopKeysResponse],
  getStatus: [admin.GetStatusRequest, admin.GetStatusResponse],
};

/**
 * Whoever decides for some shards: in this process, in another, or several behind a router.
 *
 * Requests are already valid. Calls on one key take effect in the order of the `run` calls, with no need
 * to await one before the next. `run` never throws; it rejects with a WeirError, or else on a bug. A call
 * that has to wait its turn is dropped once `deadline`, in `Date.now()`'s terms, has passed.
 */
export interface Owner {
  run<Op extends Operation>(operation: Op, request: Request<Op>, deadline?: number): Promise<Response<Op>>;
}
