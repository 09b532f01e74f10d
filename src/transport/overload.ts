import type { Observer } from "./observer.js";

/** A turn that begins more calls than this is falling behind: they take about 20 ms to answer. */
const HEAVY_CALLS = 1024;
/** So many heavy turns in a row are an overload. Fewer are a burst, or the end of a pause. */
const HEAVY_TURNS = 3;
/** Only after turns with fewer calls than this is there time to spare. */
const LIGHT_CALLS = 256;
/** Long enough to answer what a released connection had kept waiting, and to see its usual rate. */
const RELEASE_INTERVAL_MS = 25;

/** A connection, as far as overload goes. */
export interface Caller {
  /** The calls that it has begun in this turn, and since it was last released. */
  turnCalls: number;
  recentCalls: number;
  /** Tells it to begin no call for now. False if it cannot be told yet. */
  hold(): boolean;
  release(): void;
}

/**
 * Keeps a process from taking more calls than it can answer in time.
 *
 * Refusing a call costs half as much as answering it, so the surplus must stay with the callers. A small
 * allowance for each would not do: a client sends its oldest call first, so under a lasting overload every
 * call would arrive about to expire. Instead the busiest connections are held back altogether, in turn,
 * and the rest are answered promptly.
 */
export class Overload {
  /** Those that have begun a call in this turn. */
  private readonly active: Caller[] = [];
  /** The longest held is first. */
  private readonly held = new Set<Caller>();
  private calls = 0;
  private heavyTurns = 0;
  /** Of any turn since the last release was considered. */
  private mostCalls = 0;
  private releases = 1;
  private timer: NodeJS.Timeout | undefined;
  private reportedAt = 0;

  constructor(private readonly observer: Observer) {}

  count(caller: Caller): void {
    this.calls++;
    if (caller.turnCalls++ === 0) this.active.push(caller);
  }

  readonly endTurn = (): void => {
    const { active, calls } = this;
    for (const caller of active) caller.recentCalls += caller.turnCalls;
    this.heavyTurns = calls > HEAVY_CALLS ? this.heavyTurns + 1 : 0;
    if (this.heavyTurns >= (this.held.size > 0 ? 1 : HEAVY_TURNS)) this.holdBusiest();
    this.mostCalls = Math.max(this.mostCalls, calls);
    this.calls = 0;
    for (let caller; (caller = active.pop());) caller.turnCalls = 0;
  };

  forget(caller: Caller): void {
    this.held.delete(caller);
  }

  private holdBusiest(): void {
    let surplus = this.calls - HEAVY_CALLS;
    for (const caller of this.active.sort((a, b) => b.recentCalls - a.recentCalls)) {
      if (surplus <= 0) break;
      if (!this.held.has(caller) && !caller.hold()) continue;
      this.held.add(caller);
      surplus -= caller.turnCalls;
    }
    if (this.timer) return;
    this.reportedAt = performance.now();
    this.timer = setInterval(() => this.releaseSome(), RELEASE_INTERVAL_MS).unref();
  }

  /** One connection, and twice as many each time that there is still time to spare. */
  private releaseSome(): void {
    const now = performance.now();
    this.observer.overloaded((now - this.reportedAt) / 1000);
    this.reportedAt = now;

    const count = this.mostCalls > HEAVY_CALLS ? 0 : this.mostCalls > LIGHT_CALLS ? 1 : this.releases * 2;
    this.releases = Math.max(1, Math.min(count, this.held.size));
    this.mostCalls = 0;
    for (const caller of [...this.held].slice(0, count)) {
      this.held.delete(caller);
      caller.recentCalls = 0;
      caller.release();
    }
    if (this.held.size > 0) return;
    clearInterval(this.timer);
    this.timer = undefined;
  }
}
