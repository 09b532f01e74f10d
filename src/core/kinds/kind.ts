// Each kind of state is stored in one of two forms: a `StoredLog` of runs, or a small `StoredValue`. The form
// knows how to expire, journal and restore an entry. The kind knows what the entry means.
//
// A shard has one cursor for each kind. A cursor stands on the entry that it last opened, until any entry is written.
import type { Verdict } from "../decision.js";
import type { KeyBytes } from "../key-bytes.js";
import type { EntryName, Meter, PlannedRule } from "../plan.js";
import type { Rule } from "../rule.js";
import type { Shard } from "../shard.js";
import { StoredValue } from "../stored-value.js";
import type { Moment, Timeline } from "../timeline.js";

export interface Kind extends Timeline {
  readonly isLive: boolean;
  /** The limit or the tier of the last write. */
  readonly basis: number;
  /** Only a calendar reads `anchorMs`. */
  open(key: KeyBytes, name: EntryName, now: Moment, anchorMs?: number): this;
  /** Shows the entry as a call on the server's clock must see it. */
  readAtServerClock(): void;
  /** What the entry remembers of the inline rule that last wrote it. */
  storedRule(): Rule;
  /** Forgets the entry, and says whether there was one. */
  remove(): boolean;
}

/** A kind that limits. No time that it is given is before its `tail`. */
export interface LimitKind extends Kind {
  /** The time of its last booking, if it has any. */
  readonly tail: number;
  /** Of the period that `check` last read. Only a calendar has one. */
  readonly periodEndMs?: number;
  /** Says whether `cost` fits at `time`, and how the rule stands without it. It writes nothing. */
  check(rule: PlannedRule, time: number, cost: number, into: Verdict): void;
  /** Brings the verdict that `check` has just given up to date with a charge at that time. It writes nothing. */
  spend(rule: PlannedRule, amount: number, into: Verdict): void;
  /** Whether it has room for another booking, made at `arrival` for `time`. */
  canBook(arrival: number, time: number): boolean;
  /** Throws whatever this many charges would, with `amount` in all, from `time` on. */
  reserve(meter: Meter, charges: number, amount: number, time: number): void;
  /** Records an amount at `time`, which is `waitMs` after the request came; or throws and changes nothing. */
  charge(meter: Meter, time: number, waitMs: number, amount: number, isStamped: boolean, basis: number): void;
  /** Gives back up to `amount` of what was admitted at a time, or else of the newest, and returns how much. */
  refund(admittedAt: number | undefined, amount: number, now: Moment): number;
  /** Told that a write was refused at `time`, with a wait that must hold. */
  refused(meter: Meter, time: number, isOnServerClock: boolean): void;
}

/** What all the kinds that are stored as a value share. */
export abstract class ValueKind implements Kind {
  protected readonly value: StoredValue;

  constructor(protected readonly shard: Shard) {
    this.value = new StoredValue(shard.table);
  }

  open(key: KeyBytes, name: EntryName, now: Moment): this {
    this.value.open(key, this.shard.labelOf(name), now, name.qualifier);
    return this;
  }

  get isLive(): boolean {
    return this.value.isLive;
  }

  get basis(): number {
    return this.value.basis;
  }

  get newest(): number {
    return this.value.newest;
  }

  get isOnServerClock(): boolean {
    return this.value.isOnServerClock;
  }

  readAtServerClock(): void {
    this.value.readAtServerClock();
  }

  storedRule(): Rule {
    return { limit: this.value.basis };
  }

  remove(): boolean {
    return this.shard.remove(this.value);
  }
}
