import { createHash } from "node:crypto";
import type * as admin from "../../generated/weir/v1/admin.js";
import type { GetHitsRequest, HitRequest } from "../../generated/weir/v1/hit_counter.js";
import {
  Mode,
  RefundRequest,
  type AllowRequest,
  type Period,
  type RenewRequest,
  type ResetRequest,
  type Rule,
  type SettleRequest,
} from "../../generated/weir/v1/rate_limiter.js";
import { encode } from "../api/codec.js";
import * as validateAdmin from "../api/validate-admin.js";
import * as validate from "../api/validate.js";
import { MAX_BATCH_ITEMS } from "../core/bounds.js";
import { WeirError } from "../core/errors.js";
import type { Key } from "../core/key-bytes.js";
import { PERIODS } from "../core/period.js";
import { fieldsOf, flag, list, number, requiredNumber, text, wrongType, type Fields } from "./fields.js";

// Each of these copies a caller's argument into a valid request, or throws INVALID_FIELD.

// The fields that each argument may have. A call that names a usage or a counter takes the whole of the check or
// the hit that made it, as in `refund({ ...check, admittedAtMs })`.
const KEY = ["key", "namespace"];
const LIMIT = ["limit", "windowMs", "policy", "tier", "rules"];
const SPENDING = [
  "cost",
  "timestampMs",
  "mode",
  "shadow",
  "periodAnchorMs",
  "maxWaitMs",
  "detail",
  "requestId",
];
const CHECK = [...KEY, ...LIMIT, ...SPENDING];
const RULE = [
  "limit",
  "windowMs",
  "burst",
  "period",
  "timezone",
  "leaseMs",
  "name",
  "perRequest",
  "lockoutMs",
];
const REFUND = [...CHECK, "admittedAtMs", "newest", "wholeRequest"];
const HIT = [...KEY, "count", "timestampSeconds", "requestId"];
const HITS_QUERY = [...HIT, "windowSeconds", "perSecond", "stepSeconds"];
const CHECK_OR_HIT = [...new Set([...CHECK, ...HIT])];
const TOP_KEYS_QUERY = ["count", "namespace", "perSecond", "windowSeconds", "prefix"];
const OVERRIDE = [...KEY, "policy", "limits", "tier", "unlimited", "blocked", "ttlMs", "reason"];
/** `deleteOverride` also takes an override as it was listed. */
const LISTED_OVERRIDE = [...OVERRIDE, "expiresAtMs", "setAtMs", "problem"];
const OVERRIDES_QUERY = ["namespace", "policy", "pageSize", "pageToken"];
const NAMESPACE_TO_FORGET = ["namespace", "dryRun"];

/** Shared by every request that has none, and never changed. */
const NO_RULES: Rule[] = [];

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
    rules: rulesOf(fields.rules),
    periodAnchorMs: number("periodAnchorMs", fields.periodAnchorMs),
    maxWaitMs: number("maxWaitMs", fields.maxWaitMs) ?? 0,
    detail: flag("detail", fields.detail),
    requestId: text("requestId", fields.requestId) ?? "",
  };
  validate.validateAllow(request);
  return request;
}

/** For a method that waits for the check, or for work that it admits. */
export function liveRequest(method: string, check: unknown, namespace: string): AllowRequest {
  const request = allowRequest(check, namespace);
  if (request.mode === Mode.MODE_UNSPECIFIED && request.timestampMs === undefined) return request;
  throw new WeirError("INVALID_FIELD", `${method} waits in real time, and takes no mode or timestampMs`);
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
    wholeRequest: flag("wholeRequest", fields.wholeRequest),
    requestId: text("requestId", fields.requestId) ?? "",
  };
  validate.validateRefund(request);
  return withOwnId(request);
}

/**
 * The id that comes with a refund is often its check's, which Weir would refuse as reused. So the refund gets
 * one made from all that it says: the same refund has the same id in any process, and another has another.
 */
export function withOwnId(refund: RefundRequest): RefundRequest {
  if (refund.requestId === "") return refund;
  const digest = createHash("sha256").update(encode(RefundRequest, refund)).digest();
  return { ...refund, requestId: `refund:${digest.toString("base64url", 0, 18)}` };
}

export function resetRequest(log: unknown, namespace: string): ResetRequest {
  const request = logOf(fieldsOf(log, CHECK), namespace);
  validate.validateReset(request);
  return request;
}

export function settleRequest(settlement: unknown, namespace: string): SettleRequest {
  const fields = fieldsOf(settlement, CHECK);
  const request = { ...admissionOf(fields, namespace), cost: number("cost", fields.cost) };
  validate.validateSettle(request);
  return request;
}

export function renewRequest(admission: unknown, namespace: string): RenewRequest {
  const request = admissionOf(fieldsOf(admission, CHECK), namespace);
  validate.validateRenew(request);
  return request;
}

export function hitRequest(hit: unknown, namespace: string): HitRequest {
  const fields = fieldsOf(hit, HIT);
  const request = {
    key: text("key", fields.key) ?? "",
    namespace: text("namespace", fields.namespace) ?? namespace,
    count: number("count", fields.count),
    timestampSeconds: number("timestampSeconds", fields.timestampSeconds),
    requestId: text("requestId", fields.requestId) ?? "",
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
    stepSeconds: number("stepSeconds", fields.stepSeconds),
  };
  validate.validateGetHits(request);
  return request;
}

