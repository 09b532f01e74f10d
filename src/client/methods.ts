import * as health from "../../generated/grpc/health/v1/health.js";
import * as admin from "../../generated/weir/v1/admin.js";
import * as counter from "../../generated/weir/v1/hit_counter.js";
import * as limiter from "../../generated/weir/v1/rate_limiter.js";
import type { Codec } from "../api/codec.js";

export interface Method<Request = unknown, Response = unknown> {
  readonly path: string;
  readonly input: Codec<Request>;
  readonly output: Codec<Response>;
}

function method<In, Out>({ path }: { path: string }, input: Codec<In>, output: Codec<Out>): Method<In, Out> {
  return { path, input, output };
}

const { RateLimiterServiceService: limits } = limiter;
const { HitCounterServiceService: hits } = counter;
const { AdminServiceService: admins } = admin;

export const METHODS = {
  allow: method(limits.allowStream, limiter.AllowBatchRequest, limiter.AllowBatchResponse),
  refund: method(limits.refund, limiter.RefundRequest, limiter.RefundResponse),
  reset: method(limits.reset, limiter.ResetRequest, limiter.ResetResponse),
  hit: method(hits.hitStream, counter.HitBatchRequest, counter.HitBatchResponse),
  getHits: method(hits.getHits, counter.GetHitsRequest, counter.GetHitsResponse),
  resetHits: method(hits.resetHits, counter.ResetHitsRequest, counter.ResetHitsResponse),
  inspect: method(admins.inspect, admin.InspectRequest, admin.InspectResponse),
  topKeys: method(admins.topKeys, admin.TopKeysRequest, admin.TopKeysResponse),
  getStatus: method(admins.getStatus, admin.GetStatusRequest, admin.GetStatusResponse),
  health: method(health.HealthService.check, health.HealthCheckRequest, health.HealthCheckResponse),
};

export function isServing({ status }: health.HealthCheckResponse): boolean {
  return status === health.HealthCheckResponse_ServingStatus.SERVING;
}
