import { MAX_AMOUNT } from "../bounds.js";
import type { PlannedRule } from "../plan.js";

export type Rate = Pick<PlannedRule, "limit" | "windowMs" | "burst">;

/**
 * The tokens that a bucket lacks: `whole`, and `part` over the window. A millisecond repays `limit` such parts,
 * so all of the arithmetic is in integers and nothing drifts.
 */
export class Debt {
  whole = NaN;
  part = NaN;

  get roundedUp(): number {
    return this.part > 0 ? this.whole + 1 : this.whole;
  }

  repay(ms: number, { limit, windowMs }: Rate): void {
    if (ms <= 0) return;
    const parts = ms * limit;
    if (parts <= Number.MAX_SAFE_INTEGER) {
      const tokens = Math.floor(parts / windowMs);
      this.whole -= tokens;
      this.part -= parts - tokens * windowMs;
    } else {
      const exact = BigInt(ms) * BigInt(limit);
      this.whole -= Number(exact / BigInt(windowMs));
      this.part -= Number(exact % BigInt(windowMs));
    }
    if (this.part < 0) {
      this.part += windowMs;
      this.whole--;
    }
    if (this.whole < 0) this.whole = this.part = 0;
  }

  /** Counts the part over another window, rounding up. */
  rescale(fromMs: number, toMs: number): void {
    this.part = Number((BigInt(this.part) * BigInt(toMs) + BigInt(fromMs - 1)) / BigInt(fromMs));
    if (this.part < toMs) return;
    this.part = 0;
    this.whole++;
  }

  /** The wait until it is at most `most`. The longest wait stands for never. */
  msUntil(most: number, { limit, windowMs }: Rate): number {
    if (this.roundedUp <= most) return 0;
    if (limit === 0) return MAX_AMOUNT;
    const parts = (this.whole - most) * windowMs + this.part;
    if (parts <= Number.MAX_SAFE_INTEGER) return Math.min(Math.ceil(parts / limit), MAX_AMOUNT);
    const exact = BigInt(this.whole - most) * BigInt(windowMs) + BigInt(this.part);
    return Math.min(Number((exact + BigInt(limit - 1)) / BigInt(limit)), MAX_AMOUNT);
  }
}
