// Weir knows two kinds of time. Elapsed time never jumps, and is what windows measure. Unix time is what
// callers send and see, and jumps whenever the wall clock is set. A log on the server's clock is stored in
// elapsed time and shown in Unix time, so a step of the wall clock carries its runs along. A log whose
// callers keep its time is stored and shown in their terms.
import { CLOCK_SLACK_MS } from "./bounds.js";
import { WeirError } from "./errors.js";

/** From the elapsed time `atMs` on, Unix time was `offsetMs` more than elapsed time. */
export interface Step {
  readonly atMs: number;
  readonly offsetMs: number;
}

/** The server's clock at one instant. */
export interface Moment {
  readonly elapsedMs: number;
  /** Unix time, less elapsed time. */
  readonly offsetMs: number;
  /** The present offset and the last few before it, newest first. */
  readonly steps: readonly Step[];
}

/** Opens an entry to be read and written just as it is stored. It is too early for any to have expired. */
export const AS_STORED: Moment = { elapsedMs: 0, offsetMs: 0, steps: [] };

/** An entry's times are the server's. From its first write with no timestamp, it stays so until it expires. */
export const SERVER_CLOCK = 0;
/** They are its callers', and the last was near the server's clock. */
export const CALLERS_CLOCK = 1;
/** They are on a time line of its own. */
export const OWN_CLOCK = 2;

/** Where an entry's time stands. */
export interface Timeline {
  readonly newest: number;
  readonly isOnServerClock: boolean;
}

export interface Unit {
  readonly field: string;
  /** How far a timestamp may lead the server's clock, and how far it may lag its key's newest. */
  readonly slack: number;
  readonly lateness: number;
  readonly perSecond: number;
}

export const MILLISECONDS: Unit = {
  field: "timestamp_ms",
  slack: CLOCK_SLACK_MS,
  lateness: CLOCK_SLACK_MS,
  perSecond: 1000,
};
export const SECONDS: Unit = {
  field: "timestamp_seconds",
  slack: CLOCK_SLACK_MS / 1000,
  lateness: CLOCK_SLACK_MS / 1000,
  perSecond: 1,
};

/** The clock of an entry whose callers keep its time, after a write with this timestamp. */
export function clockOf(stamp: number, now: number, { slack }: Unit): number {
  return Math.abs(stamp - now) <= slack ? CALLERS_CLOCK : OWN_CLOCK;
}

/**
 * The time that a caller's timestamp stands for. It throws if that is too far behind the log to be late.
 * A log on the server's clock is guarded, so that one bad timestamp cannot wipe a real limit: a time a
 * little ahead means now, and a write further ahead throws.
 */
export function timeOfStamp(log: Timeline, stamp: number, now: number, writes: boolean, unit: Unit): number {
  const { field, slack, lateness } = unit;
  if (stamp < log.newest - lateness) {
    const message = `${field} ${stamp} is more than ${lateness / unit.perSecond} s behind the key's newest, ${log.newest}`;
    throw new WeirError("TIMESTAMP_TOO_OLD", message);
  }
  if (writes && log.isOnServerClock && stamp > now + slack) {
    const message = `${field} ${stamp} is more than 60 s ahead of the server's clock, ${now}, which this key is on`;
    throw new WeirError("TIMESTAMP_TOO_NEW", message);
  }
  return heldBack(log, stamp, now, unit);
}

/** `now`, if the log is guarded and `stamp` is a little ahead of that. */
export function heldBack(log: Timeline, stamp: number, now: number, { slack }: Unit): number {
  return log.isOnServerClock && stamp > now && stamp <= now + slack ? now : stamp;
}

/**
 * What a Unix time from an earlier reply is called at present, if the wall clock has stepped since. After a
 * step back, some times came round twice, so there may be several to try. The last is the time as it stands.
 * `aheadMs` is how far ahead of its reply the time may have been, as a booking is.
 */
export function meaningsOf(
  unixMs: number,
  { elapsedMs, offsetMs, steps }: Moment,
  aheadMs: number,
): number[] {
  const meanings = steps.flatMap((step, index) => {
    const atMs = unixMs - step.offsetMs;
    return atMs >= step.atMs && atMs - aheadMs <= (steps[index - 1]?.atMs ?? elapsedMs)
      ? atMs + offsetMs
      : [];
  });
  return [...meanings, unixMs];
}
