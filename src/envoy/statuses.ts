import {
  RateLimitResponse_Code as Code,
  type RateLimitResponse_DescriptorStatus as Status,
} from "../../generated/envoy/service/ratelimit/v3/rls.js";
import type { AllowResponse } from "../../generated/weir/v1/rate_limiter.js";
import type { Claim } from "./claims.js";
import type { Match } from "./rule-tree.js";
import { fitted } from "./settle.js";
import { MAX_UINT32 } from "./units.js";

export type Verdict = "allowed" | "refused" | "shadow_refused";

/** Counts a rule's own verdict on one descriptor. Both names must come from the configuration. */
export type CountVerdict = (domain: string, rule: string, verdict: Verdict) => void;

type Fields = Record<string, unknown>;

export const NO_LIMIT: Status = { code: Code.OK, limitRemaining: 0 };
export const UNLIMITED: Status = { code: Code.OK, limitRemaining: MAX_UINT32 };

export function verdictOf({ isRefund, rule }: Claim, decision: AllowResponse): Verdict {
  if (isRefund || fitted(decision)) return "allowed";
  return rule.isShadow ? "shadow_refused" : "refused";
}

/** Envoy's headers describe the status with the least remaining, so one that did not fit has none. */
export function statusOf({ rule }: Claim, decision: AllowResponse, verdict: Verdict): Status {
  return {
    code: verdict === "refused" ? Code.OVER_LIMIT : Code.OK,
    currentLimit: rule.limit,
    limitRemaining: verdict === "allowed" ? decision.remaining! : 0,
    durationUntilReset: {
      seconds: Math.ceil((decision.retryAfterMs || decision.resetAfterMs) / 1000),
      nanos: 0,
    },
  };
}

/** The metadata of the rules that passed, where envoyproxy/ratelimit puts it. */
export function metadataOf(
  matches: readonly (Match | undefined)[],
  statuses: readonly Status[],
): Fields | undefined {
  let metadata: Fields | undefined;
  matches.forEach((match, index) => {
    if (match?.rule.metadata && statuses[index]!.code === Code.OK) {
      metadata = merged(metadata ?? {}, match.rule.metadata);
    }
  });
  return metadata && { metadata };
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
