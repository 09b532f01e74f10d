/* eslint-disable no-restricted-globals -- Date does calendar arithmetic here, and is never asked the time. */
import { offsetAt } from "./time-zone.js";

/** By the numbers of the proto's `Period`. */
export const PERIODS = ["", "minute", "hour", "day", "week", "month", "year"] as const;

const HOUR_MS = 3_600_000;
const DAY_MS = 24 * HOUR_MS;
/** The first Monday of 1970. */
const MONDAY_MS = 4 * DAY_MS;

/** From `start` up to but not including `end`, in Unix milliseconds. */
export interface Span {
  readonly start: number;
  readonly end: number;
}

/**
 * The period that holds `time`. An empty `zone` is UTC. A "wall" time here is what the zone's clocks show,
 * written as if it were UTC.
 */
export function periodAt(period: number, zone: string, anchorMs: number | undefined, time: number): Span {
  const unit = PERIODS[period];
  const anchor = anchorMs === undefined ? (unit === "week" ? MONDAY_MS : 0) : wallOf(zone, anchorMs);
  if (unit === "minute" || unit === "hour") {
    return shortPeriodAt(unit === "hour" ? HOUR_MS : 60_000, zone, anchor, time);
  }

  const months = unit === "month" ? 1 : unit === "year" ? 12 : 0;
  const length = unit === "week" ? 7 * DAY_MS : DAY_MS;
  const startOf = (index: number): number =>
    instantOf(zone, months === 0 ? anchor + index * length : addMonths(anchor, index * months));
  const wall = wallOf(zone, time);
  let index = Math.floor(
    months === 0 ? (wall - anchor) / length : (monthOf(wall) - monthOf(anchor)) / months,
  );
  let start = startOf(index);
  while (start > time) start = startOf(--index);
  let end = startOf(++index);
  while (end <= time) [start, end] = [end, startOf(++index)];
  return { start, end };
}

/** These start whenever the clocks show the anchor's minute or second, so an hour that comes twice is two. */
function shortPeriodAt(length: number, zone: string, anchor: number, time: number): Span {
  let [start, end] = [-Infinity, Infinity];
  for (const offset of new Set([offsetAt(zone, time - 2 * length), offsetAt(zone, time + 2 * length)])) {
    const nearest = Math.floor((time + offset - anchor) / length) * length + anchor - offset;
    for (let boundary = nearest - length; boundary <= nearest + 2 * length; boundary += length) {
      if (offsetAt(zone, boundary) !== offset) continue;
      if (boundary <= time) start = Math.max(start, boundary);
      else end = Math.min(end, boundary);
    }
  }
  return { start, end };
}

function wallOf(zone: string, time: number): number {
  return time + offsetAt(zone, time);
}

/** A wall time that comes twice means the first. One that is skipped is read by the offset before the change. */
function instantOf(zone: string, wall: number): number {
  const early = wall - offsetAt(zone, wall - DAY_MS);
  if (wallOf(zone, early) === wall) return early;
  const late = wall - offsetAt(zone, wall + DAY_MS);
  return wallOf(zone, late) === wall ? late : early;
}

function monthOf(wall: number): number {
  const date = new Date(wall);
  return date.getUTCFullYear() * 12 + date.getUTCMonth();
}

/** A day that the month lacks means its last. */
function addMonths(wall: number, months: number): number {
  const date = new Date(wall);
  const day = date.getUTCDate();
  date.setUTCMonth(date.getUTCMonth() + months, day);
  return date.getUTCDate() === day ? date.getTime() : date.setUTCDate(0);
}
