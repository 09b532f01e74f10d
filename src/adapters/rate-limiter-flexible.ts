import { RateLimiterRes, type RateLimiterLike, type RateLimiterStoreAbstract } from "rate-limiter-flexible";
// @ts-expect-error The library asks new stores to extend this class, and has no types for its file.
import untypedBase from "rate-limiter-flexible/lib/RateLimiterStoreAbstract.js";
import { invalid } from "../api/field-checks.js";
import { isOutage } from "../client/failures.js";
import { fieldsOf } from "../client/fields.js";
import type { WeirClient } from "../client/weir-client.js";
import { clientOf, durationOf, limitOf, nameOf } from "./inputs.js";
import { MAX_COUNTED, Meter, type Quota, type Reading } from "./meter.js";

/** These mean what they do for the library's other stores. Durations are in seconds. */
export interface RateLimiterWeirOptions {
  readonly storeClient: WeirClient;
  /** Limiters with the same prefix and duration share their counts, in every process. */
  readonly keyPrefix: string;
  readonly points: number;
  readonly duration: number;
  readonly blockDuration?: number;
  readonly blockOnConsumed?: number;
  readonly execEvenly?: boolean;
  readonly execEvenlyMinDelayMs?: number;
  readonly inMemoryBlockOnConsumed?: number;
  readonly inMemoryBlockDuration?: number;
  readonly insuranceLimiter?: RateLimiterLike;
}

const OPTIONS: readonly (keyof RateLimiterWeirOptions)[] = [
  "storeClient",
  "keyPrefix",
  "points",
  "duration",
  "blockDuration",
  "blockOnConsumed",
  "execEvenly",
  "execEvenlyMinDelayMs",
  "inMemoryBlockOnConsumed",
  "inMemoryBlockDuration",
  "insuranceLimiter",
];

type Settle = (outcome: unknown) => void;

/** The parts of the base class that its published types leave out. */
declare class Base extends RateLimiterStoreAbstract {
  inMemoryBlockOnConsumed: number;
  protected _getBlockedPoints(): number;
  protected _getKeySecDuration(options: unknown): number;
  protected _handleError(
    error: unknown,
    method: string,
    resolve: Settle,
    reject: Settle,
    args: unknown,
  ): void;
}

const StoreBase = untypedBase as typeof Base;

/**
 * A `rate-limiter-flexible` limiter on Weir. The base class has the public methods, the insurance, `execEvenly`
 * and the blocks in memory, and calls the methods here. It refuses when `consumedPoints` is above `points`.
 */
export class RateLimiterWeir extends StoreBase {
  private readonly meter: Meter;

  constructor(options: RateLimiterWeirOptions) {
    const { storeClient, keyPrefix } = fieldsOf(options, OPTIONS, "the options");
    super(options);
    this.meter = new Meter(clientOf("storeClient", storeClient), nameOf("keyPrefix", keyPrefix), true);
    durationOf("duration", this.msDuration);
    if (this.blockDuration > 0) durationOf("blockDuration", this.msBlockDuration);
  }

  /** Serves `consume`, and with `isOverwrite` serves `set` and `block`. */
  protected async _upsert(rlKey: string, points: number, ms: number, isOverwrite: boolean): Promise<unknown> {
    if (isOverwrite) return this.overwrite(this.quotaOf(this.parseKey(rlKey)), points, ms);
    const quota = this.quotaOf(this.parseKey(rlKey), ms);
    const reading = await this.meter.charge(quota, pointsOf(points));
    if (!reading.allowed) return this.refusalOf(quota, reading, points);
    return this.resultOf(reading.used, reading.waitMs, reading.used === points);
  }

  protected async _penalty(key: string, points: number, options: unknown): Promise<RateLimiterRes> {
    const quota = this.quotaOf(key, this._getKeySecDuration(options) * 1000);
    const limit = limitOf("points", quota.limit + MAX_COUNTED + pointsOf(points));
    const [{ used }, reading] = await Promise.all([
      this.meter.charge({ ...quota, limit }, points),
      this.meter.read(quota),
    ]);
    return this.resultOf(this.consumedOf(reading), reading.waitMs, used === points);
  }

