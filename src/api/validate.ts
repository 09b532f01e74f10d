import { RestoreAction } from "../../generated/weir/v1/admin.js";
import type {
  DeleteOverrideRequest,
  ForgetNamespaceRequest,
  ListOverridesRequest,
  RestorePageRequest,
  SetOverrideRequest,
  TrackRestoreRequest,
  TopKeysRequest,
} from "../../generated/weir/v1/admin.js";
import type { GetHitsBatchRequest, GetHitsRequest, HitRequest } from "../../generated/weir/v1/hit_counter.js";
import {
  Mode,
  type AllowBatchRequest,
  type AllowRequest,
  type RefundRequest,
  type RenewRequest,
  type ResetRequest,
  type Rule,
  type SettleRequest,
} from "../../generated/weir/v1/rate_limiter.js";
import {
  COUNTER_WINDOW_SECONDS,
  MAX_AMOUNT,
  MAX_KEY_BYTES,
  MAX_LISTED,
  MAX_LOCKOUT_STEPS,
  MAX_NAME_BYTES,
  MAX_PAGE_PART_BYTES,
  MAX_REASON_BYTES,
  MAX_REPLY_POINTS,
  MAX_RULES,
  MAX_SECONDS,
  MAX_SERIES_POINTS,
  MAX_WAIT_MS,
  MAX_WINDOW_MS,
} from "../core/bounds.js";
import { expected, quote, WeirError } from "../core/errors.js";
import type { Key } from "../core/key-bytes.js";
import { PERIODS } from "../core/period.js";
import { clashIn, faultOfRule, kindOf, nameOf } from "../core/rule.js";
import { SHARD_COUNT } from "../core/shard-of.js";
import { DEFAULT_TOP_KEYS } from "./leaders.js";
import { positionOf } from "./override-pages.js";

// Each of these throws INVALID_FIELD at the first fault. No message repeats a key: they reach logs.

const WORDING = { window: "window_ms", lease: "lease_ms" };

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

export function validateTopKeys(request: TopKeysRequest): void {
  checkRange("count", request.count, 1, MAX_LISTED);
  checkName("namespace", request.namespace ?? "");
  checkText("prefix", request.prefix, 0, MAX_KEY_BYTES);
  checkRange("window_seconds", request.windowSeconds, 1, MAX_WINDOW_MS / 1000);
  if (request.perSecond) {
    checkPoints((request.count ?? DEFAULT_TOP_KEYS) * (request.windowSeconds ?? COUNTER_WINDOW_SECONDS));
  }
}

export function validateSetOverride(request: SetOverrideRequest): void {
  validateDeleteOverride(request);
  checkRange("ttl_ms", request.ttlMs, 0, MAX_WINDOW_MS);
  checkText("reason", request.reason, 0, MAX_REASON_BYTES);
  checkName("tier", request.tier);
  const limits = Object.entries(request.limits);
  if ([limits.length, request.tier, request.unlimited, request.blocked].filter(Boolean).length !== 1) {
    throw invalid("give exactly one of limits, tier, unlimited and blocked");
  }
  checkRange("the number of limits", limits.length, 0, MAX_RULES);
  for (const [name, limit] of limits) {
    checkText("a rule's name in limits", name, 1, MAX_NAME_BYTES);
    checkAmount(`limits[${quote(name)}]`, limit);
  }
}

export function validateDeleteOverride(request: DeleteOverrideRequest): void {
  validateKey(request);
  checkText("policy", request.policy, 1, MAX_NAME_BYTES);
}

export function validateListOverrides(request: ListOverridesRequest): void {
  checkName("namespace", request.namespace ?? "");
  checkName("policy", request.policy);
  checkRange("page_size", request.pageSize, 1, MAX_LISTED);
  if (positionOf(request.pageToken) === undefined) {
    throw invalid("page_token is not one that ListOverrides gave");
  }
}

export function validateForgetNamespace({ namespace }: ForgetNamespaceRequest): void {
  if (namespace === undefined) {
    throw invalid("namespace is unset: name the one to forget, even if it is empty");
  }
  checkName("namespace", namespace);
}

export function validateShard({ shard }: { shard: number }): void {
  checkRange("shard", shard, 0, SHARD_COUNT - 1);
}

export function validateRestorePage(request: RestorePageRequest): void {
  validateShard(request);
  checkRange("the length of part", request.part.length, 1, MAX_PAGE_PART_BYTES);
  checkRange("action", request.action, 0, RestoreAction.RESTORE_ACTION_OVERWRITE);
}

export function validateTrackRestore({ backupId }: TrackRestoreRequest): void {
  checkText("backup_id", backupId, 1, MAX_NAME_BYTES);
}

/** A request names its usage in exactly one way. */
function checkUsageName({ policy, windowMs, rules }: ResetRequest): void {
  if (rules.length > 0) {
    if (policy === "" && windowMs === 0) return checkRules(rules);
    throw invalid(`rules and ${policy === "" ? "window_ms" : "policy"} are both set: give one of them`);
  }
  if (policy === "" && windowMs === 0) {
    throw invalid("window_ms is 0 or unset: give a window, rules or a policy");
  }
  if (policy === "") return checkRange("window_ms", windowMs, 1, MAX_WINDOW_MS);
  if (windowMs !== 0) throw invalid("policy and window_ms are both set: give one of them");
  checkName("policy", policy);
}

function checkRules(rules: readonly Rule[]): void {
  checkRange("the number of rules", rules.length, 1, MAX_RULES);
  checkEach("rules", rules, checkRule);
  if (rules.length === 1) return;
  const clash = clashIn(rules);
  if (clash) throw invalid(`rules[${clash.index}]: ${clash.cause}`);
  checkEach("rules", rules, (rule, index) => {
    const twin = rules.findIndex((other) => sharesUsage(rule, other));
    if (twin < index) throw invalid(`it would share its usage with rules[${twin}]: give each a name`);
  });
}

function sharesUsage(one: Rule, other: Rule): boolean {
  if (one.windowMs !== other.windowMs || one.period !== other.period || kindOf(one) !== kindOf(other)) {
    return false;
  }
  return one.perRequest === other.perRequest && nameOf(one) === nameOf(other);
}

function checkRule(rule: Rule): void {
  checkAmount("limit", rule.limit);
  checkRange("window_ms", rule.windowMs || undefined, 1, MAX_WINDOW_MS);
  checkRange("burst", rule.burst, 1, MAX_AMOUNT);
  checkRange("period", rule.period, 0, PERIODS.length - 1);
  checkName("timezone", rule.timezone);
  checkRange("lease_ms", rule.leaseMs || undefined, 1, MAX_WINDOW_MS);
  checkName("name", rule.name);
  checkRange("the length of lockout_ms", rule.lockoutMs.length, 0, MAX_LOCKOUT_STEPS);
  for (const ms of rule.lockoutMs) checkRange("lockout_ms", ms, 1, MAX_WINDOW_MS);
  const fault = faultOfRule(rule, WORDING);
  if (fault) throw invalid(fault);
}

function checkEach<Item>(
  field: string,
  items: readonly Item[],
  check: (item: Item, index: number) => void,
): void {
  let index = 0;
  try {
    for (; index < items.length; index++) check(items[index]!, index);
  } catch (error) {
    throw invalid(`${field}[${index}]: ${expected(error).message}`);
  }
}

function checkPoints(points: number): void {
  if (points <= MAX_REPLY_POINTS) return;
  throw invalid(`the series would have ${Math.ceil(points)} counts in all, and may have ${MAX_REPLY_POINTS}`);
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
