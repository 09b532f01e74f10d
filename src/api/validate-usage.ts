// Validates how a request names its usage: by a window, a policy or a list of rules.
import type { ResetRequest, Rule } from "../../generated/weir/v1/rate_limiter.js";
import { MAX_AMOUNT, MAX_LOCKOUT_STEPS, MAX_RULES, MAX_WINDOW_MS } from "../core/bounds.js";
import { PERIODS } from "../core/period.js";
import { clashIn, faultOfRule, kindOf, nameOf } from "../core/rule.js";
import { checkAmount, checkEach, checkName, checkRange, invalid } from "./field-checks.js";

/** What the protos call the fields that a policy file names otherwise. */
const WORDING = { window: "window_ms", lease: "lease_ms" };

/** A request names its usage in exactly one way. */
export function checkUsageName({ policy, windowMs, rules }: ResetRequest): void {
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
