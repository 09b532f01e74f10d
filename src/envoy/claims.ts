import type {
  RateLimitDescriptor,
  RateLimitRequest,
} from "../../generated/envoy/service/ratelimit/v3/rls.js";
import { WeirError } from "../core/errors.js";
import { keyOf, withEntry } from "./names.js";
import { matchEntries, type Domain, type EnvoyRule, type Match } from "./rule-tree.js";
import { MAX_UINT32, windowOf } from "./units.js";

/** The path of every limit that a request brings. Its entries are a caller's text, and stay out of labels. */
export const OWN_LIMIT_PATH = "(request)";

/** This is over every limit. Recording more could only overflow a log, and an error lets a request through. */
const MOST_RECORDED = MAX_UINT32 + 1;

/** What one descriptor asks of one log. Its rule has a limit. */
export interface Claim {
  /** The descriptor's place in the request. */
  readonly index: number;
  readonly rule: EnvoyRule;
  readonly namespace: string;
  readonly key: string;
  readonly amount: number;
  readonly isRefund: boolean;
  /** The amount may be a cost already incurred, so it is recorded even if it does not fit. */
  readonly isReport: boolean;
  readonly isShadow: boolean;
  /** With `quota_mode`, it names the claims that must have room together. */
  readonly quotaGroup: string | undefined;
}

/** Each descriptor's rule, unless it has none or another descriptor's rule replaces it. */
export function matchesOf({ level }: Domain, { descriptors }: RateLimitRequest): (Match | undefined)[] {
  const matches = descriptors.map((descriptor, index) =>
    descriptor.limit ? ownLimit(descriptor, index) : matchEntries(level, descriptor.entries),
  );
  if (!matches.some(replacesAny)) return matches;
  const replaced = new Set(matches.flatMap((match) => match?.rule.replaces ?? []));
  return matches.map((match) => (match && replaced.has(match.rule.name) ? undefined : match));
}

function replacesAny(match: Match | undefined): boolean {
  return match !== undefined && match.rule.replaces.length > 0;
}

/** A claim for each match that has a limit. */
export function claimsOf(
  { namespace }: Domain,
  request: RateLimitRequest,
  matches: readonly (Match | undefined)[],
  isShadowMode: boolean,
): Claim[] {
  const claims: Claim[] = [];
  for (let index = 0; index < matches.length; index++) {
    const match = matches[index];
    if (!match?.rule.limit) continue;
    const { rule, key } = match;
    const descriptor = request.descriptors[index]!;
    const { hitsAddend, isNegativeHits: isRefund } = descriptor;
    // On the request, 1 is only the default written out.
    const isExplicit = hitsAddend === undefined ? request.hitsAddend > 1 : hitsAddend > 0;
    claims.push({
      index,
      rule,
      namespace,
      key,
      amount: Math.min(hitsAddend ?? (request.hitsAddend || 1), MOST_RECORDED),
      isRefund,
      isReport: isExplicit && !isRefund && rule.reportsAfter,
      isShadow: isShadowMode || rule.isShadow,
      quotaGroup: rule.isQuota && !isRefund ? (backendOf(descriptor) ?? key) : undefined,
    });
  }
  return claims;
}

/** The backend and model that a descriptor names, if any. Envoy's AI gateway sends these two entries. */
function backendOf({ entries }: RateLimitDescriptor): string | undefined {
  const names = ["backend_name", "model_name_override"].map(
    (name) => entries.findLast(({ key }) => key === name)?.value ?? "",
  );
  return names.some(Boolean) ? JSON.stringify(names) : undefined;
}

/** A limit that the descriptor brings stands in for a rule. */
function ownLimit({ entries, limit }: RateLimitDescriptor, index: number): Match {
  const windowMs = windowOf(limit!);
  if (Number.isNaN(windowMs)) {
    const cause = "must have a unit from SECOND to YEAR, and a window of at most 366 days";
    throw new WeirError("INVALID_FIELD", `descriptors[${index}].limit ${cause}`);
  }
  return {
    // A key cannot be empty, but the list of entries can.
    key: keyOf(entries.reduce((list, { key, value }) => withEntry(list, key, value), "")) || OWN_LIMIT_PATH,
    rule: {
      path: OWN_LIMIT_PATH,
      name: "",
      limit: { ...limit!, name: "" },
      windowMs,
      replaces: [],
      isShadow: false,
      isQuota: false,
      reportsAfter: true,
      metadata: undefined,
    },
  };
}
