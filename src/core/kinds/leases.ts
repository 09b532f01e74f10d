import type { Verdict } from "../decision.js";
import type { Meter, PlannedRule } from "../plan.js";
import type { Rule } from "../rule.js";
import { checkLog, SlidingLog } from "./sliding-log.js";

/**
 * Admits `limit` requests at once. It is a log of the times at which their leases run out, so the slots in use are
 * the runs that lie ahead. Which of them is a request's own, its receipt says.
 */
export class Leases extends SlidingLog {
  /** Its runs lie ahead, but they are no queue. */
  override get tail(): number {
    return -Infinity;
  }

  /** The lease is not stored, so what is left of the last one stands for it. */
  override storedRule(): Rule {
    const { log } = this;
    const end = log.isOnServerClock ? log.newest : log.unixOf(log.stampedAt * 1000);
    return { limit: log.basis, leaseMs: Math.max(1, end - log.now) };
  }

  override check(rule: PlannedRule, time: number, cost: number, into: Verdict): void {
    checkLog(this.log, rule, time, 0, time, cost, into);
  }

  override charge(
    meter: Meter,
    time: number,
    waitMs: number,
    amount: number,
    isStamped: boolean,
    basis: number,
  ): void {
    const leaseMs = meter.shape.windowMs;
    super.charge(meter, time + leaseMs, waitMs + leaseMs, amount, isStamped, basis);
  }

  /** Only a settlement frees a slot: it alone can tell whose it is. */
  override refund(): number {
    return 0;
  }

  has(end: number): boolean {
    return this.log.amountAtTime(end) > 0;
  }

  /** Frees the slot whose lease runs out at `end`, and says whether there was one. */
  release(end: number): boolean {
    return this.shard.takeBack(end, 1) > 0;
  }

  /** Moves a slot's end to `leaseMs` after `time`, and says whether there was such a slot. */
  renew(end: number, time: number, leaseMs: number): boolean {
    if (!this.isLive) return false;
    const { basis, isOnServerClock } = this;
    if (!this.release(end)) return false;
    this.shard.add(time + leaseMs, 1, !isOnServerClock, basis, leaseMs);
    return true;
  }
}
