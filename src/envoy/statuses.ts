import {
  RateLimitResponse_Code as Code,
  type RateLimitResponse_DescriptorStatus as Status,
} from "../../generated/envoy/service/ratelimit/v3/rls.js";
import type { AllowResponse } from "../../generated/weir/v1/rate_limiter.js";
import type { Claim } from "./claims.js";
import type { Match } from "./rule-tree.js";
import { MAX_UINT32 } from "./units.js";

export type Verdict = "allowed" | "refused" | "shadow_refused";

type Fields = Record<string, unknown>;

export const NO_LIMIT: Status = { code: Code.OK, limitRemaining: 0 };
export const UNLIMITED: Status = { code: Code.OK, limitRemaining: MAX_UINT32 };

export function verdictOf(
  { isRefund, isShadow }: Claim,
  { retryAfterMs, shadowDenied }: AllowResponse,
): Verdict {
  if (isRefund || (retryAfterMs === 0 && !shadowDenied)) return "allowed";
  return isShadow ? "shadow_refused" : "refused";
}

/**
 * Envoy's `x-ratelimit` headers describe the first status that has a limit and the least remaining. So a
 * shadow rule gives no limit, a rule that did not fit has nothing remaining, and every status with nothing
 * remaining gives the same wait as `Retry-After`. That is `waitMs`, which is 0 if the request passes.
 */
export function statusOf(claim: Claim, decision: AllowResponse, verdict: Verdict, waitMs: number): Status {
  const limitRemaining = verdict === "allowed" ? decision.remaining! : 0;
  if (claim.isShadow) return { code: Code.OK, limitRemaining };
  const resetMs =
    limitRemaining === 0 && waitMs > 0 ? waitMs : decision.retryAfterMs || decision.resetAfterMs;
  return {
    code: verdict === "refused" ? Code.OVER_LIMIT : Code.OK,
    currentLimit: claim.rule.limit,
    limitRemaining,
    durationUntilReset: { seconds: Math.ceil(resetMs / 1000), nanos: 0 },
  };
}

/** The metadata of the rules that passed, where envoyproxy/ratelimit puts it. A quota passes with its group. */
export function metadataOf(
  matches: readonly (Match | undefined)[],
  claims: readonly Claim[],
  statuses: readonly Status[],
): Fields | undefined {
  if (!matches.some(hasMetadata)) return undefined;
  const groupOf = ({ quotaGroup, index }: Claim): string | number => quotaGroup ?? index;
  const spent = new Set(claims.filter(({ index }) => statuses[index]!.code !== Code.OK).map(groupOf));
  const failed = new Set(claims.filter((claim) => spent.has(groupOf(claim))).map(({ index }) => index));
  const passed = matches
    .map((match, index) => (failed.has(index) ? undefined : match?.rule.metadata))
    .filter((metadata) => metadata !== undefined);
  return passed.length > 0 ? { metadata: passed.reduce(merged) } : undefined;
}

function hasMetadata(match: Match | undefined): boolean {
  return match?.rule.metadata !== undefined;
}

/** The first value wins, and maps are merged all the way down. */
function merged(first: Fields, second: Fields): Fields {
  const result = { ...second, ...first };
  for (const [name, value] of Object.entries(second)) {
    const kept = result[name];
    if (kept !== value && isMap(kept) && isMap(value)) result[name] = merged(kept, value);
  }
  return result;
}

function isMap(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}
