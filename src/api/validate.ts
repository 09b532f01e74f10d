// Validates the requests of the limiter and the counter. Each function throws INVALID_FIELD at the first fault.
import type { GetHitsBatchRequest, GetHitsRequest, HitRequest } from "../../generated/weir/v1/hit_counter.js";
import {
  Mode,
  type AllowBatchRequest,
  type AllowRequest,
  type RefundRequest,
  type RenewRequest,
  type ResetRequest,
  type SettleRequest,
} from "../../generated/weir/v1/rate_limiter.js";
import {
  COUNTER_WINDOW_SECONDS,
  MAX_AMOUNT,
  MAX_KEY_BYTES,
  MAX_NAME_BYTES,
  MAX_RULES,
  MAX_SECONDS,
  MAX_SERIES_POINTS,
  MAX_WAIT_MS,
  MAX_WINDOW_MS,
} from "../core/bounds.js";
import type { Key } from "../core/key-bytes.js";
import {
  checkAmount,
  checkEach,
  checkName,
  checkPoints,
  checkRange,
  checkText,
  invalid,
} from "./field-checks.js";
import { checkListedRules, MAX_LISTED_RULES } from "./listed-rules.js";
import { checkUsageName } from "./validate-usage.js";

/**
 * Only a key's owner knows how many rules its policy has. Taking the most that it could have would refuse
 * ordinary batches, so a policy counts as this many.
 */
const USUAL_POLICY_RULES = 10;

/** For a request that has no field to get wrong. */
export function anything(): void {}

export function validateKey({ namespace, key }: Key): void {
  checkText("key", key, 1, MAX_KEY_BYTES);
  checkName("namespace", namespace);
}

export function validateHit(request: HitRequest): void {
  validateKey(request);
  checkAmount("count", request.count);
  checkSeconds(request.timestampSeconds);
  checkName("request_id", request.requestId);
}

export function validateGetHits(request: GetHitsRequest): void {
  const { windowSeconds = COUNTER_WINDOW_SECONDS, stepSeconds } = request;
  validateKey(request);
  checkSeconds(request.timestampSeconds);
  checkRange("window_seconds", windowSeconds, 1, MAX_WINDOW_MS / 1000);
  if (request.perSecond) {
    if (stepSeconds !== undefined) {
      throw invalid("per_second and step_seconds are both set: give one of them");
    }
    checkRange("with per_second, window_seconds", windowSeconds, 1, MAX_SERIES_POINTS);
  }
  if (stepSeconds === undefined) return;
  checkRange("step_seconds", stepSeconds, Math.ceil(windowSeconds / MAX_SERIES_POINTS), windowSeconds);
  if (windowSeconds % stepSeconds !== 0) {
    throw invalid(`step_seconds is ${stepSeconds}, and must divide the window of ${windowSeconds} s`);
  }
}

/** How many counts the series in a query's reply has. */
export function pointsOf({ perSecond, stepSeconds, windowSeconds }: GetHitsRequest): number {
  const step = perSecond ? 1 : stepSeconds;
  return step ? Math.max(0, windowSeconds ?? COUNTER_WINDOW_SECONDS) / Math.abs(step) : 0;
}

export function validateGetHitsBatch({ requests }: GetHitsBatchRequest): void {
  checkPoints(requests.reduce((sum, query) => sum + Math.min(pointsOf(query), MAX_SERIES_POINTS), 0));
}

export function validateAllow(request: AllowRequest): void {
  validateKey(request);
  if (request.policy !== "") {
    if (request.limit !== undefined) throw invalid("policy and limit are both set: give one of them");
    checkName("tier", request.tier);
  } else if (request.tier !== "") {
    throw invalid("tier is set without a policy");
  } else if (request.rules.length > 0) {
    if (request.limit !== undefined) throw invalid("rules and limit are both set: give one of them");
    const index = request.rules.findIndex(({ limit }) => limit === undefined);
    if (index >= 0) throw invalid(`rules[${index}]: limit is unset`);
  } else {
    if (request.limit === undefined) {
      throw invalid("limit is unset: give limit and window_ms, rules or a policy");
    }
    checkAmount("limit", request.limit);
  }
  checkUsageName(request);
  checkAmount("cost", request.cost);
  checkAmount("timestamp_ms", request.timestampMs);
  checkAmount("period_anchor_ms", request.periodAnchorMs);
  checkName("request_id", request.requestId);
  const mode: number = request.mode;
  if (mode < Mode.MODE_UNSPECIFIED || mode > Mode.MODE_RECORD) {
    throw invalid(`mode is ${mode}, and must be unset, MODE_PEEK or MODE_RECORD`);
  }
  if (request.maxWaitMs === 0) return;
  checkRange("max_wait_ms", request.maxWaitMs, 0, MAX_WAIT_MS);
  if (mode === Mode.MODE_RECORD) throw invalid("max_wait_ms is set, which MODE_RECORD forbids");
}

/** An all-or-nothing batch is valid or not as a whole. In any other, an item's fault is its own. */
export function validateAllowBatch({ requests, allOrNothing }: AllowBatchRequest): void {
  if (requests.length * MAX_RULES > MAX_LISTED_RULES) checkListedRules(requests, USUAL_POLICY_RULES);
  if (!allOrNothing) return;
  let receipts: Set<string> | undefined;
  checkEach("requests", requests, (request) => {
    validateAllow(request);
    if (request.mode === Mode.MODE_RECORD) throw invalid("mode is MODE_RECORD, which all_or_nothing forbids");
    if (request.maxWaitMs !== 0) throw invalid("max_wait_ms is set, which all_or_nothing forbids");
    if (request.requestId === "") return;
    const receipt = JSON.stringify([request.namespace, request.key, request.requestId]);
    if (receipts?.has(receipt)) throw invalid("an earlier request has the same key and request_id");
    (receipts ??= new Set()).add(receipt);
  });
}

export function validateRefund(request: RefundRequest): void {
  validateReset(request);
  if (request.newest === (request.admittedAtMs !== undefined)) {
    throw invalid(
      request.newest
        ? "admitted_at_ms and newest are both set: give one of them"
        : "admitted_at_ms is unset: give the timestamp_ms of the reply that admitted the cost",
    );
  }
  checkRange("admitted_at_ms", request.admittedAtMs, 0, MAX_AMOUNT + MAX_WAIT_MS);
  checkAmount("cost", request.cost);
  checkName("request_id", request.requestId);
}

export function validateReset(request: ResetRequest): void {
  validateKey(request);
  checkUsageName(request);
}

export function validateSettle(request: SettleRequest): void {
  validateRenew(request);
  checkAmount("cost", request.cost);
}

export function validateRenew(request: RenewRequest): void {
  validateKey(request);
  checkText("request_id", request.requestId, 1, MAX_NAME_BYTES);
}

function checkSeconds(value: number | undefined): void {
  if (value !== undefined && value > MAX_SECONDS) {
    throw invalid(
      `timestamp_seconds is ${value}, which is above ${MAX_SECONDS}: send seconds, not milliseconds`,
    );
  }
  checkRange("timestamp_seconds", value, 0, MAX_SECONDS);
}
