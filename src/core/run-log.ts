import { MAX_TOTAL } from "./bounds.js";
import { WeirError } from "./errors.js";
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

  amountAt(index: number): number {
    return this.sumFrom(index) - this.sumFrom(index + 1);
  }

  /** The time of the last run that must leave for at most `room` to remain. More than that is there. */
  timeOfExcess(from: number, room: number): number {
    return this.timeAt(this.search(from, room, true) - 1);
  }

  /** Records a positive amount and drops the runs at or before `horizon`; or throws and changes nothing. */
  protected add(time: number, amount: number, horizon: number): void {
    const stale = this.indexAfter(horizon);
    if (time <= this.newest) return this.addLate(time, amount, stale, this.newest - horizon);
    this.makeRoom(stale, 1, amount, time - horizon);
    this.advance(stale, time);
    this.appendRun(time, amount);
  }

  private addLate(time: number, amount: number, stale: number, span: number): void {
    let index = this.count;
    while (index > stale && this.timeAt(index - 1) > time) index--;
    const isNewRun = index === stale || this.timeAt(index - 1) < time;
    this.makeRoom(stale, isNewRun ? 1 : 0, amount, span);
    this.advance(stale, this.newest);
    if (isNewRun) this.insertRun(index - stale, time, amount);
    else this.changeRun(index - stale - 1, amount);
  }

  /** Takes up to `amount` from the run at `time`, and returns how much that was. */
  takeBack(time: number, amount: number): number {
    const index = this.indexAfter(time) - 1;
    return index >= 0 && this.timeAt(index) === time ? this.takeFrom(index, amount) : 0;
  }

  private takeFrom(index: number, amount: number): number {
    const held = this.amountAt(index);
    const taken = Math.min(held, amount);
    this.changeRun(index, -taken);
    if (taken === held) this.removeRun(index);
    return taken;
  }

  /** Takes `amount` from the newest runs, or as much as there is. */
  takeBackNewest(amount: number): void {
    for (let rest = amount; rest > 0 && this.count > 0;) rest -= this.takeFrom(this.count - 1, rest);
  }

  /** Ensures that, once `stale` runs are dropped, `runs` more fit, with `amount` in all. */
  protected makeRoom(stale: number, runs: number, amount: number, span: number): void {
    const retained = this.sumFrom(stale);
    if (amount > MAX_TOTAL - retained) throw totalTooLarge(retained, amount);
    if (this.holds(this.count - stale + runs, retained + amount, span)) return;
    this.repack(this.count + runs, this.sumFrom(0) + amount, span);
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

function totalTooLarge(retained: number, amount: number): WeirError {
  const message = `the key holds ${retained}, and ${amount} more would take it above ${MAX_TOTAL}`;
  return new WeirError("TOTAL_TOO_LARGE", message);
}
