import { CLOCK_SLACK_MS, MAX_WINDOW_MS, STAMPED_GRACE_MS } from "../core/bounds.js";
import type { Moment, Step } from "../core/timeline.js";
import { STEP_MS, type Clock } from "./clock.js";

/** Nothing is kept for this long. Elapsed time starts here, so that no run is ever before zero. */
export const LONGEST_MS = MAX_WINDOW_MS + STAMPED_GRACE_MS + CLOCK_SLACK_MS;
export const MAX_STEPS = 16;

/** Ties a journal's elapsed time to the machine's clocks. */
export interface Anchor {
  readonly bootId: string;
  /** The elapsed time at which that boot began. */
  readonly bootMs: number;
  /** Newest first, and never empty. */
  readonly steps: readonly Step[];
}

/** What a journal says of time. */
export interface StoredTime {
  /** At its last commit. */
  readonly elapsedMs: number;
  readonly anchor: Anchor;
  /** How long ago that commit was, if whoever keeps the journal can tell. */
  readonly ageMs?: number | undefined;
}

/** In format 1, elapsed time and Unix time were one. */
export const FORMAT_1_ANCHOR: Anchor = { bootId: "", bootMs: 0, steps: [{ atMs: 0, offsetMs: 0 }] };

/** For a journal that has nothing to go by: it is taken to be `elapsedMs` now. */
export function anchorAt(elapsedMs: number, system: Clock): Anchor {
  const bootMs = elapsedMs - system.sinceBootMs();
  return { bootId: system.bootId, bootMs, steps: [{ atMs: 0, offsetMs: system.bootUnixMs - bootMs }] };
}

/**
 * One journal's time. Elapsed time goes on from the journal's last commit, by the downtime and then by the
 * monotonic clock. Unix time is that plus an offset, which changes whenever the wall clock steps.
 */
export class ElapsedClock {
  anchor: Anchor;
  private moment: Moment | undefined;

  constructor(
    private readonly system: Clock,
    stored: StoredTime | undefined,
    /** `anchor` has changed, and must be in the journal before any reply that shows the new time. */
    private readonly onStep: () => void,
  ) {
    this.anchor = stored ? resume(stored, system) : anchorAt(LONGEST_MS, system);
    const stepMs = this.followWallClock(system.sinceBootMs() + this.anchor.bootMs);
    if (stepMs !== 0) system.reportStep(stepMs);
  }

  readonly now = (): Moment => {
    const elapsedMs = this.system.sinceBootMs() + this.anchor.bootMs;
    if (this.followWallClock(elapsedMs) !== 0) this.onStep();
    const { steps } = this.anchor;
    if (this.moment?.elapsedMs === elapsedMs && this.moment.steps === steps) return this.moment;
    return (this.moment = { elapsedMs, offsetMs: steps[0]!.offsetMs, steps });
  };

  /** Returns how far Unix time jumped. */
  private followWallClock(atMs: number): number {
    const { bootMs, steps } = this.anchor;
    const offsetMs = this.system.bootUnixMs - bootMs;
    const stepMs = offsetMs - steps[0]!.offsetMs;
    if (Math.abs(stepMs) <= STEP_MS) return 0;
    this.anchor = { ...this.anchor, steps: [{ atMs, offsetMs }, ...steps].slice(0, MAX_STEPS) };
    return stepMs;
  }
}

function resume({ elapsedMs, anchor, ageMs }: StoredTime, system: Clock): Anchor {
  const sinceBootMs = system.sinceBootMs();
  const byWallClock = sinceBootMs + system.bootUnixMs - anchor.steps[0]!.offsetMs - elapsedMs;
  const isSameBoot = system.bootId !== "" && system.bootId === anchor.bootId;
  // Either clock may have stepped, and only too long a downtime refills anything, so the shorter counts.
  // But an age is always a little short, so the wall clock is believed if it nearly agrees.
  const byOthers = ageMs !== undefined && ageMs < byWallClock - STEP_MS ? ageMs : byWallClock;
  const downtimeMs = isSameBoot ? sinceBootMs + anchor.bootMs - elapsedMs : byOthers;
  const bootMs = elapsedMs + Math.min(Math.max(downtimeMs, 0), LONGEST_MS) - sinceBootMs;
  return { bootId: system.bootId, bootMs, steps: anchor.steps };
}
