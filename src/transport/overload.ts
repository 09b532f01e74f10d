import type { Observer } from "./observer.js";

/** So many calls waiting for their turn are an overload, if callers are giving up or are about to. */
const HEAVY_CALLS = 1024;
/** A reply takes about four turns, so a call is in danger if its timeout is under twice that. */
const TURNS_OF_PATIENCE = 8;
/** Connections are held only within this long of the last sign that callers are giving up. */
const WARY_MS = 1000;
/** A connection with no more calls than this in a turn is not the cause. */
const FEW_CALLS = 8;
/** During an overload, turns are kept to about this much work, so that a reply soon follows its charge. */
const TURN_MS = 6;
const MOST_TURN_CALLS = 128;
/** What a call costs is measured over this many. */
const SAMPLE_CALLS = 512;
const RELEASE_INTERVAL_MS = 10;

/** A connection, as far as overload goes. */
export interface Caller {
  /** The calls that it has begun in this turn, and in earlier turns since it was last released. */
  turnCalls: number;
  recentCalls: number;
  /** Tells it to begin no call for now. False if it cannot be told yet. */
  hold(): boolean;
  release(): void;
}

/**
 * Keeps a process from taking more calls than it can answer in time.
 *
 * Refusing a call costs nearly as much as answering it, so the surplus must stay with the callers. A small
 * allowance for each would not do: a client sends its oldest call first, so under a lasting overload every
 * call would arrive about to expire. Instead the busiest connections are held back altogether, in turn,
 * and the rest are answered promptly. As long as callers have time to wait, nobody is held.
 */
export class Overload {
  /** Those that have begun a call in this turn. */
  private readonly active: Caller[] = [];
  /** The longest held is first. */
  private readonly held = new Set<Caller>();
  private calls = 0;
  private turnBeganAt = 0;
  private shortestTimeoutMs = Infinity;
  private waryUntil = 0;
  /** The calls that waited for the last turn, and the most for any since the last release. */
  private backlog = 0;
  private mostBacklog = 0;
  private releases = 1;
  /** Set while any connection is held. */
  private timer: NodeJS.Timeout | undefined;
  private reportedAt = 0;
  /** How many calls this machine answers in `TURN_MS`. */
  private turnLimit = MOST_TURN_CALLS;
  private sampledCalls = 0;
  private sampleCpuMs = cpuMs();

  constructor(private readonly observer: Observer) {}

  /** Counts a call as it begins. */
  count(caller: Caller): void {
    if (this.calls++ === 0) this.turnBeganAt = performance.now();
    if (caller.turnCalls++ === 0) this.active.push(caller);
    if (++this.sampledCalls === SAMPLE_CALLS) this.measureSpeed();
    // This cannot wait for the turn's end: each turn reads what came during the last, and is longer still.
    if (this.calls <= HEAVY_CALLS || caller.turnCalls <= FEW_CALLS) return;
    if ((performance.now() - this.turnBeganAt) * TURNS_OF_PATIENCE <= this.shortestTimeoutMs) return;
    this.noteGivingUp();
    this.hold(caller);
  }

  noteTimeout(ms: number): void {
    if (ms < this.shortestTimeoutMs) this.shortestTimeoutMs = ms;
  }

  noteGivingUp(): void {
    this.waryUntil = performance.now() + WARY_MS;
  }

  readonly endTurn = (backlog: number): void => {
    const isBehind = this.timer ? this.calls > this.turnLimit : backlog > HEAVY_CALLS;
    if (isBehind && performance.now() < this.waryUntil) this.holdBusiest();
    this.backlog = backlog;
    this.mostBacklog = Math.max(this.mostBacklog, backlog);
    this.shortestTimeoutMs = Infinity;
    this.calls = 0;
    for (let caller; (caller = this.active.pop()); caller.turnCalls = 0) {
      caller.recentCalls += caller.turnCalls;
    }
  };

  forget(caller: Caller): void {
    this.held.delete(caller);
  }

  private measureSpeed(): void {
    const nowMs = cpuMs();
    const calls = (TURN_MS * SAMPLE_CALLS) / (nowMs - this.sampleCpuMs);
    this.turnLimit = Math.min(Math.max(calls, 2 * FEW_CALLS), MOST_TURN_CALLS);
    this.sampleCpuMs = nowMs;
    this.sampledCalls = 0;
  }

  /** Sheds half of the surplus. What a connection sends on being released says nothing of its rate. */
  private holdBusiest(): void {
    const steady = this.active.filter((caller) => caller.recentCalls > 0 && !this.held.has(caller));
    let surplus = steady.reduce((sum, { turnCalls }) => sum + turnCalls, -this.turnLimit) / 2;
    for (const caller of steady.sort((a, b) => b.recentCalls - a.recentCalls)) {
      if (surplus <= 0) break;
      this.hold(caller);
      surplus -= caller.turnCalls;
    }
  }

  private hold(caller: Caller): void {
    if (this.held.has(caller) || !caller.hold()) return;
    this.held.add(caller);
    if (this.timer) return;
    this.reportedAt = performance.now();
    this.timer = setInterval(() => this.releaseSome(), RELEASE_INTERVAL_MS).unref();
  }

  /** One, once the last one's calls are answered; twice as many as last time, if those were few. */
  private releaseSome(): void {
    const { held, backlog, mostBacklog } = this;
    const now = performance.now();
    this.observer.overloaded((now - this.reportedAt) / 1000);
    this.reportedAt = now;
    this.backlog = 0;
    if (backlog > this.turnLimit / 2 && now < this.waryUntil) return;

    this.releases = mostBacklog > this.turnLimit / 2 ? 1 : Math.min(2 * this.releases, held.size || 1);
    this.mostBacklog = 0;
    for (const caller of [...held].slice(0, this.releases)) {
      held.delete(caller);
      caller.recentCalls = 0;
      caller.release();
    }
    if (held.size > 0) return;
    clearInterval(this.timer);
    this.timer = undefined;
  }
}

function cpuMs(): number {
  const { user, system } = process.threadCpuUsage();
  return (user + system) / 1000;
}
