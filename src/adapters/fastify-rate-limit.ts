import type { FastifyRateLimitStore, FastifyRateLimitStoreCtor } from "@fastify/rate-limit";
import { fieldsOf } from "../client/fields.js";
import type { WeirClient } from "../client/weir-client.js";
import { MAX_WINDOW_MS } from "../core/bounds.js";
import { clientOf, durationOf, limitOf, nameOf } from "./inputs.js";
import { Meter, type Quota, type Reading } from "./meter.js";

export interface WeirStoreOptions {
  readonly client: WeirClient;
  /** Registrations of the plugin with the same name share their counts, in every process. */
  readonly name: string;
}

/** The `store` option of `@fastify/rate-limit`, which is a class. */
export function weirStore(options: WeirStoreOptions): FastifyRateLimitStoreCtor {
  const fields = fieldsOf(options, ["client", "name"], "the options");
  const client = clientOf("client", fields.client);
  const name = nameOf("name", fields.name);
  return class extends WeirStore {
    constructor(settings: object) {
      super({ client, isServing: false, unrouted: new Map() }, name, settings as Settings);
    }
  };
}

/** What the plugin passes to a store. Its own types leave these out. */
interface Settings {
  readonly max: unknown;
  readonly timeWindow: unknown;
  /** -1 means never. */
  readonly ban: number;
  readonly continueExceeding: boolean;
  readonly exponentialBackoff: boolean;
  readonly groupId?: string;
  readonly routeInfo?: { method?: string | string[]; url?: string; constraints?: object };
}

/** What the stores of one registration of the plugin have in common. */
interface Registration {
  readonly client: WeirClient;
  isServing: boolean;
  /** How many limiters with no route have each `max` and `timeWindow`. */
  readonly unrouted: Map<string, number>;
}

/** The plugin refuses when `current` is above `max`, and bans when it is above by more than `ban`. */
interface Count {
  current: number;
  ttl: number;
}

type Callback = (error: Error | null, count?: Count) => void;

class WeirStore implements FastifyRateLimitStore {
  private readonly meter: Meter;
  private readonly canBlock: boolean;

  constructor(
    private readonly registration: Registration,
    private readonly name: string,
    private readonly settings: Settings,
  ) {
    if (typeof settings.timeWindow !== "function") durationOf("timeWindow", settings.timeWindow);
    this.canBlock = settings.continueExceeding || settings.exponentialBackoff;
    this.meter = new Meter(registration.client, name, this.canBlock);
  }

  incr(key: string, callback: Callback, timeWindow: number, max: number): void {
    this.answer(key, callback, timeWindow, max, (quota) => this.charge(quota));
  }

  read(key: string, callback: Callback, timeWindow: number, max: number): void {
    this.answer(key, callback, timeWindow, max, (quota) => this.peek(quota));
  }

  decr(key: string, callback: Callback, timeWindow: number, max: number): void {
    this.answer(key, callback, timeWindow, max, async (quota) => {
      const [, count] = await Promise.all([this.meter.refund(quota), this.peek(quota)]);
      return count;
    });
  }

  child(options: object): WeirStore {
    const settings = options as Settings;
    return new WeirStore(this.registration, `${this.name} ${this.labelOf(settings)}`, settings);
  }

  /** Names a limiter in the same way in every process that runs the app. */
  private labelOf({ groupId, routeInfo = {}, max, timeWindow }: Settings): string {
    const { method, url, constraints } = routeInfo;
    if (groupId) return `group ${groupId}`;
    if (url !== undefined) {
      return `${String(method)} ${url}${constraints ? labelOfConstraints(constraints) : ""}`;
    }

    // `rateLimit()` and `createRateLimit()` have only their settings and their order. One that is made for each
    // request must not take a new number, or it would start from nothing every time.
    const label = [max, timeWindow]
      .map((value) => (typeof value === "number" ? value : "function"))
      .join("/");
    const { isServing, unrouted } = this.registration;
    if (isServing) return `${label} #1`;
    const number = (unrouted.get(label) ?? 0) + 1;
    unrouted.set(label, number);
    return `${label} #${number}`;
  }

  private answer(
    key: string,
    callback: Callback,
    timeWindow: number,
    max: number,
    count: (quota: Quota) => Promise<Count>,
  ): void {
    // The plugin calls the store inside a promise, so what is thrown here is handled like any other failure.
    const quota = { key, limit: limitOf("max", max), windowMs: durationOf("timeWindow", timeWindow) };
    this.registration.isServing = true;
    count(quota).then((result) => callback(null, result), callback);
  }

  private async charge(quota: Quota): Promise<Count> {
    const reading = await this.meter.charge(quota);
    if (reading.allowed) return { current: reading.used, ttl: reading.waitMs };
    const { ban } = this.settings;
    const [refused, ttl] = await Promise.all([
      ban > 0 ? this.meter.countRefusal(quota, reading, 1, ban + 1) : 1,
      this.canBlock ? this.prolong(quota, reading) : reading.waitMs,
    ]);
    return { current: quota.limit + refused, ttl };
  }

  private async peek(quota: Quota): Promise<Count> {
    const { allowed, blocked, used, refused, waitMs } = await this.meter.read(quota);
    return { current: allowed ? used : quota.limit + Math.max(refused, blocked ? 1 : 0), ttl: waitMs };
  }

  /** Starts a refused key's block, or starts it again, and gives its length. */
  private async prolong(quota: Quota, { blocked, waitMs }: Reading): Promise<number> {
    let blockMs = quota.windowMs;
    if (blocked && !this.settings.continueExceeding) {
      // Weir holds what is left of the last block, and not its length, so that is rounded up and doubled.
      const doublings = Math.max(Math.ceil(Math.log2(waitMs / quota.windowMs)), 0) + 1;
      blockMs = Math.min(quota.windowMs * 2 ** doublings, MAX_WINDOW_MS);
    }
    await Promise.all([blocked && this.meter.unblock(quota), this.meter.block(quota, blockMs)]);
    return blockMs;
  }
}

/** Routes with the same method and URL may differ in these. A value may be a regular expression. */
function labelOfConstraints(constraints: object): string {
  return Object.entries(constraints)
    .map(([name, value]) => ` ${name}=${String(value)}`)
    .join("");
}
