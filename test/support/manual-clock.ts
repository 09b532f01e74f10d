import { randomUUID } from "node:crypto";
import type { Clock } from "../../src/journal/clock.js";

export const START_MS = 1_800_000_000_000;

/** A machine that has just booted, whose time passes only when a test adds to `ms`. */
export class ManualClock implements Clock {
  readonly bootId = randomUUID();
  readonly steps = { count: 0, lastMs: 0 };
  bootUnixMs: number;

  /** The wall clock. */
  constructor(public ms = START_MS) {
    this.bootUnixMs = ms;
  }

  sinceBootMs() {
    return this.ms - this.bootUnixMs;
  }

  /** Sets the wall clock, while no time passes. */
  step(stepMs: number) {
    this.ms += stepMs;
    this.bootUnixMs += stepMs;
  }

  reportStep(stepMs: number) {
    this.steps.count++;
    this.steps.lastMs = stepMs;
  }
}
