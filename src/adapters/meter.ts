import type { Decision, Rule } from "../client/api.js";
import type { WeirClient } from "../client/weir-client.js";
import { MAX_AMOUNT, MAX_KEY_BYTES, MAX_NAME_BYTES } from "../core/bounds.js";
import { fitted } from "./inputs.js";
import { Recent } from "./recent.js";

/** Where a library wants usage counted past its limit, the counting stops here, which bounds a key's memory. */
export const MAX_COUNTED = 100_000;

/** Each library has its own setting for a store that fails, and must see the failure to apply it. */
const REJECT = { onOutage: "reject" } as const;

/** One key under one limit. */
export interface Quota {
  readonly key: string;
  readonly limit: number;
  readonly windowMs: number;
}

/** How a quota stands after a call. */
export interface Reading {
  readonly allowed: boolean;
  readonly blocked: boolean;
  /** The cost admitted in the window. */
  readonly used: number;
  /** If refused or blocked, the wait until the request would pass. Otherwise, until `used` next falls. */
  readonly waitMs: number;
  /** The wait until `used` is 0. */
  readonly emptyAfterMs: number;
  /** When it was taken, by this process's clock and by Weir's. */
  readonly localMs: number;
  readonly serverMs: number;
}

/**
 * What the three libraries need of a store, made from Weir's rules. A key has up to three, named after the limiter:
 *
 * - The usage is a sliding window of what was admitted.
 * - The block is a lock-out on a rule that is too large ever to refuse, so that only `block` starts it.
 * - The refusals are a second sliding window, for options that act on their number. It has a small limit.
 *
 * The libraries assume that a store counts every request, and may refund one that was refused. Weir never
 * charged that request, so the refund would take away another. The meter therefore remembers the cost that it
 * has refused, and sets refunds against that first.
 */
export class Meter {
  private readonly names: { readonly usage: string; readonly block: string; readonly refusals: string };
  private readonly uncharged = new Recent<{ cost: number; untilMs: number }>();
  /** Counts of refusals that can go no higher, so that a flood needs no second call. Times are Weir's. */
  private readonly fullCounts = new Recent<{ refused: number; passesAtMs: number; untilMs: number }>();

  /** Checks heed blocks only if `canBlock`, since that takes a second rule. */
  constructor(
    private readonly client: WeirClient,
    name: string,
    private readonly canBlock = false,
  ) {
    const named = (suffix: string): string => fitted(name + suffix, MAX_NAME_BYTES);
    this.names = { usage: named(""), block: named(" (block)"), refusals: named(" (refusals)") };
  }

  /** Charges the cost if it fits. */
  async charge(quota: Quota, cost = 1): Promise<Reading> {
    const key = keyOf(quota);
    const decision = await this.client.allow(
      { key, rules: this.checkRules(quota), cost, detail: true },
      REJECT,
    );
    const reading = readingOf(decision);
    const earlier = this.uncharged.get(key);
    if (earlier && reading.localMs >= earlier.untilMs) this.uncharged.delete(key);
    if (!reading.allowed) {
      const untilMs = Math.max(reading.localMs + reading.waitMs, earlier?.untilMs ?? 0);
      this.uncharged.set(key, { cost: this.unchargedCost(key) + cost, untilMs });
    }
    return reading;
  }

  /** Changes nothing. `refused` is the cost that `countRefusal` has counted in the window. */
  async read(quota: Quota): Promise<Reading & { refused: number }> {
    const rules = [...this.checkRules(quota), this.refusalsRule(quota, MAX_AMOUNT)];
    const decision = await this.client.allow(
      { key: keyOf(quota), rules, mode: "peek", detail: true },
      REJECT,
    );
    return { ...readingOf(decision), refused: decision.rules.at(-1)!.used! };
  }

