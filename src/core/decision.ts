import type { PlannedRule } from "./plan.js";

/** How one rule stands at one time, and whether a cost fits it. */
export type Verdict = Pick<
  Decision,
  | "allowed"
  | "exceedsLimit"
  | "lockedOut"
  | "limit"
  | "used"
  | "remaining"
  | "windowMs"
  | "retryAfterMs"
  | "resetAfterMs"
  | "replenishAfterMs"
>;

/** One line of a reply's detail. */
export interface RuleUsage {
  name: string;
  kind: string;
  limit?: number | undefined;
  burst?: number | undefined;
  perRequest: boolean;
  period: string;
  periodEndMs: number;
  used?: number | undefined;
  remaining?: number | undefined;
  windowMs: number;
  retryAfterMs: number;
  resetAfterMs: number;
  replenishAfterMs: number;
  lockedOut: boolean;
}

/** Shared by every decision that has no detail, and never changed. */
const NO_RULES: RuleUsage[] = [];

/**
 * The verdict of a request's strictest rule, which is also its reply. With no rule, `limit` and `remaining` are unset.
 * One is made for every check, so it extends no class: V8 makes those more slowly.
 */
export class Decision {
  allowed = true;
  exceedsLimit = false;
  lockedOut = false;
  limit: number | undefined;
  used: number;
  remaining: number | undefined;
  windowMs: number;
  retryAfterMs: number;
  resetAfterMs: number;
  replenishAfterMs: number;
  rule = "";
  rules = NO_RULES;
  shadowDenied = false;
  replayed = false;
  waitMs: number;
  leaseMs: number;

  // What recording it needs to know. No caller sees these.
  isOnServerClock = true;
  /** The rules that refused it and have a lock-out to start. */
  breaches: PlannedRule[] | undefined;

  constructor(public timestampMs: number) {
    // These are declared with no value so that V8 does not keep each in a box of its own, as a double.
    this.used = this.windowMs = this.retryAfterMs = this.resetAfterMs = this.replenishAfterMs = 0;
    this.waitMs = this.leaseMs = 0;
  }

  /** Becomes another rule's verdict, if that is the stricter. It is locked out if either is. */
  takeIfStricter(other: Decision, rule: string): void {
    this.lockedOut ||= other.lockedOut;
    if (!other.isStricterThan(this)) return;
    this.rule = rule;
    this.allowed = other.allowed;
    this.exceedsLimit = other.exceedsLimit;
    this.limit = other.limit;
    this.used = other.used;
    this.remaining = other.remaining;
    this.windowMs = other.windowMs;
    this.retryAfterMs = other.retryAfterMs;
    this.resetAfterMs = other.resetAfterMs;
    this.replenishAfterMs = other.replenishAfterMs;
  }

  /** It has the longer wait, else the less remaining, else its remaining grows later. */
  private isStricterThan(other: Verdict): boolean {
    if (this.exceedsLimit !== other.exceedsLimit) return this.exceedsLimit;
    if (this.retryAfterMs !== other.retryAfterMs) return this.retryAfterMs > other.retryAfterMs;
    if (this.remaining !== other.remaining) return this.remaining! < other.remaining!;
    return (this.replenishAfterMs || this.windowMs) > (other.replenishAfterMs || other.windowMs);
  }

  lockFor(ms: number): void {
    this.closeFor(ms);
    this.lockedOut = true;
  }

  /** Refuses everything for `ms`, if the rule would not refuse for longer anyway. */
  private closeFor(ms: number): void {
    this.allowed = false;
    this.retryAfterMs = Math.max(this.retryAfterMs, ms);
    this.resetAfterMs = Math.max(this.resetAfterMs, ms);
    if (this.limit === 0) this.replenishAfterMs = 0;
    else this.replenishAfterMs = this.remaining === 0 ? Math.max(this.replenishAfterMs, ms) : ms;
    this.remaining = 0;
  }

  /** Turns a verdict for the end of a queue into one for `ms` before then. */
  queueFor(ms: number): void {
    if (!this.exceedsLimit) this.retryAfterMs += ms;
    this.resetAfterMs += ms;
    this.replenishAfterMs += ms;
    this.closeFor(ms);
  }
}
