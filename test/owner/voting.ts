import { setImmediate as nextTurn } from "node:timers/promises";
import type { Verdict } from "../../generated/weir/peer/v1/peer.js";
import type { AllowRequest } from "../../generated/weir/v1/rate_limiter.js";
import { NO_DEADLINE } from "../../src/api/context.js";
import type { Owner } from "../../src/owner/owner.js";
import { openLocal } from "../support/local.js";

/** The calls that a batch's coordinator, and an ordinary caller, make on an owner. */
export function callsOn(owner: Owner, context = NO_DEADLINE) {
  return {
    async prepare(...requests: AllowRequest[]) {
      const [vote] = (await owner.run("prepare", { requests: [{ requests, sinceMs: 0 }] }, context))
        .responses;
      const finish = async (verdict: Verdict) =>
        (await owner.run("finish", { requests: [{ verdict, hold: vote!.hold, requests }] }, context))
          .responses[0]!;
      return { ...vote!, finish };
    },
    allow: async (request: AllowRequest, deadline = Infinity) =>
      (await owner.run("allow", { requests: [request], allOrNothing: false }, { ...context, deadline }))
        .responses[0]!,
  };
}

export async function open(options?: Parameters<typeof openLocal>[0]) {
  const local = await openLocal(options);
  return { ...local, ...callsOn(local.owner) };
}

export const isWaiting = (reply: Promise<unknown>) =>
  Promise.race([reply.then(() => false), nextTurn().then(() => nextTurn(true))]);