export function keyRequest(name: unknown, namespace: string): Key {
  const request = keyOf(fieldsOf(name, CHECK_OR_HIT), namespace);
  validate.validateKey(request);
  return request;
}

export function topKeysRequest(query: unknown, namespace: string | undefined): admin.TopKeysRequest {
  const fields = fieldsOf(query, TOP_KEYS_QUERY);
  const request = {
    count: number("count", fields.count),
    namespace: text("namespace", fields.namespace) ?? namespace,
    perSecond: flag("perSecond", fields.perSecond),
    windowSeconds: number("windowSeconds", fields.windowSeconds),
    prefix: text("prefix", fields.prefix) ?? "",
  };
  validateAdmin.validateTopKeys(request);
  return request;
}

export function setOverrideRequest(override: unknown, namespace: string): admin.SetOverrideRequest {
  const fields = fieldsOf(override, OVERRIDE);
  const request = {
    ...overrideNameOf(fields, namespace),
    limits: limitsOf(fields.limits),
    tier: text("tier", fields.tier) ?? "",
    unlimited: flag("unlimited", fields.unlimited),
    blocked: flag("blocked", fields.blocked),
    ttlMs: number("ttlMs", fields.ttlMs) ?? 0,
    reason: text("reason", fields.reason) ?? "",
  };
  validateAdmin.validateSetOverride(request);
  return request;
}

export function deleteOverrideRequest(name: unknown, namespace: string): admin.DeleteOverrideRequest {
  const request = overrideNameOf(fieldsOf(name, LISTED_OVERRIDE), namespace);
  validateAdmin.validateDeleteOverride(request);
  return request;
}

export function listOverridesRequest(
  query: unknown,
  namespace: string | undefined,
): admin.ListOverridesRequest {
  const fields = fieldsOf(query, OVERRIDES_QUERY);
  const request = {
    namespace: text("namespace", fields.namespace) ?? namespace,
    policy: text("policy", fields.policy) ?? "",
    pageSize: number("pageSize", fields.pageSize),
    pageToken: text("pageToken", fields.pageToken) ?? "",
  };
  validateAdmin.validateListOverrides(request);
  return request;
}

export function forgetNamespaceRequest(what: unknown): admin.ForgetNamespaceRequest {
  const fields = fieldsOf(what, NAMESPACE_TO_FORGET);
  const request = { namespace: text("namespace", fields.namespace), dryRun: flag("dryRun", fields.dryRun) };
  validateAdmin.validateForgetNamespace(request);
  return request;
}

function keyOf(fields: Fields, namespace: string): Key {
  return { key: text("key", fields.key) ?? "", namespace: text("namespace", fields.namespace) ?? namespace };
}

function logOf(fields: Fields, namespace: string): ResetRequest {
  return {
    ...keyOf(fields, namespace),
    policy: text("policy", fields.policy) ?? "",
    windowMs: number("windowMs", fields.windowMs) ?? 0,
    rules: rulesOf(fields.rules),
  };
}

function admissionOf(fields: Fields, namespace: string): RenewRequest {
  return { ...keyOf(fields, namespace), requestId: text("requestId", fields.requestId) ?? "" };
}

function overrideNameOf(fields: Fields, namespace: string): admin.DeleteOverrideRequest {
  return { ...keyOf(fields, namespace), policy: text("policy", fields.policy) ?? "" };
}

function modeOf(mode: unknown): Mode {
  if (mode === undefined) return Mode.MODE_UNSPECIFIED;
  if (mode === "peek") return Mode.MODE_PEEK;
  if (mode === "record") return Mode.MODE_RECORD;
  throw new WeirError("INVALID_FIELD", 'mode must be unset, "peek" or "record"');
}

function rulesOf(rules: unknown): Rule[] {
  return rules === undefined ? NO_RULES : list("rules", rules, ruleOf);
}

function ruleOf(at: string, rule: unknown): Rule {
  const fields = fieldsOf(rule, RULE, at);
  return {
    limit: number(`${at}.limit`, fields.limit),
    windowMs: number(`${at}.windowMs`, fields.windowMs) ?? 0,
    burst: number(`${at}.burst`, fields.burst),
    period: periodOf(`${at}.period`, fields.period),
    timezone: text(`${at}.timezone`, fields.timezone) ?? "",
    leaseMs: number(`${at}.leaseMs`, fields.leaseMs) ?? 0,
    name: text(`${at}.name`, fields.name) ?? "",
    perRequest: flag(`${at}.perRequest`, fields.perRequest),
    lockoutMs: list(`${at}.lockoutMs`, fields.lockoutMs, requiredNumber),
  };
}

function periodOf(field: string, period: unknown): Period {
  const index = PERIODS.findIndex((name) => name === (text(field, period) ?? ""));
  if (index >= 0) return index as Period;
  throw new WeirError("INVALID_FIELD", `${field} must be unset, or one of ${PERIODS.slice(1).join(", ")}`);
}

function limitsOf(limits: unknown = {}): Record<string, number> {
  if (typeof limits !== "object" || limits === null || Symbol.iterator in limits) {
    throw new WeirError("INVALID_FIELD", "limits must be a plain object, such as { monthly: 200000 }");
  }
  const entries = Object.entries(limits);
  return Object.fromEntries(
    entries.map(([name, limit]) => [name, requiredNumber("a limit in limits", limit)]),
  );
}
