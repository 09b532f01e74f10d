import type { Method } from "../api/operations.js";
import { mayHaveApplied, type WeirError } from "../core/errors.js";
import type { Key } from "../core/key-bytes.js";
import { Aborts } from "./aborts.js";
import { isOutage, type Fallback } from "./failures.js";
import type { Pipeline } from "./pipeline.js";

const DEFAULT_TIMEOUT_MS = 2000;
/** What a failover may add to the default timeout. A node itself waits 5 s for a shard's new owner. */
const FAILOVER_MS = 8000;

const TICK_MS = 5;
/** A tick that comes later than this was held up by the caller's own code. */
const LONGEST_TICK_MS = 10;
/** However late the ticks come, a call is given this much free time, or its whole timeout if that is less. */
const FREE_MS = 500;

/** A request that cannot be an item in a batch with others. */
export class Whole {
  constructor(
    /** The keys on which it must keep its place in the order. */
    readonly keys: readonly Key[],
    readonly bytes: Buffer,
  ) {}
}

/** Whether Weir applies a request once however often it is sent, which it does if every part of it has an id. */
export function isRepeatable(request: Key | Whole): boolean {
  return request instanceof Whole ? request.keys.length > 0 && request.keys.every(hasId) : hasId(request);
}

function hasId({ requestId }: Key & { readonly requestId?: string }): boolean {
  return requestId !== undefined && requestId !== "";
}

/** A timeout starts at the next tick, and calls share it until then. That spares each call a look at the clock. */
interface Timeout {
  readonly ms: number;
  /** The caller set none, so the call may wait longer than this default for a failover. */
  readonly isDefault: boolean;
  /** When it ends, in `performance.now()`'s terms. */
  deadline: number;
  /** When its calls will have had their share of free time, in `Pending.freeMs`'s terms. */
  freeDeadline: number;
}

/** One caller's wait for one result. The first outcome settles it, and any later one is ignored. */
export class Call {
  isSettled = false;
  /** Set while Weir may have it. */
  pipeline: Pipeline | undefined;
  /** Why its earlier tries failed. If any of them may have been applied, this says so. */
  private failure: WeirError | undefined;
  /** Its neighbours in Pending's list. */
  older: Call | undefined;
  newer: Call | undefined;

  constructor(
    private readonly pending: Pending,
    readonly method: Method,
    /** An item of the method's batch, or its whole request. */
    readonly request: Key | Whole,
    readonly timeout: Timeout,
    readonly signal: AbortSignal | undefined,
    private readonly fallback: Fallback<unknown> | undefined,
    private readonly resolve: (result: never) => void,
    private readonly reject: (error: unknown) => void,
  ) {}

  /** Its keys, each with its namespace in one string. */
  names(): string[] {
    const { request } = this;
    const keys = request instanceof Whole ? request.keys : [request];
    return keys.map(({ namespace, key }) => `${namespace}\0${key}`);
  }

  /** Whether Weir has it, or may have applied an earlier try. */
  get mayBeApplied(): boolean {
    return this.pipeline !== undefined || (this.failure !== undefined && mayHaveApplied(this.failure));
  }

  /** Takes the call off its pipeline after a failed try, so that it can be sent again. */
  takeBack(error: WeirError): void {
    this.pipeline = undefined;
    if (!this.mayBeApplied) this.failure = error;
  }

  succeed(result: unknown): void {
    if (this.settle()) this.resolve(result as never);
  }

  fail(error: WeirError): void {
    if (!isOutage(error)) return this.abort(error);
    // That the last try applied nothing does not mean that the call applied nothing.
    const cause = mayHaveApplied(error) ? error : (this.failure ?? error);
    if (this.fallback) this.succeed(this.fallback(cause));
    else this.abort(cause);
  }

  abort(reason: unknown): void {
    if (this.settle()) this.reject(reason);
  }

  private settle(): boolean {
    if (this.isSettled) return false;
    this.isSettled = true;
    this.pending.remove(this);
    return true;
  }
}

