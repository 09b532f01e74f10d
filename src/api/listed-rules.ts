// How many rules one reply may list. A policy can have a hundred, so a short request could otherwise ask for a
// reply far larger than the 4 MiB that gRPC's clients take by default.
import type { LogUsage } from "../../generated/weir/v1/admin.js";
import type { AllowRequest } from "../../generated/weir/v1/rate_limiter.js";
import { WeirError } from "../core/errors.js";

/** Each takes up to 200 bytes, and the rest of the reply needs room too. */
export const MAX_LISTED_RULES = 10_000;

/** How many rules the answer to a check lists, if its policy is taken to have `policyRules`. */
export function listedRulesOf({ detail, policy, rules }: AllowRequest, policyRules: number): number {
  if (!detail) return 0;
  return policy === "" ? Math.max(1, rules.length) : policyRules;
}

/** Throws BATCH_TOO_LARGE before a batch is charged, if its caller might then be unable to read the reply. */
export function checkListedRules(checks: readonly AllowRequest[], policyRules: number): void {
  let listed = 0;
  for (let index = 0; index < checks.length; index++) {
    if (checks[index]!.detail) listed += listedRulesOf(checks[index]!, policyRules);
  }
  if (listed <= MAX_LISTED_RULES) return;
  throw new WeirError(
    "BATCH_TOO_LARGE",
    `with detail, the reply could list ${listed} rules, more than ${MAX_LISTED_RULES}: a policy counts as ${policyRules}`,
  );
}

/**
 * Once a listing has all the rules that it may, the policies after that are left with none. Each still has its
 * deciding rule's figures. An inline rule is always kept, since nothing else tells it from the key's others.
 */
export function withinListedRules<Listing extends { logs: LogUsage[] }>(listing: Listing): Listing {
  let listed = 0;
  const logs = listing.logs.map((log) =>
    (listed += log.rules.length) <= MAX_LISTED_RULES || log.policy === "" ? log : { ...log, rules: [] },
  );
  return { ...listing, logs };
}
