// A hold is room on a log that has been promised to a batch whose verdict is still to come. It is no part of
// the log: nothing is recorded, and no answer shows it.
//
// The invariant: all that is held on a log fits on it at once. Time only frees room, as do refunds and
// resets, so a batch that holds its room can always be recorded later, in any order with the others.
import type { Item, Trial } from "./all-or-nothing.js";
import { expected } from "./errors.js";
import { judge, type Rule } from "./judge.js";
import { RECORD } from "./limiter.js";
import type { LogName } from "./retention.js";
import type { Place } from "./shard.js";

/** By item, the log on which it holds its cost, if it needs any room. */
export type Claims = readonly (Held | undefined)[];

/** All that is held on one log. */
interface Held {
  readonly log: number;
  cost: number;
  claims: number;
  /** What every claim was judged by. Unset if the log cannot be shared. */
  rules: readonly Rule[] | undefined;
}

/** Two logs rarely have the same id. If they do, they wait for each other's holds, which harms no answer. */
export function logIdOf({ shard, key }: Place, name: LogName): number {
  return (key.hash + Math.imul(shard.retentions.of(name)?.label ?? 0, 0x9e3779b1)) | 0;
}

export class Holds {
  private readonly byLog = new Map<number, Held>();

  has(log: number): boolean {
    return this.byLog.has(log);
  }

  /**
   * Holds what the trial's items need, which is nothing if it refused them. If its verdict could change
   * with that of another batch, it holds nothing and returns undefined.
   */
  take(trial: Trial): Claims | undefined {
    const { items, placeOf } = trial.joint;
    // The logs that others hold are found first, so that none is mistaken for the batch's own.
    const shared = items.map(({ plan }, index) =>
      plan.rules.length === 0 ? undefined : this.byLog.get(logIdOf(placeOf(index), plan)),
    );
    if (shared.some((held, index) => held && !canShare(held, items[index]!))) return undefined;
    if (!trial.fits && mayYetFit(items, shared)) return undefined;
    const claims = items.map((item, index) =>
      needsRoom(trial, index) ? this.add(logIdOf(placeOf(index), item.plan), item) : undefined,
    );
    if (claims.every((held, index) => !held || !shared[index] || hasRoom(trial, index, held))) return claims;
    this.release(items, claims);
    return undefined;
  }

  release(items: readonly Item[], claims: Claims): void {
    for (let index = 0; index < claims.length; index++) {
      const held = claims[index];
      if (!held) continue;
      held.cost -= items[index]!.check.cost ?? 1;
      if (--held.claims === 0) this.byLog.delete(held.log);
    }
  }

  private add(log: number, item: Item): Held {
    let held = this.byLog.get(log);
    if (!held) this.byLog.set(log, (held = { log, cost: 0, claims: 0, rules: item.plan.rules }));
    if (!canShare(held, item)) held.rules = undefined;
    held.cost += item.check.cost ?? 1;
    held.claims++;
    return held;
  }
}

/** A peek needs room as well: it would refuse its batch if the room were gone by the commit. */
function needsRoom({ joint, fits, decisions }: Trial, index: number): boolean {
  const { check, plan } = joint.items[index]!;
  return plan.rules.length > 0 && (check.mode === RECORD || (fits && !decisions[index]!.shadowDenied));
}

/** Less room can undo a refusal in one way: a shadow item stops fitting, and leaves its share of a log to another. */
function mayYetFit(items: readonly Item[], shared: Claims): boolean {
  if (!items.some(({ check, plan }, index) => shared[index] && (check.shadow || plan.shadow))) return false;
  const logs = shared.filter((held) => held !== undefined);
  return new Set(logs).size < logs.length;
}

/** Under other rules the same total may not fit, and a caller's timestamp can move the log's time anywhere. */
function canShare({ rules }: Held, { check, plan }: Item): boolean {
  if (check.timestampMs !== undefined || rules?.length !== plan.rules.length) return false;
  return rules === plan.rules || rules.every((rule, index) => isSame(rule, plan.rules[index]!));
}

function isSame(one: Rule, other: Rule): boolean {
  return one.limit === other.limit && one.windowMs === other.windowMs;
}

/** Whether all that is held on an item's log fits both its rules and the memory. */
function hasRoom(trial: Trial, index: number, { rules, cost, claims }: Held): boolean {
  const log = trial.open(index);
  const time = log.readAtServerClock();
  if (!judge(log, rules!, time, cost, log.floor).allowed) return false;
  try {
    trial.open(index).reserve(claims, cost, time);
    return true;
  } catch (error) {
    expected(error);
    return false;
  }
}
