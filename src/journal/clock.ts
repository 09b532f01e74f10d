/** Unix time in whole milliseconds that never goes back. */
export interface Clock {
  now(): number;
  /** Jumps forward to `timeMs`, if that is later. */
  advanceTo(timeMs: number): void;
}

/** Starts at the wall clock and then ignores it, so that no step of the wall clock frees or extends a limit. */
export class MonotonicClock implements Clock {
  private originMs = Date.now() - performance.now();

  now(): number {
    return Math.floor(this.originMs + performance.now());
  }

  advanceTo(timeMs: number): void {
    this.originMs += Math.max(0, timeMs - this.now());
  }
}
