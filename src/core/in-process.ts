import { COUNTER_WINDOW_SECONDS, MAX_AMOUNT, MAX_SECONDS } from "./bounds.js";
import { Bytes } from "./bytes.js";
import { Decision } from "./decision.js";
import { hitsIn } from "./kinds/counter.js";
import { checkLog } from "./kinds/sliding-log.js";
import { RunLog } from "./run-log.js";
import type { Fill } from "./run-ring.js";

function checkInteger(name: string, value: number, least: number): void {
  if (!Number.isInteger(value) || value < least || value > MAX_AMOUNT) {
    throw new RangeError(`${name} must be an integer from ${least} to ${MAX_AMOUNT}, not ${value}`);
  }
}

/** A log with memory of its own, and a time that only goes forward. */
class PrivateLog extends RunLog {
  protected override bytes = Bytes.zeroed(0);
  private latestCall = 0;

  moveTo(time: number): void {
    checkInteger("timestamp", time, 0);
    if (time < this.latestCall) throw new RangeError(`time went back, from ${this.latestCall} to ${time}`);
    this.latestCall = time;
  }

  addOne(time: number, window: number): void {
    this.add(time, 1, time - window);
  }

  protected override relocate(length: number, fill: Fill): void {
    const bytes = Bytes.zeroed(length);
    fill(bytes, 0);
    this.bytes = bytes;
    this.attach(bytes.view, 0, length);
  }
}

/** Counts hits over the last five minutes. Times are whole seconds; going back throws a RangeError. */
export class HitCounter {
  private readonly log = new PrivateLog();

  /** Records one hit. Any number of hits in one second take one entry. */
  hit(timestamp: number): void {
    this.moveTo(timestamp);
    this.log.addOne(timestamp, COUNTER_WINDOW_SECONDS);
  }

  /** The number of hits from `timestamp - 299` to `timestamp`. */
  getHits(timestamp: number): number {
    this.moveTo(timestamp);
    return hitsIn(this.log, timestamp);
  }

  private moveTo(second: number): void {
    if (second > MAX_SECONDS) {
      throw new RangeError(
        `timestamp is ${second}, which is above ${MAX_SECONDS}: give seconds, not milliseconds`,
      );
    }
    this.log.moveTo(second);
  }
}

/** Admits at most `limit` requests in any `window`. Times are integers; going back throws a RangeError. */
export class RateLimiter {
  private readonly log = new PrivateLog();
  private readonly rule: { readonly limit: number; readonly windowMs: number };
  private readonly verdict = new Decision(0);

  /** The window is in the same unit as the timestamps. */
  constructor(limit: number, window: number) {
    checkInteger("limit", limit, 0);
    checkInteger("window", window, 1);
    this.rule = { limit, windowMs: window };
  }

  /** Admits and records a request if fewer than `limit` were admitted in (timestamp - window, timestamp]. */
  allow(timestamp: number): boolean {
    const { log, rule, verdict } = this;
    log.moveTo(timestamp);
    checkLog(log, rule, timestamp - rule.windowMs, rule.windowMs, timestamp, 1, verdict);
    if (verdict.allowed) log.addOne(timestamp, rule.windowMs);
    return verdict.allowed;
  }
}
