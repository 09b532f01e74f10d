import { checkTotal } from "./errors.js";
import { RunRing } from "./run-ring.js";

/**
 * A log of (time, amount) runs in time order, one run for each time. The counter and the limiter are
 * this log at two resolutions. Only a write drops old runs, so a read never changes a later answer.
 */
export abstract class RunLog extends RunRing {
  /** The index of the first run later than `time`, or `count`. */
  indexAfter(time: number): number {
    const age = this.newest - time;
    if (age <= 0 || this.count === 0) return this.count;
    return this.ageAt(0) < age ? 0 : this.search(1, age - 1, false);
  }

  sumAfter(time: number): number {
    return this.sumFrom(this.indexAfter(time));
  }

  /** The time of the first run from `from` that has an amount. There is one. Only a refund leaves a run empty. */
  timeOfOldest(from: number): number {
    return this.isPatched ? this.timeOfExcess(from, this.sumFrom(from) - 1) : this.timeAt(from);
  }

  /** The time of the last run that must leave for at most `room` to remain. More than that is there. */
  timeOfExcess(from: number, room: number): number {
    return this.timeAt(this.search(from + 1, room, true) - 1);
  }

  /** Records a positive amount and drops the runs at or before `horizon`; or throws and changes nothing. */
  protected add(time: number, amount: number, horizon: number): void {
    if (time <= this.newest) return this.addLate(time, amount, horizon);
    this.advance(this.makeRoom(horizon, 1, amount, time - horizon), time);
    this.appendRun(time, amount);
  }

  private addLate(time: number, amount: number, horizon: number): void {
    const runs = this.amountAtTime(time) > 0 ? 0 : 1;
    this.advance(this.makeRoom(horizon, runs, amount, this.newest - horizon), this.newest);
    const index = this.indexUpTo(time);
    if (index >= 0 && this.timeAt(index) === time) this.changeRun(index, amount);
    else this.insertRun(index + 1, time, amount);
  }

  /** Takes up to `amount` from the run at `time`, and returns how much that was. */
  takeBack(time: number, amount: number): number {
    const taken = Math.min(this.amountAtTime(time), amount);
    if (taken === 0) return 0;
    this.changeRun(this.indexUpTo(time), -taken);
    this.takeBackNewest(0);
    return taken;
  }

  /** Takes `amount` from the newest runs, or as much as there is. It leaves no empty run at the end. */
  takeBackNewest(amount: number): void {
    const taken = Math.min(amount, this.sumFrom(0));
    if (this.count > 0) this.setEnd(this.search(0, taken, true), -taken);
  }

  /**
   * Ensures that `runs` more fit, with `amount` in all, once those at or before `horizon` are dropped.
   * Returns how many those are.
   */
  protected makeRoom(horizon: number, runs: number, amount: number, span: number): number {
    const stale = this.indexAfter(horizon);
    const retained = this.sumFrom(stale);
    checkTotal(retained, amount);
    if (this.holds(this.count - stale + runs, retained + amount, span)) return stale;
    this.repack(runs, this.sumFrom(0) + amount, span);
    return this.indexAfter(horizon);
  }

  amountAtTime(time: number): number {
    const index = this.indexUpTo(time);
    return index >= 0 && this.timeAt(index) === time ? this.amountAt(index) : 0;
  }

  /** The index of the last run at or before `time`, or -1. */
  private indexUpTo(time: number): number {
    return this.indexAfter(time) - 1;
  }

  /**
   * The first index from `low` whose age, or the sum from which, is at most `bound`.
   * The answer is nearly always close to `low`, so the steps start small and double.
   */
  private search(low: number, bound: number, bySum: boolean): number {
    let high = this.count;
    for (let step = 1; low < high;) {
      const probe = Math.min(low + step - 1, (low + high) >>> 1);
      if ((bySum ? this.sumFrom(probe) : this.ageAt(probe)) <= bound) {
        high = probe;
      } else {
        low = probe + 1;
        step = Math.min(step * 2, high);
      }
    }
    return low;
  }
}
