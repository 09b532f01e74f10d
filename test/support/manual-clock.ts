import type { Clock } from "../../src/journal/clock.js";

export const START_MS = 1_800_000_000_000;

/** A clock that moves only when a test moves it. */
export class ManualClock implements Clock {
  constructor(public ms = START_MS) {}

  now() {
    return this.ms;
  }

  advanceTo(timeMs: number) {
    this.ms = Math.max(this.ms, timeMs);
  }
}
