// How much may travel together. Calls differ in size by a factor of a hundred, and so do their replies. Each is
// weighed by the most that it could take, in units of the longest plain item, since measuring would cost more.
import type { GetHitsRequest } from "../../generated/weir/v1/hit_counter.js";
import type { AllowRequest } from "../../generated/weir/v1/rate_limiter.js";
import { checkListedRules, listedRulesOf, MAX_LISTED_RULES } from "../api/listed-rules.js";
import { OPERATIONS } from "../api/operations.js";
import { pointsOf } from "../api/validate.js";
import { MAX_MESSAGE_BYTES, MAX_REPLY_POINTS, MAX_RULES } from "../core/bounds.js";
import { WeirError } from "../core/errors.js";
import { Whole, type Call } from "./call.js";

/** This many of the longest plain items still fit in one pipeline. */
export const MOST_WRITE_ITEMS = 500;
const ITEM_BYTES = 2000;
/** A rule with the longest name, zone and lock-out. */
const RULE_BYTES = 400;
/** A pipeline's message holds the call's id, method and timeout as well as its request. */
const MAX_REQUEST_BYTES = MAX_MESSAGE_BYTES - 128;

/** Calls that weigh up to `MOST_WRITE_ITEMS` in all fit in one write, and their answers in one reply. */
export function weightOf({ method, request }: Call): number {
  if (request instanceof Whole) return Math.max(1, request.bytes.length / ITEM_BYTES);
  if (method === OPERATIONS.getHits) return shareOf(pointsOf(request as GetHitsRequest), MAX_REPLY_POINTS);
  if (method !== OPERATIONS.allow) return 1;
  const check = request as AllowRequest;
  if (check.rules.length === 0 && !check.detail) return 1;
  const sent = 1 + (check.rules.length * RULE_BYTES) / ITEM_BYTES;
  return Math.max(sent, shareOf(listedRulesOf(check, MAX_RULES), MAX_LISTED_RULES));
}

/** A joint check cannot be split, so it is an error if it or its reply might not fit in a message. */
export function checkJointSize(checks: readonly AllowRequest[], bytes: number): void {
  if (bytes > MAX_REQUEST_BYTES) {
    throw new WeirError(
      "MESSAGE_TOO_LARGE",
      `the checks take ${bytes} bytes, more than ${MAX_REQUEST_BYTES}`,
    );
  }
  checkListedRules(checks, MAX_RULES);
}

/** The weight of an item that takes `amount` of the `most` that a reply may have. */
function shareOf(amount: number, most: number): number {
  return Math.max(1, Math.ceil((amount * MOST_WRITE_ITEMS) / most));
}
