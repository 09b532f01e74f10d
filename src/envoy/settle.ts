// Puts a request's claims to the owner. A request passes if every claim outside a quota group fits, and
// every claim of at least one group does. A refused request spends nothing but the costs that it reports.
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

type Decisions = Map<Claim, AllowResponse>;
type Reply = Pick<AllowBatchResponse, "responses">;

const { MODE_UNSPECIFIED: CHARGE, MODE_PEEK: PEEK, MODE_RECORD: RECORD } = Mode;

/**
 * Read the reply with `decisionsIn`. Most requests need one call to the owner, whose promise is returned as it
 * is: unpacking the reply here would cost each of them a second promise.
 */
export function settle(owner: Owner, claims: readonly Claim[], context: Context): Promise<Reply> {
  return claims.every(isPlain) ? run(owner, claims, CHARGE, context) : settleInSteps(owner, claims, context);
}

/** A decision for each claim. Its `allowed` is the whole request's, and its `retryAfterMs` is its own. */
export function decisionsIn({ responses }: Reply): AllowResponse[] {
  for (const { error } of responses) if (error) throw WeirError.from(error);
  return responses;
}

/** How long until the request could pass; 0 if it can now. A claim with no decision is taken to fit. */
export function waitOf(claims: readonly Claim[], decisions: readonly (AllowResponse | undefined)[]): number {
  let waitMs = 0;
  let byGroup: Map<string, number> | undefined;
  for (let at = 0; at < claims.length; at++) {
    const { quotaGroup } = claims[at]!;
    const ownMs = decisions[at]?.retryAfterMs ?? 0;
    if (quotaGroup === undefined) {
      waitMs = Math.max(waitMs, ownMs);
    } else {
      byGroup ??= new Map();
      byGroup.set(quotaGroup, Math.max(byGroup.get(quotaGroup) ?? 0, ownMs));
    }
  }
  return byGroup ? Math.max(waitMs, Math.min(...byGroup.values())) : waitMs;
}

function isPlain({ isReport, isRefund, quotaGroup }: Claim): boolean {
  return !isReport && !isRefund && quotaGroup === undefined;
}

/** Refunds and reports take effect whatever the verdict, so they go first. The rest is all or nothing. */
async function settleInSteps(owner: Owner, claims: readonly Claim[], context: Context): Promise<Reply> {
  const ask = async (some: readonly Claim[], mode: Mode): Promise<Decisions> => {
    // A reported cost has been incurred, so it counts even if nobody waits for the reply any more.
    const decisions = decisionsIn(await run(owner, some, mode, mode === RECORD ? NO_DEADLINE : context));
    return new Map(some.map((claim, at) => [claim, decisions[at]!]));
  };
  const refuses = (known: Decisions): boolean => {
    const decisions = claims.map((claim) => known.get(claim));
    return waitOf(claims, decisions) > 0;
  };

  const refunds = claims.filter(({ isRefund }) => isRefund);
  const reports = claims.filter(({ isReport }) => isReport);
  const quotas = claims.filter(({ quotaGroup, isReport }) => quotaGroup !== undefined && !isReport);
  const [, refunded, recorded, peeked] = await Promise.all([
    Promise.all(refunds.map((claim) => refund(owner, claim, context))),
    ask(refunds, PEEK),
    ask(reports, RECORD),
    ask(quotas, PEEK),
  ]);

  // Spent quotas stay out of the charge. If none has room they stay in, so that the owner counts a refusal.
  const settled: Decisions = new Map([...refunded, ...recorded, ...(refuses(peeked) ? [] : overIn(peeked))]);
  // Another caller may spend a quota after the peek. Each further round leaves out at least one more.
  for (;;) {
    const isRefused = refuses(settled);
    const rest = claims.filter((claim) => !settled.has(claim));
    const answers = await ask(rest, isRefused ? PEEK : CHARGE);
    const allowed = !isRefused && [...answers.values()].every(({ allowed }) => allowed);
    const over = overIn(answers);
    for (const [claim, decision] of over) settled.set(claim, decision);
    if (over.length === 0 || refuses(settled)) {
      return {
        responses: claims.map((claim) => ({ ...(answers.get(claim) ?? settled.get(claim)!), allowed })),
      };
    }
  }
}

function overIn(decisions: Decisions): [Claim, AllowResponse][] {
  return [...decisions].filter(([, { retryAfterMs }]) => retryAfterMs > 0);
}

function refund(
  owner: Owner,
  { namespace, key, rule, amount: cost }: Claim,
  context: Context,
): Promise<unknown> {
  return owner.run(
    "refund",
    {
      namespace,
      key,
      windowMs: rule.windowMs,
      cost,
      policy: "",
      newest: true,
      rules: [],
      requestId: "",
      wholeRequest: false,
    },
    context,
  );
}

function run(owner: Owner, claims: readonly Claim[], mode: Mode, context: Context): Promise<Reply> {
  if (claims.length === 0) return Promise.resolve({ responses: [] });
  const requests = claims.map((claim) => requestOf(claim, mode));
  const allOrNothing = mode === CHARGE && requests.length > 1;
  return owner.run("allow", { requests, allOrNothing }, context);
}

/** For a refund it only reads what remains, and cannot be refused. */
function requestOf({ namespace, key, rule, amount, isRefund, isShadow }: Claim, mode: Mode): AllowRequest {
  return {
    key,
    namespace,
    limit: rule.limit!.requestsPerUnit,
    windowMs: rule.windowMs,
    cost: isRefund ? 0 : amount,
    mode,
    policy: "",
    tier: "",
    shadow: isShadow || isRefund,
    rules: [],
    maxWaitMs: 0,
    detail: false,
    requestId: "",
  };
}
