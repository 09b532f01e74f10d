import type { KeyBytes } from "../key-bytes.js";
import type { EntryName } from "../plan.js";
import type { Rule } from "../rule.js";
import type { Moment } from "../timeline.js";
import { ValueKind } from "./kind.js";

/**
 * A rule's lock-out. It is written only when one starts.
 *
 *   | breaches so far | the duration of this one | the rule's burst | its lease |
 */
export class Lockout extends ValueKind {
  private breaches = 0;
  private durationMs = NaN;

  override open(key: KeyBytes, name: EntryName, now: Moment): this {
    const { isLive, fields } = super.open(key, name, now).value;
    this.breaches = isLive ? fields.number() : 0;
    this.durationMs = isLive ? fields.number() : 0;
    return this;
  }

  /** It may outlive its rule's usage, and is then all that Inspect has to go by. */
  override storedRule(): Rule {
    const { fields, basis: limit } = this.value;
    const [burst, leaseMs] = [fields.number(), fields.number()];
    return { limit, ...(burst > 0 && { burst }), ...(leaseMs > 0 && { leaseMs }) };
  }

  /** How much longer it is in force; or zero. */
  leftAt(time: number): number {
    return Math.max(0, this.newest + this.durationMs - time);
  }

  /** Counts a breach, and locks for the duration that is its due; or throws and changes nothing. */
  start(rule: Rule, time: number, isStamped: boolean, basis: number): void {
    const { lockoutMs: durations = [], burst = 0, leaseMs = 0 } = rule;
    const longestMs = Math.max(...durations);
    const earlier = time < this.newest + this.durationMs + longestMs ? this.breaches : 0;
    const durationMs = durations[Math.min(earlier, durations.length - 1)]!;
    const fields = this.value.begin(time, isStamped, durationMs + longestMs, basis);
    fields
      .number(Math.min(earlier + 1, durations.length))
      .number(durationMs)
      .number(burst)
      .number(leaseMs);
    this.shard.save(this.value);
  }
}
