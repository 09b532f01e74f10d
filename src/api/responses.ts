import type { GetHitsResponse, HitResponse } from "../../generated/weir/v1/hit_counter.js";
import type { AllowBatchResponse, AllowResponse } from "../../generated/weir/v1/rate_limiter.js";
import type { Failure } from "../core/errors.js";

/** An error never looks like a refusal: `allowed` is unset. */
export function failedAllow(error: Failure): AllowResponse {
  return {
    retryAfterMs: 0,
    resetAfterMs: 0,
    replenishAfterMs: 0,
    windowMs: 0,
    timestampMs: 0,
    exceedsLimit: false,
    shadowDenied: false,
    rule: "",
    lockedOut: false,
    waitMs: 0,
    replayed: false,
    rules: [],
    leaseMs: 0,
    error,
  };
}

export function failedAllowBatch(error: Failure): AllowBatchResponse {
  return { responses: [], retryAfterMs: 0, error };
}

export function failedHit(error: Failure): HitResponse {
  return { timestampSeconds: 0, replayed: false, error };
}

export function failedGetHits(error: Failure): GetHitsResponse {
  return { timestampSeconds: 0, series: [], error };
}

export function summarize(responses: AllowResponse[]): AllowBatchResponse {
  let allowed: boolean | undefined = true;
  let retryAfterMs = 0;
  for (const response of responses) {
    if (response.allowed !== true && allowed !== false) allowed = response.allowed;
    if (response.retryAfterMs > retryAfterMs) retryAfterMs = response.retryAfterMs;
  }
  return { responses, allowed, retryAfterMs };
}
