import { CLOCK_SLACK_MS, COUNTER_WINDOW_SECONDS } from "../bounds.js";
import { WeirError } from "../errors.js";
import type { RunLog } from "../run-log.js";
import type { Place } from "../shard.js";
import type { StoredLog } from "../stored-log.js";
import { heldBack, SECONDS, timeOfStamp, type Moment, type Unit } from "../timeline.js";
import { HIT } from "./receipt.js";

export interface Hit {
  readonly count?: number | undefined;
  readonly timestampSeconds?: number | undefined;
  readonly requestId: string;
}

export interface HitQuery {
  readonly timestampSeconds?: number | undefined;
  readonly windowSeconds?: number | undefined;
  readonly perSecond: boolean;
  readonly stepSeconds?: number | undefined;
}

export interface Count {
  hits: number;
  timestampSeconds: number;
}

/** The hits in the `window` seconds that end at `second`. */
export function hitsIn(log: RunLog, second: number, window = COUNTER_WINDOW_SECONDS): number {
  return log.sumAfter(second - window) - log.sumAfter(second);
}

/** The same, in steps that divide the window. */
export function seriesIn(log: RunLog, second: number, window: number, step: number): number[] {
  const series = new Array<number>(window / step).fill(0);
  const start = second - window;
  const end = log.indexAfter(second);
  // It goes from one step that has hits to the next, so a long step costs no more than a short one.
  for (let index = log.indexAfter(start); index < end;) {
    const point = Math.floor((log.timeAt(index) - start - 1) / step);
    const next = step === 1 ? index + 1 : log.indexAfter(start + (point + 1) * step);
    series[point]! += log.sumFrom(index) - log.sumFrom(next);
    index = next;
  }
  return series;
}

/** Files hits under their own second, even if late; or throws and changes nothing. */
export function hit(place: Place, request: Hit, unit: Unit, now: Moment): Count & { replayed: boolean } {
  const { requestId, count = 1, timestampSeconds: stamp } = request;
  if (requestId === "") return record(place, request, unit, now);
  const receipt = { operation: HIT, terms: [count, stamp] };
  const { answer, replayed } = place.shard.receipts.once(place.key, requestId, receipt, now, () => {
    const { hits, timestampSeconds } = record(place, request, unit, now);
    return [count, hits, timestampSeconds] as [number, number, number];
  });
  return { hits: answer[1], timestampSeconds: answer[2], replayed };
}

function record({ shard, key }: Place, request: Hit, unit: Unit, now: Moment): Count & { replayed: boolean } {
  const log = shard.log.open(key, shard.retentions.counter, now);
  const { timestampSeconds: stamp, count = 1 } = request;
  const present = presentFor(log, stamp);
  const second = stamp === undefined ? present : timeOfStamp(log, stamp, present, count > 0, unit);
  if (count > 0) {
    const oldest = Math.max(log.oldestSecond, Math.max(log.newest, second) - log.span + 1);
    shard.claimRoom(key);
    shard.add(second, count, stamp !== undefined, oldest, 0);
  }
  return { hits: hitsIn(log, second), timestampSeconds: second, replayed: false };
}

/** Counts a window exactly, or throws if part of it is no longer kept. */
export function getHits({ shard, key }: Place, query: HitQuery, now: Moment): Count & { series: number[] } {
  const log = shard.log.open(key, shard.retentions.counter, now);
  const { timestampSeconds: stamp } = query;
  const present = presentFor(log, stamp);
  const second = stamp === undefined ? present : heldBack(log, stamp, present, SECONDS);
  const window = query.windowSeconds ?? COUNTER_WINDOW_SECONDS;
  checkWindow(window, log.span);
  const oldest = oldestKept(log, query);
  if (second - window + 1 < oldest) {
    throw new WeirError(
      "WINDOW_NOT_KEPT",
      `the ${window} s that end at timestamp_seconds ${second} start at ${second - window + 1}, ` +
        `and the oldest second kept is ${oldest}`,
    );
  }
  const step = query.perSecond ? 1 : query.stepSeconds;
  const series = step ? seriesIn(log, second, window, step) : [];
  return { hits: hitsIn(log, second, window), timestampSeconds: second, series };
}

/** Throws if a window is longer than the seconds that a counter keeps. */
export function checkWindow(window: number, kept: number): void {
  if (window > kept) {
    throw new WeirError(
      "WINDOW_NOT_KEPT",
      `window_seconds is ${window}, and a counter keeps ${kept} s: raise the server's --counter-retention`,
    );
  }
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
