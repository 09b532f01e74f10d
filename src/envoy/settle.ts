import {
  Mode,
  type AllowBatchResponse,
  type AllowRequest,
  type AllowResponse,
} from "../../generated/weir/v1/rate_limiter.js";
import { NO_DEADLINE, type Context } from "../api/context.js";
import { WeirError } from "../core/errors.js";
import type { Owner } from "../owner/owner.js";
import type { Claim } from "./claims.js";
import { ReportedRules } from "./reported-rules.js";

/** A quota that had room at the peek may be spent by the time of the charge. */
const QUOTA_TRIES = 4;

export function fitted({ retryAfterMs, shadowDenied }: AllowResponse): boolean {
  return retryAfterMs === 0 && !shadowDenied;
}

/**
 * Puts a request's claims to the owner as one all-or-nothing batch, and returns a decision for each. The
 * request is refused if any of them is not `allowed`.
 */
export class Settler {
  private readonly reported: ReportedRules;

  constructor(private readonly owner: Owner) {
    this.reported = new ReportedRules(owner);
  }

  settle(claims: readonly Claim[], context: Context): Promise<AllowResponse[]> {
    const isPlain = claims.every(
      ({ amount, isExplicit, isRefund }) => amount > 0 && !isExplicit && !isRefund,
    );
    return isPlain ? this.charge(claims, context) : this.settleAmounts(claims, context);
  }

  private async settleAmounts(claims: readonly Claim[], context: Context): Promise<AllowResponse[]> {
    // A call of nothing but reports is recorded at once, ahead of the checks that follow it.
    if (claims.every((claim) => claim.isExplicit && !claim.rule.isQuota && this.reported.isKnown(claim))) {
      return this.record(claims);
    }
    const refunds = claims
      .filter(({ isRefund }) => isRefund)
      .map(({ namespace, key, windowMs, amount: cost }) =>
        this.owner.run("refund", { namespace, key, windowMs, cost, policy: "", newest: true }, context),
      );
    const checks = claims.filter(({ amount, isRefund }) => amount === 0 && !isRefund);
    const [decisions] = await Promise.all([
      this.charge(claims, context),
      this.reported.mark(checks, context),
      Promise.all(refunds),
    ]);

    const isRefused = decisions.some(({ allowed }) => !allowed);
    const unrecorded = claims.filter(
      ({ isExplicit }, at) => isExplicit && (isRefused || !fitted(decisions[at]!)),
    );
    if (unrecorded.length > 0) await this.record(await this.reported.among(unrecorded, NO_DEADLINE));
    return decisions;
  }

  private charge(claims: readonly Claim[], context: Context): Promise<AllowResponse[]> {
    if (claims.some(isQuota)) return this.chargeWithQuotas(claims, context);
    const requests = claims.map((claim) => requestOf(claim, Mode.MODE_UNSPECIFIED));
    return this.run(requests, true, context);
  }

  /** One quota with room is required, and the others are charged if they fit. With none, all are required. */
  private async chargeWithQuotas(claims: readonly Claim[], context: Context): Promise<AllowResponse[]> {
    const quotas = claims.filter(isQuota);
    const peekRequests = quotas.map((claim) => requestOf(claim, Mode.MODE_PEEK));
    for (let tries = 1; ; tries++) {
      const peeks = await this.run(peekRequests, false, context);
      const required = quotas.find((_, at) => peeks[at]!.allowed);
      const requests = claims.map((claim) =>
        requestOf(claim, Mode.MODE_UNSPECIFIED, required && isQuota(claim) && claim !== required),
      );
      const decisions = await this.run(requests, true, context);
      const over = decisions.filter((decision, at) => isQuota(claims[at]!) && decision.retryAfterMs > 0);
      const isOutdated = over.length > 0 && over.length < quotas.length;
      if (isOutdated && tries < QUOTA_TRIES) continue;

      // Envoy's Retry-After is the longest wait of any status, but one quota with room is all that it takes.
      const soonestMs = Math.min(...over.map(({ retryAfterMs }) => retryAfterMs));
      for (const decision of over) decision.retryAfterMs = soonestMs;
      decisions.forEach((decision, at) => {
        if (isQuota(claims[at]!) && decision.shadowDenied && !decision.allowed) decision.resetAfterMs = 0;
      });
      return decisions;
    }
  }

  /** The cost has been incurred, so it counts even if nobody waits for the reply any more. */
  private record(reports: readonly Claim[]): Promise<AllowResponse[]> {
    const requests = reports.map((claim) => requestOf(claim, Mode.MODE_RECORD));
    return this.run(requests, false, NO_DEADLINE);
  }

  private run(requests: AllowRequest[], isAtomic: boolean, context: Context): Promise<AllowResponse[]> {
    if (requests.length === 0) return Promise.resolve([]);
    const allOrNothing = isAtomic && requests.length > 1;
    return this.owner.run("allow", { requests, allOrNothing }, context).then(decisionsIn);
  }
}

function decisionsIn({ responses }: AllowBatchResponse): AllowResponse[] {
  for (const { error } of responses) if (error) throw WeirError.from(error);
  return responses;
}

function isQuota({ rule, isRefund }: Claim): boolean {
  return rule.isQuota && !isRefund;
}

/** A refund's place in the batch only reads what remains. */
function requestOf(claim: Claim, mode: Mode, isOptional = false): AllowRequest {
  const { namespace, key, limit, windowMs, amount, isRefund, rule } = claim;
  const shadow = isOptional || isRefund || rule.isShadow;
  return { key, namespace, limit, windowMs, cost: isRefund ? 0 : amount, mode, policy: "", tier: "", shadow };
}
