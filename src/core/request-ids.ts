// How a check and its decision are kept in a receipt. The order of these fields is part of the stored format.
import { Decision, type RuleUsage } from "./decision.js";
import type { Item } from "./fields.js";
import type { Check } from "./judge.js";
import type { Key } from "./key-bytes.js";
import { ALLOW, answerTo, type Receipt } from "./kinds/receipt.js";
import type { Plan } from "./plan.js";
import type { Rule } from "./rule.js";
import type { Place } from "./shard.js";
import type { Moment } from "./timeline.js";

/** How a request names its usage: by a policy, a window or rules. */
export interface UsageName {
  readonly policy: string;
  readonly windowMs: number;
  readonly rules: readonly Rule[];
}

/** A check as its caller sent it, with what its plan is made from. */
export interface Asked extends Check, UsageName {
  readonly tier: string;
  readonly limit?: number | undefined;
}

/** The fields of a stored answer, as `answerOf` lists them. Its detail follows, as JSON. */
const ANSWER = [
  ...["timestampMs", "leaseMs", "allowed", "limit", "remaining", "windowMs", "retryAfterMs", "resetAfterMs"],
  ...["replenishAfterMs", "waitMs", "exceedsLimit", "shadowDenied", "lockedOut", "rule"],
];

/** Of one rule or one line of detail, as JSON. */
const RULE_BYTES = 512;

/** The decision that this check's id has already had, if any. Throws if the id was another request's. */
export function firstAnswerTo({ shard, key }: Place, check: Asked, now: Moment): Decision | undefined {
  const receipt = shard.receipts.open(key, check.requestId, now);
  if (!receipt) return undefined;
  answerTo(receipt, check.requestId, ALLOW, termsOf(check));
  return Object.assign(decisionIn(receipt), { replayed: true });
}

/** The check's receipt was the last to be opened. `waitMs` is how far ahead it was charged. */
export function keepAnswer(
  { shard }: Place,
  check: Asked,
  { leaseMs }: Plan,
  decision: Decision,
  waitMs: number,
): void {
  decision.leaseMs = leaseMs;
  const receipt = {
    operation: ALLOW,
    amount: check.cost ?? 1,
    isSettled: false,
    leaseLeftMs: leaseMs && waitMs + leaseMs,
    leaseEnd: leaseMs && decision.timestampMs + leaseMs,
    terms: termsOf(check),
    answer: answerOf(decision),
  };
  shard.receipts.keep(receipt, waitMs);
}

/** A generous guess, for a batch that must find room for all of its receipts before it writes one. */
export function receiptBytesOf({ policy, tier, rules }: Asked, decision: Decision): number {
  return policy.length + tier.length + RULE_BYTES * (rules.length + decision.rules.length);
}

export function decisionIn({ answer }: Receipt): Decision {
  const detail = answer[ANSWER.length] as string;
  return Object.assign(new Decision(0), Object.fromEntries(ANSWER.map((field, at) => [field, answer[at]])), {
    rules: detail === "" ? [] : (JSON.parse(detail) as RuleUsage[]),
  });
}

/** The check that left a receipt, as far as settling it needs. */
export function checkIn({ terms }: Receipt, { namespace, key }: Key): Asked {
  const [policy, windowMs, rules, tier, limit, cost, timestampMs, periodAnchorMs] = terms as [
    string,
    number,
    string,
    string,
    ...(number | undefined)[],
  ];
  const name = { policy, windowMs, rules: rulesIn(rules), tier, limit };
  const plain = { mode: 0, shadow: false, maxWaitMs: 0, detail: false, requestId: "" };
  return { namespace, key, ...name, cost, timestampMs, periodAnchorMs, ...plain };
}

export function rulesAsText(rules: readonly Rule[]): string {
  if (rules.length === 0) return "";
  return JSON.stringify(
    rules.map(({ limit, windowMs, burst, period, timezone, leaseMs, name, perRequest, lockoutMs }) => ({
      limit,
      windowMs: windowMs || undefined,
      burst,
      period: period || undefined,
      timezone: timezone || undefined,
      leaseMs: leaseMs || undefined,
      name: name || undefined,
      perRequest: perRequest || undefined,
      lockoutMs: lockoutMs?.length ? lockoutMs : undefined,
    })),
  );
}

function rulesIn(text: string): Rule[] {
  return text === "" ? [] : (JSON.parse(text) as Rule[]);
}

function termsOf(check: Asked): Item[] {
  const { policy, windowMs, rules, tier, limit, cost = 1, timestampMs, periodAnchorMs } = check;
  const { mode, shadow, maxWaitMs, detail } = check;
  return [
    policy,
    windowMs,
    rulesAsText(rules),
    tier,
    limit,
    cost,
    timestampMs,
    periodAnchorMs,
    mode,
    shadow,
    maxWaitMs,
    detail,
  ];
}

/** Written out, since reading each field by its name takes longer than the rest of the receipt. */
function answerOf(decision: Decision): Item[] {
  return [
    decision.timestampMs,
    decision.leaseMs,
    decision.allowed,
    decision.limit,
    decision.remaining,
    decision.windowMs,
    decision.retryAfterMs,
    decision.resetAfterMs,
    decision.replenishAfterMs,
    decision.waitMs,
    decision.exceedsLimit,
    decision.shadowDenied,
    decision.lockedOut,
    decision.rule,
    decision.rules.length === 0 ? "" : JSON.stringify(decision.rules),
  ];
}