export interface Deadlines {
  /** Whether a cluster that still answers has the call, or will get it. Such a call may be waiting for a failover. */
  isWorthWaitingFor(call: Call): boolean;
  /** Fails a call whose time is up. */
  expire(call: Call): void;
}

/**
 * Every unsettled call, in a linked list under one timer, which keeps the process alive for them.
 *
 * While the caller's own code blocks the event loop, a call can be neither sent nor answered, and that is no
 * outage. So besides real time, this counts free time: the time in which the event loop was turning. A call
 * expires only once its timeout has passed and it has had some free time.
 */
export class Pending {
  size = 0;
  private readonly aborts = new Aborts();
  private newest: Call | undefined;
  private unstarted: Timeout[] = [];
  private freeMs = 0;
  private tickedAt = 0;
  private ticker: NodeJS.Timeout | undefined;
  /** No call expires before this. */
  private earliest = Infinity;
  private onEmpty: (() => void) | undefined;

  constructor(private readonly deadlines: Deadlines) {}

  /** A timeout for a call that is about to be added. */
  timeoutOf(givenMs: number | undefined): Timeout {
    const ms = givenMs ?? DEFAULT_TIMEOUT_MS;
    const isDefault = givenMs === undefined;
    const last = this.unstarted.at(-1);
    if (last?.ms === ms && last.isDefault === isDefault) return last;
    const timeout = { ms, isDefault, deadline: Infinity, freeDeadline: Infinity };
    this.unstarted.push(timeout);
    return timeout;
  }

  add(call: Call): void {
    if (call.signal) this.aborts.watch(call.signal, call);
    call.older = this.newest;
    if (this.newest) this.newest.newer = call;
    this.newest = call;
    this.size++;
    if (this.ticker) return;
    this.tickedAt = performance.now();
    this.ticker = setInterval(this.tick, TICK_MS);
  }

  remove(call: Call): void {
    const { older, newer, signal } = call;
    if (signal) this.aborts.unwatch(signal, call);
    if (older) older.newer = newer;
    if (newer) newer.older = older;
    else this.newest = older;
    call.older = call.newer = undefined;
    if (--this.size === 0) this.onEmpty?.();
  }

  msLeft(call: Call, now: number): number {
    const { ms, isDefault, deadline, freeDeadline } = call.timeout;
    const extensionMs = isDefault && this.deadlines.isWorthWaitingFor(call) ? FAILOVER_MS : 0;
    if (deadline === Infinity) return ms + extensionMs;
    return Math.max(deadline + extensionMs - now, freeDeadline - this.freeMs);
  }

  /** Resolves when no call is left. */
  async drain(): Promise<void> {
    while (this.size > 0) await new Promise<void>((resolve) => (this.onEmpty = resolve));
    this.stop();
  }

  private stop(): void {
    clearInterval(this.ticker);
    this.ticker = undefined;
    this.unstarted = [];
  }

  private readonly tick = (): void => {
    if (this.size === 0) return this.stop();
    const now = performance.now();
    const elapsedMs = now - this.tickedAt;
    this.freeMs += elapsedMs > LONGEST_TICK_MS ? TICK_MS : elapsedMs;
    this.tickedAt = now;
    for (const timeout of this.unstarted.splice(0)) {
      timeout.deadline = now + timeout.ms;
      timeout.freeDeadline = this.freeMs + Math.min(timeout.ms, FREE_MS);
      this.earliest = Math.min(this.earliest, timeout.deadline);
    }
    // Timers run before I/O. The replies that came while this process was blocked must go first.
    if (now >= this.earliest) setImmediate(this.sweep, now);
  };

  private readonly sweep = (now: number): void => {
    this.earliest = Infinity;
    for (let call = this.newest, older; call; call = older) {
      older = call.older;
      const { deadline } = call.timeout;
      if (deadline <= now && this.msLeft(call, now) <= 0) this.deadlines.expire(call);
      else this.earliest = Math.min(this.earliest, deadline);
    }
  };
}
