// How a key's entries are shown to an admin: as a request of cost 1 would find them, under the rule or tier of
// their last write.
import type { CounterUsage, LogUsage } from "../../generated/weir/v1/admin.js";
import { judge, PEEK, timelineOf } from "../core/judge.js";
import { mostOwedIn } from "../core/kinds/bucket.js";
import { STORED_ANCHOR } from "../core/kinds/calendar.js";
import { hitsIn, seriesIn } from "../core/kinds/counter.js";
import type { Kind } from "../core/kinds/kind.js";
import { overrideTermsOf } from "../core/kinds/override.js";
import { mostChargedIn } from "../core/kinds/totals.js";
import { BUCKET, CONCURRENCY, isInline, kindIn, LOCKOUT, nameIn, SLIDING } from "../core/label.js";
import { inlinePlan, inlineRuleOf, meterPlan, type EntryName, type Plan } from "../core/plan.js";
import type { Entry, Place, Shard } from "../core/shard.js";
import { StoredLog } from "../core/stored-log.js";
import type { Moment } from "../core/timeline.js";
import type { PolicySet } from "../policy/policy-set.js";

export function counterUsage(
  log: StoredLog,
  second: number,
  window: number,
  perSecond: boolean,
): CounterUsage {
  const series = perSecond ? seriesIn(log, second, window, 1) : [];
  return { ...log.key.decode(), hits: hitsIn(log, second, window), timestampSeconds: second, series };
}

export function nameOfEntry({ retentions }: Shard, label: number, qualifier: string): EntryName {
  const windowMs = isInline(label) ? nameIn(label) / 2 : 0;
  return { kind: kindIn(label), policy: retentions.ofLabel(label)!.policy, windowMs, qualifier };
}

/** A quick bound on what `usageOf` would find used in an open entry, at the server's clock. */
export function mostUsedIn(entry: Entry): number {
  if (!(entry instanceof StoredLog)) {
    return kindIn(entry.label) === BUCKET ? mostOwedIn(entry) : mostChargedIn(entry);
  }
  return entry.sumAfter(Math.max(entry.readAtServerClock() - entry.retention.wantedMs, entry.floor));
}

/**
 * The usage of the inline rule, or of the whole policy, that a meter or a lock-out belongs to; or nothing if that
 * entry has expired or no longer applies. Unless `isOnServerClock`, usage whose callers keep its time is read at its newest.
 */
export function usageOf(
  place: Place,
  name: EntryName,
  policies: PolicySet,
  now: Moment,
  isOnServerClock: boolean,
): LogUsage | undefined {
  if (!open(place, name, now).isLive) return undefined;
  const key = place.key.decode();
  const loaded =
    name.policy === "" ? inlinePlanOf(place, name, now) : policyPlanOf(place, name, policies, now);
  const isLimited = loaded !== undefined && loaded.rules.length > 0;
  if (!isLimited && name.kind >= LOCKOUT) return undefined;
  const plan = isLimited ? loaded : standInFor(place, name, now);
  const timestampMs = isOnServerClock ? undefined : callersTimeOf(place, name, plan, now);
  const decision = judge(place, { ...key, ...PEEK_AT_ONE, timestampMs }, plan, now);
  return {
    ...key,
    policy: name.policy,
    tier: loaded?.tier ?? "",
    rule: decision.rule,
    limit: isLimited ? decision.limit : undefined,
    windowMs: decision.windowMs,
    used: decision.used,
    remaining: isLimited ? decision.remaining : undefined,
    throttled: isLimited && !decision.allowed,
    lockedOut: decision.lockedOut,
    retryAfterMs: isLimited ? decision.retryAfterMs : 0,
    resetAfterMs: isLimited ? decision.resetAfterMs : 0,
    timestampMs: decision.timestampMs,
    shadow: loaded?.shadow ?? false,
    rules: isLimited ? decision.rules : [],
  };
}

const PEEK_AT_ONE = {
  mode: PEEK,
  shadow: false,
  maxWaitMs: 0,
  detail: true,
  requestId: "",
  periodAnchorMs: STORED_ANCHOR,
};

function open({ shard, key }: Place, name: EntryName, now: Moment): Kind {
  return (name.kind >= LOCKOUT ? shard.lockout : shard.limits[name.kind]!).open(key, name, now);
}

/** The present of usage whose callers keep its time; or nothing, if it is on the server's clock. */
function callersTimeOf(place: Place, name: EntryName, plan: Plan, now: Moment): number | undefined {
  const { newest, isOnServerClock } = timelineOf(place, plan, now);
  if (isOnServerClock) return undefined;
  if (newest > -Infinity) return newest;
  // A log whose runs lie ahead does not know the present. The start of its last lease, or its oldest run, stands for it.
  if (name.kind > CONCURRENCY || open(place, name, now).isOnServerClock) return undefined;
  const { log } = place.shard;
  return name.kind === CONCURRENCY ? Math.max(0, log.newest - (plan.leaseMs || 1)) : log.timeAt(0);
}

function inlinePlanOf(place: Place, name: EntryName, now: Moment): Plan {
  const meter = open(place, { ...name, kind: name.kind % LOCKOUT }, now);
  const stored = (meter.isLive ? meter : open(place, name, now)).storedRule();
  // Any duration will do: a peek starts no lock-out.
  return inlinePlan([{ ...inlineRuleOf(name), ...stored, lockoutMs: [1] }]);
}

/** The tier is that of the meter that was written last. */
function policyPlanOf(place: Place, name: EntryName, policies: PolicySet, now: Moment): Plan | undefined {
  const policy = policies.byName.get(name.policy);
  if (!policy) return undefined;
  let latest = { newest: -Infinity, basis: open(place, name, now).basis };
  for (const meter of policy.entries.meters) {
    const kind = open(place, meter, now);
    if (kind.isLive && meter.kind !== CONCURRENCY && kind.newest > latest.newest) {
      latest = { newest: kind.newest, basis: kind.basis };
    }
  }
  return policy.planByBasis(place.key.decode().key, latest.basis, overrideTermsOf(place, name.policy, now));
}

/** For a policy that is unlimited or gone: a plan that reads what one of its meters still holds. */
function standInFor(place: Place, name: EntryName, now: Moment): Plan {
  const { wantedMs } = place.shard.retentions.ofPolicy(name.policy)!;
  return meterPlan(name, {
    ...(name.kind === SLIDING && { windowMs: wantedMs }),
    ...open(place, name, now).storedRule(),
  });
}
