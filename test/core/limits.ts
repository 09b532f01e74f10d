import { InspectRequest, TopKeysRequest } from "../../generated/weir/v1/admin.js";
import {
  AllowRequest,
  Mode,
  Period,
  RefundRequest,
  SettleRequest,
} from "../../generated/weir/v1/rate_limiter.js";
import type { Rule } from "../../src/core/rule.js";
import { PolicySet } from "../../src/policy/policy-set.js";
import { FakeDisk } from "../support/fake-disk.js";
import { openLocal } from "../support/local.js";
import { ManualClock } from "../support/manual-clock.js";

export const MINUTE_MS = 60_000;
export const HOUR_MS = 60 * MINUTE_MS;
export const DAY_MS = 24 * HOUR_MS;

/** One rule of each kind, with a limit of 3. */
export const SLIDING = { limit: 3, windowMs: MINUTE_MS };
export const BUCKET = { limit: 3, windowMs: MINUTE_MS, burst: 3 };
export const MONTHLY = { limit: 3, period: Period.PERIOD_MONTH };
export const LEASE = { limit: 3, leaseMs: MINUTE_MS };
export const KINDS = { sliding: SLIDING, bucket: BUCKET, calendar: MONTHLY, concurrency: LEASE };

export function policyOf(rules: Rule[], tiers: Record<string, Rule[]> = {}, name = "p") {
  return new PolicySet([
    { name, shadow: false, rules, tiers: new Map(Object.entries(tiers)), overrides: new Map() },
  ]);
}

type Fields<Request> = Partial<Omit<Request, "rules">> & { rules?: Rule[] };

/** An owner whose calls all start from the `usual` fields, and which can be restarted. */
export async function openLimits(
  usual: Fields<AllowRequest>,
  options: { at?: string; policies?: PolicySet; capacity?: number } = {},
) {
  const { at = "2027-01-15T00:00Z", policies = new PolicySet(), ...room } = options;
  const clock = new ManualClock(Date.parse(at));
  const disk = Object.assign(new FakeDisk(), room);
  const all = (fields: object) => ({ key: "k", ...(usual as object), ...fields });
  const limits = {
    clock,
    disk,
    local: await openLocal({ disk, clock, policies }),
    allow: async (fields: Fields<AllowRequest> = {}) => (await limits.local.allow([all(fields)]))[0]!,
    peek: (fields: Fields<AllowRequest> = {}) => limits.allow({ ...fields, mode: Mode.MODE_PEEK }),
    refund: async (fields: Fields<RefundRequest>) =>
      (await limits.local.owner.run("refund", RefundRequest.create(all(fields)))).refunded,
    settle: (requestId: string, cost?: number) =>
      limits.local.owner.run("settle", SettleRequest.create(all({ requestId, cost }))),
    renew: (requestId: string) => limits.local.owner.run("renew", SettleRequest.create(all({ requestId }))),
    inspect: () => limits.local.owner.run("inspect", InspectRequest.create(all({}))),
    top: async (count?: number) =>
      (await limits.local.owner.run("topKeys", TopKeysRequest.create({ count }))).logs,
    snapshot: () => limits.local.ledger.snapshot(),
    async restart() {
      limits.disk = new FakeDisk(limits.disk.contents());
      await limits.local.ledger.close();
      limits.local = await openLocal({ disk: limits.disk, clock, policies });
    },
  };
  return limits;
}
