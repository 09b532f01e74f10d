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
import { claimsOf, matchesOf } from "./claims.js";
import type { EnvoyConfig } from "./rule-tree.js";
import { Settler } from "./settle.js";
import { metadataOf, NO_LIMIT, statusOf, UNLIMITED, verdictOf, type CountVerdict } from "./statuses.js";

/** The name under which envoyproxy/ratelimit answers health checks. */
export const ENVOY_HEALTH_NAME = "ratelimit";

const SHOULD_RATE_LIMIT = method(
  RateLimitServiceService.shouldRateLimit,
  RateLimitRequest,
  RateLimitResponse,
);
const DESCRIPTORS_FIELD = 2;
/** The label of every limit that a request brings: its entries are a caller's text. */
const OWN_LIMIT_LABEL = "(request)";

/** `ShouldRateLimit`: it matches descriptors to rules, asks the owner, and converts. */
export function envoyEndpoint(
  owner: Owner,
  config: { readonly current: EnvoyConfig },
  count: CountVerdict | undefined,
): Endpoint<RateLimitRequest, RateLimitResponse> {
  const settler = new Settler(owner);

  const run = async (request: RateLimitRequest, context: Context): Promise<RateLimitResponse> => {
    const { descriptors } = request;
    if (request.domain === "") throw new WeirError("INVALID_FIELD", "domain is empty");
    if (descriptors.length === 0) throw new WeirError("INVALID_FIELD", "descriptors is empty");
    const domain = config.current.domains.get(request.domain);
    if (!domain) return { overallCode: Code.OK, statuses: descriptors.map(() => NO_LIMIT) };

    const matches = matchesOf(domain, request);
    const claims = claimsOf(domain, request, matches);
    const decisions = await settler.settle(claims, context);

    const statuses = matches.map((match) => {
      if (match && !match.rule.limit) count?.(domain.name, match.rule.path, "allowed");
      return match ? UNLIMITED : NO_LIMIT;
    });
    claims.forEach((claim, at) => {
      const verdict = verdictOf(claim, decisions[at]!);
      statuses[claim.index] = statusOf(claim, decisions[at]!, verdict);
      count?.(domain.name, descriptors[claim.index]!.limit ? OWN_LIMIT_LABEL : claim.rule.path, verdict);
    });
    const overallCode = decisions.every(({ allowed }) => allowed) ? Code.OK : Code.OVER_LIMIT;
    return { overallCode, statuses, dynamicMetadata: metadataOf(matches, statuses) };
  };

  return {
    ...unary(SHOULD_RATE_LIMIT, "caller", run),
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
