// Validates AdminService's requests. Each function throws INVALID_FIELD at the first fault.
import {
  RestoreAction,
  type DeleteOverrideRequest,
  type ForgetNamespaceRequest,
  type ListOverridesRequest,
  type RestorePageRequest,
  type SetOverrideRequest,
  type TopKeysRequest,
  type TrackRestoreRequest,
} from "../../generated/weir/v1/admin.js";
import {
  COUNTER_WINDOW_SECONDS,
  MAX_KEY_BYTES,
  MAX_LISTED,
  MAX_NAME_BYTES,
  MAX_PAGE_PART_BYTES,
  MAX_REASON_BYTES,
  MAX_RULES,
  MAX_WINDOW_MS,
} from "../core/bounds.js";
import { quote } from "../core/errors.js";
import { SHARD_COUNT } from "../core/shard-of.js";
import { checkAmount, checkName, checkPoints, checkRange, checkText, invalid } from "./field-checks.js";
import { DEFAULT_TOP_KEYS } from "./leaders.js";
import { positionOf } from "./override-pages.js";
import { validateKey } from "./validate.js";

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
