import {
  RateLimitResponse_Code as Code,
  RateLimitRequest,
  RateLimitResponse,
  RateLimitServiceService,
} from "../../generated/envoy/service/ratelimit/v3/rls.js";
import { decodeBatch } from "../api/codec.js";
import { type Context } from "../api/context.js";
import { method } from "../api/operations.js";
import { Reader } from "../api/reader.js";
import { WeirError } from "../core/errors.js";
import type { Owner } from "../owner/owner.js";
import { unary, type Endpoint } from "../transport/endpoints.js";
import { checkScope } from "../transport/scope.js";
import { claimsOf, matchesOf } from "./claims.js";
import { namespaceOf } from "./names.js";
import type { EnvoyConfig } from "./rule-tree.js";
import { decisionsIn, settle, waitOf } from "./settle.js";
import { metadataOf, NO_LIMIT, statusOf, UNLIMITED, verdictOf } from "./statuses.js";
import type { EnvoyTally } from "./tally.js";

/** The name under which envoyproxy/ratelimit answers health checks. */
export const ENVOY_HEALTH_NAME = "ratelimit";

const SHOULD_RATE_LIMIT = method(
  RateLimitServiceService.shouldRateLimit,
  RateLimitRequest,
  RateLimitResponse,
);
const DESCRIPTORS_FIELD = 2;

/** `ShouldRateLimit`: it matches descriptors to rules, asks the owner, and converts. */
export function envoyEndpoint(
  owner: Owner,
  config: { readonly current: EnvoyConfig },
  isShadowMode: boolean,
  tally: EnvoyTally | undefined,
): Endpoint<RateLimitRequest, RateLimitResponse> {
  const run = async (request: RateLimitRequest, context: Context): Promise<RateLimitResponse> => {
    const { descriptors } = request;
    if (request.domain === "") throw new WeirError("INVALID_FIELD", "domain is empty");
    if (descriptors.length === 0) throw new WeirError("INVALID_FIELD", "descriptors is empty");
    if (context.scope) checkScope(namespaceOf(request.domain), context.scope);
    const domain = config.current.domains.get(request.domain);
    if (!domain) {
      if (tally) tally.unknownDomains++;
      return { overallCode: Code.OK, statuses: descriptors.map(() => NO_LIMIT) };
    }

    const matches = matchesOf(domain, request);
    const claims = claimsOf(domain, request, matches, isShadowMode);
    const decisions = decisionsIn(await settle(owner, claims, context));
    const isAllowed = decisions.every(({ allowed }) => allowed);
    const waitMs = isAllowed ? 0 : waitOf(claims, decisions);

    const statuses = matches.map((match) => {
      if (match && !match.rule.limit) tally?.countUnlimited(domain.name, match.rule.path);
      return match ? UNLIMITED : NO_LIMIT;
    });
    for (let at = 0; at < claims.length; at++) {
      const claim = claims[at]!;
      const decision = decisions[at]!;
      const verdict = verdictOf(claim, decision);
      statuses[claim.index] = statusOf(claim, decision, verdict, waitMs);
      tally?.count(domain.name, claim, verdict, decision.remaining!);
    }
    const overallCode = isAllowed ? Code.OK : Code.OVER_LIMIT;
    return { overallCode, statuses, dynamicMetadata: metadataOf(matches, claims, statuses) };
  };

  return {
    ...unary(SHOULD_RATE_LIMIT, "caller", run),
    keepsScope: true,
    decode: decodeRequest,
    itemsIn: ({ descriptors }) => descriptors.length,
  };
}

/** A header may hold any bytes. An error would let its request through, so the bad ones become U+FFFD. */
function decodeRequest(message: Buffer): RateLimitRequest {
  const request = decodeBatch(RateLimitRequest, message, DESCRIPTORS_FIELD);
  const isText = request.descriptors.every(({ entries }) =>
    entries.every(({ key, value }) => key.isWellFormed() && value.isWellFormed()),
  );
  return isText ? request : RateLimitRequest.decode(new LenientReader(message));
}

class LenientReader extends Reader {
  override string(): string {
    return Buffer.from(this.bytes()).toString();
  }
}
