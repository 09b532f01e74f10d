import { CLOCK_SLACK_MS } from "./bounds.js";
import { WeirError } from "./errors.js";

/** Where a log's time stands. */
export interface Timeline {
  readonly newest: number;
  readonly isOnServerClock: boolean;
}

export interface Unit {
  readonly field: string;
  readonly slack: number;
}

export const MILLISECONDS: Unit = { field: "timestamp_ms", slack: CLOCK_SLACK_MS };
export const SECONDS: Unit = { field: "timestamp_seconds", slack: CLOCK_SLACK_MS / 1000 };

/**
 * Throws if `time` is too far behind the log to be late, or if a write at it would carry a log that is
 * on the server's clock so far ahead that one bad timestamp wiped a real limit.
 */
export function checkTime(log: Timeline, time: number, now: number, writes: boolean, unit: Unit): void {
  if (time < log.newest - unit.slack) throw tooOld(unit, time, now, log.newest);
  if (writes && time > now + unit.slack && log.isOnServerClock) throw tooNew(unit, time, now);
}

function tooOld({ field }: Unit, time: number, now: number, newest: number): WeirError {
  const message =
    time === now
      ? `the server's clock, ${now}, is more than 60 s behind the key's newest ${field}, ${newest}: reset the key if that was wrong`
      : `${field} ${time} is more than 60 s behind the key's newest, ${newest}`;
  return new WeirError("TIMESTAMP_TOO_OLD", message);
}

function tooNew({ field }: Unit, time: number, now: number): WeirError {
  const message = `${field} ${time} is more than 60 s ahead of the server's clock, ${now}, which this key is on`;
  return new WeirError("TIMESTAMP_TOO_NEW", message);
}
