import { CLOCK_SLACK_MS, COUNTER_WINDOW_SECONDS } from "./bounds.js";
import { WeirError } from "./errors.js";
import type { RunLog } from "./run-log.js";
import type { Place } from "./shard.js";
import type { StoredLog } from "./stored-log.js";
import { heldBack, SECONDS, timeOfStamp, type Moment } from "./timeline.js";

export interface Hit {
  readonly count?: number | undefined;
  readonly timestampSeconds?: number | undefined;
}

export interface HitQuery {
  readonly timestampSeconds?: number | undefined;
  readonly windowSeconds?: number | undefined;
  readonly perSecond: boolean;
}

export interface Count {
  hits: number;
  timestampSeconds: number;
}

/** The hits in the `window` seconds that end at `second`. */
export function hitsIn(log: RunLog, second: number, window = COUNTER_WINDOW_SECONDS): number {
  return log.sumAfter(second - window) - log.sumAfter(second);
}

/** The same, second by second. */
export function seriesIn(log: RunLog, second: number, window = COUNTER_WINDOW_SECONDS): number[] {
  const series = new Array<number>(window).fill(0);
  const end = log.indexAfter(second);
  for (let index = log.indexAfter(second - window); index < end; index++) {
    series[window - 1 - (second - log.timeAt(index))]! += log.amountAt(index);
  }
  return series;
}

/** Files hits under their own second, even if late; or throws and changes nothing. */
export function hit({ shard, key }: Place, request: Hit, now: Moment): Count {
  const log = shard.log.open(key, shard.retentions.counter, now);
  const { timestampSeconds: stamp, count = 1 } = request;
  const present = presentFor(log, stamp);
  const second = stamp === undefined ? present : timeOfStamp(log, stamp, present, count > 0, SECONDS);
  if (count > 0) {
    const oldest = Math.max(log.oldestSecond, Math.max(log.newest, second) - log.span + 1);
    shard.claimRoom();
    shard.add(second, count, stamp !== undefined, oldest);
  }
  return { hits: hitsIn(log, second), timestampSeconds: second };
}

/** Counts a window exactly, or throws if part of it is no longer kept. */
export function getHits({ shard, key }: Place, query: HitQuery, now: Moment): Count & { series: number[] } {
  const log = shard.log.open(key, shard.retentions.counter, now);
  const { timestampSeconds: stamp } = query;
  const present = presentFor(log, stamp);
  const second = stamp === undefined ? present : heldBack(log, stamp, present, SECONDS);
  const window = query.windowSeconds ?? COUNTER_WINDOW_SECONDS;
  if (window > log.span) {
    throw new WeirError("WINDOW_NOT_KEPT", `window_seconds is ${window}, and a counter keeps ${log.span}`);
  }
  const oldest = oldestKept(log, query);
  if (second - window + 1 < oldest) {
    throw new WeirError(
      "WINDOW_NOT_KEPT",
      `the ${window} s that end at timestamp_seconds ${second} start at ${second - window + 1}, ` +
        `and the oldest second kept is ${oldest}`,
    );
  }
  const series = query.perSecond ? seriesIn(log, second, window) : [];
  return { hits: hitsIn(log, second, window), timestampSeconds: second, series };
}

/** The time that a call is measured against. If that is the server's clock, it makes the counter read so. */
function presentFor(log: StoredLog, stamp: number | undefined): number {
  return stamp === undefined || log.isOnServerClock ? log.readAtServerClock() : log.newest;
}

/** The first second that is sure to have all its hits, though --counter-retention may have changed. */
function oldestKept(log: StoredLog, query: HitQuery): number {
  const byRetention = log.newest - log.span + 1;
  // After a raise, the longer history takes time to build up: writes have dropped runs, and whole
  // counters have expired, by the retention before.
  const isServerTime = log.isLive ? log.isOnServerClock : query.timestampSeconds === undefined;
  const byExpiry = isServerTime ? log.unixOf(log.retention.floorMs - CLOCK_SLACK_MS) + 1 : -Infinity;
  return Math.max(byRetention, log.oldestSecond, byExpiry);
}