  /** Counts a refusal's cost, unless `upTo` has been reached, and gives the cost refused in the window. */
  async countRefusal(quota: Quota, refusal: Reading, cost: number, upTo: number): Promise<number> {
    const key = keyOf(quota);
    // This time changes if another process resets the key, which also makes the remembered count wrong.
    const passesAtMs = refusal.serverMs + refusal.waitMs;
    const full = this.fullCounts.get(key);
    if (full?.passesAtMs === passesAtMs && refusal.serverMs < full.untilMs && full.refused >= upTo) {
      return full.refused;
    }
    const rules = [this.refusalsRule(quota, Math.min(upTo + cost - 1, MAX_AMOUNT))];
    const {
      used: refused,
      serverMs,
      waitMs,
    } = readingOf(await this.client.allow({ key, rules, cost, detail: true }, REJECT));
    if (refused >= upTo) this.fullCounts.set(key, { refused, passesAtMs, untilMs: serverMs + waitMs });
    return refused;
  }

  /** Takes cost back: first from refusals, and then from the newest admissions. */
  async refund(quota: Quota, cost = 1): Promise<void> {
    const key = keyOf(quota);
    const uncharged = this.unchargedCost(key);
    if (uncharged > 0) this.uncharged.get(key)!.cost = Math.max(uncharged - cost, 0);
    if (cost < uncharged) return;
    const refund = (rule: Rule, cost: number): unknown =>
      cost !== 0 && this.client.refund({ key, rules: [rule], cost, newest: true });
    const isCounted = this.fullCounts.get(key) !== undefined;
    this.fullCounts.delete(key);
    await Promise.all([
      refund(this.usageRule(quota), cost - uncharged),
      isCounted && refund(this.refusalsRule(quota, MAX_AMOUNT), uncharged),
    ]);
  }

  /** Refuses the key for this long. A block that is already in force is left as it is. */
  async block(quota: Quota, durationMs: number): Promise<void> {
    const rule = { ...this.blockRule(quota), limit: 1, burst: 1, lockoutMs: [durationMs] };
    await this.client.allow({ key: keyOf(quota), rules: [rule], cost: 2 }, REJECT);
  }

  /** Gives whether there was a block. */
  async unblock(quota: Quota): Promise<boolean> {
    const { cleared } = await this.client.reset({ key: keyOf(quota), rules: [this.blockRule(quota)] });
    return cleared;
  }

  /** Forgets the usage and the refusals, and gives whether there were any. */
  async clear(quota: Quota): Promise<boolean> {
    const key = keyOf(quota);
    this.uncharged.delete(key);
    this.fullCounts.delete(key);
    const rules = [this.usageRule(quota), this.refusalsRule(quota, MAX_AMOUNT)];
    const { cleared } = await this.client.reset({ key, rules });
    return cleared;
  }

  /**
   * A refusal stops counting when its request would have passed, as it does in the libraries' own stores. That
   * millisecond is included, since the clock may tick between a library's look at it and this one.
   */
  private unchargedCost(key: string): number {
    const entry = this.uncharged.get(key);
    return entry && Date.now() <= entry.untilMs ? entry.cost : 0;
  }

  private checkRules(quota: Quota): Rule[] {
    return this.canBlock ? [this.usageRule(quota), this.blockRule(quota)] : [this.usageRule(quota)];
  }

  private usageRule({ limit, windowMs }: Quota): Rule {
    return { name: this.names.usage, limit, windowMs };
  }

  private blockRule({ windowMs }: Quota): Rule & { windowMs: number } {
    return { name: this.names.block, limit: MAX_AMOUNT, burst: MAX_AMOUNT, windowMs, lockoutMs: [1] };
  }

  private refusalsRule({ windowMs }: Quota, limit: number): Rule {
    return { name: this.names.refusals, limit, windowMs };
  }
}

function keyOf({ key }: Quota): string {
  return fitted(key, MAX_KEY_BYTES);
}

/** Reads a decision whose first rule is a sliding window. */
function readingOf({ allowed, retryAfterMs, timestampMs, rules }: Decision): Reading {
  const usage = rules[0]!;
  return {
    allowed,
    blocked: rules.some((rule) => rule.lockedOut),
    used: usage.used!,
    waitMs: allowed ? usage.replenishAfterMs : retryAfterMs,
    emptyAfterMs: usage.resetAfterMs,
    localMs: Date.now(),
    serverMs: timestampMs,
  };
}
