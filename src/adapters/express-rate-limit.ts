import type { ClientRateLimitInfo, Options, Store } from "express-rate-limit";
import { invalid } from "../api/field-checks.js";
import { fieldsOf } from "../client/fields.js";
import type { WeirClient } from "../client/weir-client.js";
import { quote, WeirError } from "../core/errors.js";
import { clientOf, durationOf, limitOf, nameOf } from "./inputs.js";
import { MAX_COUNTED, Meter, type Quota, type Reading } from "./meter.js";

export interface WeirStoreOptions {
  readonly client: WeirClient;
  /** Limiters with the same name and window share their counts, in every process. */
  readonly name: string;
  /** If `limit` is a function: the most that it gives, Infinity aside. The default is 100,000. */
  readonly maxLimit?: number | undefined;
}

/** A store for one `express-rate-limit` middleware. */
export class WeirStore implements Store {
  /** The library tells stores apart by this. */
  readonly prefix: string;
  private readonly meter: Meter;
  private readonly maxLimit: number;
  private options: Options | undefined;
  private isShared = false;
  private hasWarned = false;

  constructor(options: WeirStoreOptions) {
    const {
      client,
      name,
      maxLimit = MAX_COUNTED,
    } = fieldsOf(options, ["client", "name", "maxLimit"], "the options");
    this.meter = new Meter(clientOf("client", client), nameOf("name", name));
    this.prefix = `${options.name}:`;
    this.maxLimit = limitOf("maxLimit", maxLimit);
  }

  /** The library only logs what this throws, so each request checks the options again. */
  init(options: Options): void {
    const { limit, windowMs } = this.options ?? options;
    this.isShared ||= !Object.is(limit, options.limit) || !Object.is(windowMs, options.windowMs);
    this.options = options;
    this.quotaOf("");
  }

  async increment(key: string): Promise<ClientRateLimitInfo> {
    const quota = this.quotaOf(key);
    const reading = await this.meter.charge(quota);
    const totalHits = reading.allowed ? reading.used : this.hitsOfRefusal(reading);
    return { totalHits, resetTime: this.resetTimeOf(reading) };
  }

  async decrement(key: string): Promise<void> {
    await this.meter.refund(this.quotaOf(key));
  }

  async get(key: string): Promise<ClientRateLimitInfo | undefined> {
    const reading = await this.meter.read(this.quotaOf(key));
    return reading.used === 0 ? undefined : { totalHits: reading.used, resetTime: this.resetTimeOf(reading) };
  }

  async resetKey(key: string): Promise<void> {
    await this.meter.clear(this.quotaOf(key));
  }

  resetAll(): Promise<void> {
    return Promise.reject(
      new WeirError("NOT_SUPPORTED", "a WeirStore resets one key at a time: use resetKey"),
    );
  }

  /** The library never tells a store what a function gave. Weir then only counts, and the library decides. */
  private get hasHiddenLimit(): boolean {
    return typeof this.options?.limit === "function";
  }

  private quotaOf(key: string): Quota {
    if (!this.options) throw invalid("give the WeirStore to rateLimit() before you use it");
    if (this.isShared) throw invalid("two limiters have the same WeirStore: make one for each");
    const limit = this.hasHiddenLimit ? this.maxLimit : limitOf("limit", this.options.limit);
    return { key, limit, windowMs: durationOf("windowMs", this.options.windowMs) };
  }

  private hitsOfRefusal({ used }: Reading): number {
    if (!this.hasHiddenLimit) return used + 1;
    if (!this.hasWarned) {
      this.hasWarned = true;
      const message = `a key of ${quote(this.prefix.slice(0, -1))} has reached the maxLimit of ${this.maxLimit}`;
      this.options!.logger.warn(new Error(`${message}: raise that if the limit function can give more`));
    }
    // The counting has stopped, so any lower answer would let a larger limit admit requests without end.
    return Number.MAX_SAFE_INTEGER;
  }

  private resetTimeOf({ allowed, waitMs, emptyAfterMs, localMs }: Reading): Date {
    const { skipFailedRequests, skipSuccessfulRequests } = this.options!;
    // The library drops a refund that comes after this time, so it must not be when some older request expires.
    const mayBeRefunded = allowed && (skipFailedRequests || skipSuccessfulRequests);
    return new Date(localMs + (mayBeRefunded || this.hasHiddenLimit ? emptyAfterMs : waitMs));
  }
}
