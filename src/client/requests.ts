import type { TopKeysRequest } from "../../generated/weir/v1/admin.js";
import type { GetHitsRequest, HitRequest } from "../../generated/weir/v1/hit_counter.js";
import {
  Mode,
  type AllowRequest,
  type RefundRequest,
  type ResetRequest,
} from "../../generated/weir/v1/rate_limiter.js";
import * as validate from "../api/validate.js";
import { MAX_BATCH_ITEMS } from "../core/bounds.js";
import { quote, WeirError } from "../core/errors.js";
import type { Key } from "../core/key-bytes.js";

// Each of these copies a caller's argument into a valid request, or throws INVALID_FIELD. They trust no
// type: an item that could not be encoded would take its whole batch with it.

type Fields = Readonly<Partial<Record<string, unknown>>>;

// The fields that each argument may have. A call that names a log or a counter takes the whole of the check or
// the hit that made it, as in `refund({ ...check, admittedAtMs })`.
const KEY = ["key", "namespace"];
const CHECK = [...KEY, "limit", "windowMs", "policy", "tier", "cost", "timestampMs", "mode", "shadow"];
const REFUND = [...CHECK, "admittedAtMs", "newest"];
const HIT = [...KEY, "count", "timestampSeconds"];
const HITS_QUERY = [...HIT, "windowSeconds", "perSecond"];
const CHECK_OR_HIT = [...new Set([...CHECK, ...HIT])];
const TOP_KEYS_QUERY = ["count", "namespace", "perSecond"];

export function allowRequest(check: unknown, namespace: string): AllowRequest {
  const fields = fieldsOf(check, CHECK);
  const request = {
    key: text("key", fields.key) ?? "",
    namespace: text("namespace", fields.namespace) ?? namespace,
    limit: number("limit", fields.limit),
    windowMs: number("windowMs", fields.windowMs) ?? 0,
    cost: number("cost", fields.cost),
    timestampMs: number("timestampMs", fields.timestampMs),
    mode: modeOf(fields.mode),
    policy: text("policy", fields.policy) ?? "",
    tier: text("tier", fields.tier) ?? "",
    shadow: flag("shadow", fields.shadow),
    rules: [],
    maxWaitMs: 0,
    detail: false,
    requestId: "",
  };
  validate.validateAllow(request);
  return request;
}

export function jointRequests(checks: unknown, namespace: string): AllowRequest[] {
  if (!Array.isArray(checks)) throw wrongType("the argument", checks, "an array");
  if (checks.length > MAX_BATCH_ITEMS) {
    throw new WeirError("BATCH_TOO_LARGE", `${checks.length} checks are more than ${MAX_BATCH_ITEMS}`);
  }
  const requests = Array.from(checks, (check) => allowRequest(check, namespace));
  validate.validateAllowBatch({ requests, allOrNothing: true });
  return requests;
}

export function refundRequest(refund: unknown, namespace: string): RefundRequest {
  const fields = fieldsOf(refund, REFUND);
  const request = {
    ...logOf(fields, namespace),
    admittedAtMs: number("admittedAtMs", fields.admittedAtMs),
    cost: number("cost", fields.cost),
    newest: flag("newest", fields.newest),
    requestId: "",
    wholeRequest: false,
  };
  validate.validateRefund(request);
  return request;
}

export function resetRequest(log: unknown, namespace: string): ResetRequest {
  const request = logOf(fieldsOf(log, CHECK), namespace);
  validate.validateReset(request);
  return request;
}

export function hitRequest(hit: unknown, namespace: string): HitRequest {
  const fields = fieldsOf(hit, HIT);
  const request = {
    key: text("key", fields.key) ?? "",
    namespace: text("namespace", fields.namespace) ?? namespace,
    count: number("count", fields.count),
    timestampSeconds: number("timestampSeconds", fields.timestampSeconds),
    requestId: "",
  };
  validate.validateHit(request);
  return request;
}

export function getHitsRequest(query: unknown, namespace: string): GetHitsRequest {
  const fields = fieldsOf(query, HITS_QUERY);
  const request = {
    ...keyOf(fields, namespace),
    timestampSeconds: number("timestampSeconds", fields.timestampSeconds),
    windowSeconds: number("windowSeconds", fields.windowSeconds),
    perSecond: flag("perSecond", fields.perSecond),
  };
  validate.validateGetHits(request);
  return request;
}

export function keyRequest(name: unknown, namespace: string): Key {
  const request = keyOf(fieldsOf(name, CHECK_OR_HIT), namespace);
  validate.validateKey(request);
  return request;
}

export function topKeysRequest(query: unknown, namespace: string | undefined): TopKeysRequest {
  const fields = fieldsOf(query, TOP_KEYS_QUERY);
  const request = {
    count: number("count", fields.count),
    namespace: text("namespace", fields.namespace) ?? namespace,
    perSecond: flag("perSecond", fields.perSecond),
    prefix: "",
  };
  validate.validateTopKeys(request);
  return request;
}

/** Throws unless the value is an object with only known fields. A misspelt one would otherwise be ignored. */
export function fieldsOf(value: unknown, known: readonly string[], name = "the argument"): Fields {
  if (typeof value !== "object" || value === null) throw wrongType(name, value, "an object");
  for (const field in value) {
    if (known.includes(field)) continue;
    const message = `${quote(field)} is not a field of ${name}, whose fields are ${known.join(", ")}`;
    throw new WeirError("INVALID_FIELD", message);
  }
  return value as Fields;
}

function keyOf(fields: Fields, namespace: string): Key {
  return { key: text("key", fields.key) ?? "", namespace: text("namespace", fields.namespace) ?? namespace };
}

function logOf(fields: Fields, namespace: string): ResetRequest {
  return {
    ...keyOf(fields, namespace),
    policy: text("policy", fields.policy) ?? "",
    windowMs: number("windowMs", fields.windowMs) ?? 0,
    rules: [],
  };
}

function modeOf(mode: unknown): Mode {
  if (mode === undefined) return Mode.MODE_UNSPECIFIED;
  if (mode === "peek") return Mode.MODE_PEEK;
  if (mode === "record") return Mode.MODE_RECORD;
  throw new WeirError("INVALID_FIELD", 'mode must be unset, "peek" or "record"');
}

function text(field: string, value: unknown): string | undefined {
  if (typeof value === "string" || value === undefined) return value;
  throw wrongType(field, value, "a string");
}

function number(field: string, value: unknown): number | undefined {
  if (typeof value === "number" || value === undefined) return value;
  throw wrongType(field, value, "a number");
}

function flag(field: string, value: unknown): boolean {
  if (typeof value === "boolean" || value === undefined) return value === true;
  throw wrongType(field, value, "a boolean");
}

function wrongType(field: string, value: unknown, wanted: string): WeirError {
  const found = value === null ? "null" : `of type ${typeof value}`;
  return new WeirError("INVALID_FIELD", `${field} is ${found}, and must be ${wanted}`);
}
