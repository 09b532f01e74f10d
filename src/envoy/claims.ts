import type {
  RateLimitDescriptor,
  RateLimitRequest,
} from "../../generated/envoy/service/ratelimit/v3/rls.js";
import { MAX_AMOUNT } from "../core/bounds.js";
import { WeirError } from "../core/errors.js";
import { keyOf, withEntry } from "./names.js";
import { matchEntries, type Domain, type EnvoyRule, type Match } from "./rule-tree.js";
import { windowOf } from "./units.js";

/** What one descriptor asks of one log. */
export interface Claim {
  /** The descriptor's place in the request. */
  readonly index: number;
  readonly rule: EnvoyRule;
  readonly namespace: string;
  readonly key: string;
  readonly limit: number;
  readonly windowMs: number;
  readonly amount: number;
  readonly isRefund: boolean;
  /** The caller named a positive amount to spend, so this may be the report of a cost. */
  readonly isExplicit: boolean;
}

/** Each descriptor's rule, unless it has none or another descriptor's rule replaces it. */
export function matchesOf({ level }: Domain, { descriptors }: RateLimitRequest): (Match | undefined)[] {
  let replaced: Set<string> | undefined;
  const matches = descriptors.map((descriptor, index) => {
    const match = descriptor.limit ? ownLimit(descriptor, index) : matchEntries(level, descriptor.entries);
    if (match) for (const name of match.rule.replaces) (replaced ??= new Set()).add(name);
    return match;
  });
  return replaced
    ? matches.map((match) => (match && replaced!.has(match.rule.name) ? undefined : match))
    : matches;
}

/** A claim for each match that has a limit. */
export function claimsOf(
  { namespace }: Domain,
  request: RateLimitRequest,
  matches: (Match | undefined)[],
): Claim[] {
  const claims: Claim[] = [];
  matches.forEach((match, index) => {
    if (!match?.rule.limit) return;
    const { hitsAddend, isNegativeHits: isRefund } = request.descriptors[index]!;
    claims.push({
      index,
      rule: match.rule,
      namespace,
      key: match.key,
      limit: match.rule.limit.requestsPerUnit,
      windowMs: windowOf(match.rule.limit),
      amount: Math.min(hitsAddend ?? (request.hitsAddend || 1), MAX_AMOUNT),
      isRefund,
      // On the request, 1 is only the default written out.
      isExplicit: !isRefund && (hitsAddend === undefined ? request.hitsAddend > 1 : hitsAddend > 0),
    });
  });
  return claims;
}

/** A limit that the descriptor brings is a rule for its entries' keys, whatever their values. */
function ownLimit({ entries, limit }: RateLimitDescriptor, index: number): Match | undefined {
  if (Number.isNaN(windowOf(limit!))) {
    const cause = "must have a unit from SECOND to YEAR, and a window of at most 366 days";
    throw new WeirError("INVALID_FIELD", `descriptors[${index}].limit ${cause}`);
  }
  if (entries.length === 0) return undefined;
  return {
    key: keyOf(entries.reduce((list, { key, value }) => withEntry(list, key, value), "")),
    rule: {
      path: keyOf(entries.reduce((list, { key }) => withEntry(list, key, undefined), "")),
      name: "",
      limit: { ...limit!, name: "" },
      replaces: [],
      isShadow: false,
      isQuota: false,
      reportsAfter: false,
      metadata: undefined,
    },
  };
}
