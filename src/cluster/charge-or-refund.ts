import type {
  AllowBatchResponse,
  AllowRequest,
  AllowResponse,
} from "../../generated/weir/v1/rate_limiter.js";
import { NO_DEADLINE } from "../api/context.js";
import { WeirError } from "../core/errors.js";
import { PEEK } from "../core/limiter.js";
import type { Owner } from "../owner/owner.js";
import { join, type Part } from "./scatter.js";

/**
 * Finishes an all-or-nothing batch whose parts were each decided together on their own shard. Unless all
 * of them were allowed, it takes back what the allowed ones charged, before it answers.
 */
export async function chargeOrRefund(
  owners: readonly Owner[],
  parts: readonly Part<AllowRequest>[],
  replies: readonly Promise<AllowBatchResponse>[],
): Promise<AllowResponse[]> {
  const errors: unknown[] = [];
  const decided = await Promise.all(
    replies.map((reply) => reply.catch((error: unknown) => void errors.push(error))),
  );
  if (!decided.every((reply) => reply?.allowed)) {
    await Promise.all(
      parts.map(async ({ shard, items }, index) => {
        const reply = decided[index];
        if (reply?.allowed) await undo(owners[shard]!, items, reply.responses);
      }),
    );
  }
  if (errors.length > 0) throw errors.find(mayHaveApplied) ?? errors[0];
  return join(parts, (index) => decided[index]!.responses);
}

function mayHaveApplied(error: unknown): boolean {
  return !(error instanceof WeirError) || error.reason === "OUTCOME_UNKNOWN" || error.reason === "INTERNAL";
}

/** Refunds one shard's items, and turns their responses into those of a batch that was refused. */
async function undo(owner: Owner, items: readonly AllowRequest[], responses: AllowResponse[]): Promise<void> {
  const refunds: Promise<unknown>[] = [];
  const chargedByLog = new Map<string, number>();
  const peeks = items.map((item, index): AllowRequest => {
    const { namespace, key, policy, windowMs, cost = 1, mode } = item;
    const { limit, shadowDenied, timestampMs: admittedAtMs } = responses[index]!;
    const log = JSON.stringify([namespace, key, policy, windowMs]);
    const costSoFar = (chargedByLog.get(log) ?? 0) + cost;
    if (mode !== PEEK && cost > 0 && limit !== undefined && !shadowDenied) {
      chargedByLog.set(log, costSoFar);
      refunds.push(
        owner.run(
          "refund",
          { namespace, key, policy, windowMs, cost, admittedAtMs, newest: false },
          NO_DEADLINE,
        ),
      );
    }
    return { ...item, cost: costSoFar, mode: PEEK };
  });
  // These follow the refunds down the same queue, and so see the logs without the charges.
  const peeking = owner
    .run("allow", { requests: peeks, allOrNothing: false }, NO_DEADLINE)
    .catch(() => undefined);
  try {
    await Promise.all(refunds);
  } catch {
    throw new WeirError(
      "OUTCOME_UNKNOWN",
      "the batch was not allowed, but a part of it may have stayed charged",
    );
  }
  const peeked = await peeking;
  responses.forEach((response, index) => {
    const after = peeked?.responses[index];
    response.allowed = false;
    if (!after || after.error || after.windowMs !== response.windowMs) return;
    response.remaining = after.remaining;
    response.resetAfterMs = after.resetAfterMs;
  });
}
