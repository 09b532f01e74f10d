import type { TopKeysRequest } from "../../generated/weir/v1/admin.js";
import type { GetHitsRequest, HitRequest } from "../../generated/weir/v1/hit_counter.js";
import {
  Mode,
  type AllowBatchRequest,
  type AllowRequest,
  type RefundRequest,
  type ResetRequest,
} from "../../generated/weir/v1/rate_limiter.js";
import {
  MAX_AMOUNT,
  MAX_KEY_BYTES,
  MAX_LISTED,
  MAX_NAME_BYTES,
  MAX_SECONDS,
  MAX_SERIES_SECONDS,
  MAX_WINDOW_MS,
} from "../core/bounds.js";
import { expected, WeirError } from "../core/errors.js";
import type { Key } from "../core/key-bytes.js";

// Each of these throws INVALID_FIELD at the first fault. No message repeats a key: they reach logs.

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
}

export function validateGetHits(request: GetHitsRequest): void {
  validateKey(request);
  checkSeconds(request.timestampSeconds);
  checkRange("window_seconds", request.windowSeconds, 1, MAX_WINDOW_MS / 1000);
  if (request.perSecond) {
    checkRange("with per_second, window_seconds", request.windowSeconds, 1, MAX_SERIES_SECONDS);
  }
}

export function validateAllow(request: AllowRequest): void {
  validateKey(request);
  if (request.policy === "") {
    if (request.limit === undefined) throw invalid("limit is unset: give limit and window_ms, or a policy");
    if (request.tier !== "") throw invalid("tier is set without a policy");
    checkAmount("limit", request.limit);
  } else {
    if (request.limit !== undefined) throw invalid("policy and limit are both set: give one of them");
    checkName("tier", request.tier);
  }
  checkLogName(request);
  checkAmount("cost", request.cost);
  checkAmount("timestamp_ms", request.timestampMs);
  const mode: number = request.mode;
  if (mode < Mode.MODE_UNSPECIFIED || mode > Mode.MODE_RECORD) {
    throw invalid(`mode is ${mode}, and must be unset, MODE_PEEK or MODE_RECORD`);
  }
}

/** An all-or-nothing batch is valid or not as a whole. In any other, an item's fault is its own. */
export function validateAllowBatch({ requests, allOrNothing }: AllowBatchRequest): void {
  if (!allOrNothing) return;
  requests.forEach((request, index) => {
    try {
      validateAllow(request);
      if (request.mode === Mode.MODE_RECORD) {
        throw invalid("mode is MODE_RECORD, which all_or_nothing forbids");
      }
    } catch (error) {
      throw invalid(`requests[${index}]: ${expected(error).message}`);
    }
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
  checkAmount("admitted_at_ms", request.admittedAtMs);
  checkAmount("cost", request.cost);
}

export function validateReset(request: ResetRequest): void {
  validateKey(request);
  checkLogName(request);
}

export function validateTopKeys(request: TopKeysRequest): void {
  checkRange("count", request.count, 1, MAX_LISTED);
  checkName("namespace", request.namespace ?? "");
}

function checkLogName({ policy, windowMs }: ResetRequest): void {
  if (policy === "" && windowMs === 0) throw invalid("window_ms is 0 or unset: give a window, or a policy");
  if (policy === "") return checkRange("window_ms", windowMs, 1, MAX_WINDOW_MS);
  if (windowMs !== 0) throw invalid("policy and window_ms are both set: give one of them");
  checkName("policy", policy);
}

function checkName(field: string, text: string): void {
  if (text !== "") checkText(field, text, 0, MAX_NAME_BYTES);
}

function checkText(field: string, text: string, least: number, most: number): void {
  if (!text.isWellFormed()) throw invalid(`${field} is not valid UTF-8`);
  // One UTF-16 unit is at most three bytes, so most text needs no counting.
  if (text.length >= least && (text.length * 3 <= most || Buffer.byteLength(text) <= most)) return;
  throw invalid(`${field} is ${Buffer.byteLength(text)} bytes long, and must be ${least} to ${most}`);
}

function checkAmount(field: string, value: number | undefined): void {
  checkRange(field, value, 0, MAX_AMOUNT);
}

function checkSeconds(value: number | undefined): void {
  if (value !== undefined && value > MAX_SECONDS) {
    throw invalid(
      `timestamp_seconds is ${value}, which is above ${MAX_SECONDS}: send seconds, not milliseconds`,
    );
  }
  checkRange("timestamp_seconds", value, 0, MAX_SECONDS);
}

function checkRange(field: string, value: number | undefined, least: number, most: number): void {
  if (value === undefined || (value >= least && value <= most && Number.isInteger(value))) return;
  const beyond = Math.abs(value) === Number.MAX_SAFE_INTEGER ? " or beyond" : "";
  throw invalid(`${field} is ${value}${beyond}, and must be an integer from ${least} to ${most}`);
}

function invalid(message: string): WeirError {
  return new WeirError("INVALID_FIELD", message);
}