  protected async _reward(key: string, points: number, options: unknown): Promise<RateLimiterRes> {
    const quota = this.quotaOf(key, this._getKeySecDuration(options) * 1000);
    const [, reading] = await Promise.all([
      this.meter.refund(quota, pointsOf(points)),
      this.meter.read(quota),
    ]);
    return this.resultOf(this.consumedOf(reading), reading.waitMs);
  }

  protected async _get(rlKey: string): Promise<RateLimiterRes | null> {
    const reading = await this.meter.read(this.quotaOf(this.parseKey(rlKey)));
    const consumed = this.consumedOf(reading);
    return consumed === 0 ? null : this.resultOf(consumed, reading.waitMs);
  }

  protected async _delete(rlKey: string): Promise<boolean> {
    const quota = this.quotaOf(this.parseKey(rlKey));
    const cleared = await Promise.all([this.meter.clear(quota), this.meter.unblock(quota)]);
    return cleared.includes(true);
  }

  protected _getRateLimiterRes(_rlKey: string, _points: number, result: RateLimiterRes): RateLimiterRes {
    return result;
  }

  /** The base class would infer the first refusal from a count of every request. `refusalOf` starts blocks instead. */
  protected _crossedBlockThreshold(): boolean {
    return false;
  }

  /** Insurance is for outages. It would hide a wrong token or argument for ever. */
  protected override _handleError(...args: Parameters<Base["_handleError"]>): void {
    const [error, , , reject] = args;
    if (isOutage(error)) super._handleError(...args);
    else reject(error);
  }

  private quotaOf(key: string, msDuration = this.msDuration): Quota {
    if (msDuration !== this.msDuration) {
      throw invalid("customDuration is not supported: make a limiter for each duration");
    }
    return { key, limit: limitOf("points", this.points), windowMs: durationOf("duration", msDuration) };
  }

  /** Weir charges no refusal, so this counts it apart, as far as any option or `get` needs it counted. */
  private async refusalOf(quota: Quota, reading: Reading, points: number): Promise<RateLimiterRes> {
    const used = reading.blocked ? this._getBlockedPoints() : reading.used;
    const upTo = Math.max(this._getBlockedPoints(), this.inMemoryBlockOnConsumed) - used;
    const refused = upTo > 0 ? await this.meter.countRefusal(quota, reading, points, Math.ceil(upTo)) : 0;
    const consumed = used + Math.max(refused, points);
    if (reading.blocked || !(this.blockDuration > 0) || consumed < this._getBlockedPoints()) {
      return this.resultOf(consumed, reading.waitMs);
    }
    // As in the library's own stores, the key starts afresh when its block ends.
    const blockMs = durationOf("blockDuration", this.msBlockDuration);
    await Promise.all([this.meter.block(quota, blockMs), this.meter.clear(quota)]);
    return this.resultOf(consumed, blockMs);
  }

  /** The calls are made together, and the client keeps their order. */
  private async overwrite(quota: Quota, points: number, ms: number): Promise<void> {
    const { meter } = this;
    if (points > this.points) {
      const blockMs = durationOf("secDuration", ms);
      await Promise.all([meter.unblock(quota), meter.block(quota, blockMs), meter.clear(quota)]);
    } else if (pointsOf(points) > 0 && ms !== this.msDuration) {
      throw invalid("set can keep points within the limit only for the limiter's own duration");
    } else {
      await Promise.all([meter.clear(quota), meter.unblock(quota), meter.charge(quota, points)]);
    }
  }

  /** Guards on logins read `consumedPoints > points` as "has been refused", so a full key shows its refusals. */
  private consumedOf({ blocked, used, refused }: Reading & { refused: number }): number {
    if (blocked) return this._getBlockedPoints() + refused;
    return used + refused > this.points ? used + refused : used;
  }

  private resultOf(consumed: number, msBeforeNext: number, isFirst = false): RateLimiterRes {
    return new RateLimiterRes(Math.max(this.points - consumed, 0), msBeforeNext, consumed, isFirst);
  }
}

function pointsOf(points: number): number {
  if (Number.isInteger(points) && points >= 0) return points;
  throw invalid("points must be a whole number, 0 or more");
}
