import type { Method } from "../api/operations.js";
import type { WeirError } from "../core/errors.js";
import { Aborts } from "./aborts.js";
import { isOutage, type Fallback } from "./failures.js";

/** A request that shares a message with others. */
export interface Item {
  readonly key: string;
}

/** Checks that are decided together, and so have a message to themselves. */
export class Joint {
  constructor(
    readonly keys: readonly string[],
    readonly message: Buffer,
  ) {}
}

/** A request that has no stream. */
export class Unary {
  constructor(
    readonly keys: readonly string[],
    readonly method: Method,
    readonly request: unknown,
  ) {}
}

export type Work = Item | Joint | Unary;

export function keysOf(work: Work): readonly string[] {
  return work instanceof Joint || work instanceof Unary ? work.keys : [work.key];
}

/** One caller's wait for one result. The first outcome settles it, and any later one is ignored. */
export class Call<Kind extends Work = Work> {
  /** Whether Weir may have it. */
  isSent = false;
  isSettled = false;
  /** Its neighbours in Pending's list. */
  older: Call | undefined;
  newer: Call | undefined;

  constructor(
    private readonly pending: Pending,
    readonly work: Kind,
    /** In `performance.now()`'s terms. */
    readonly deadline: number,
    readonly signal: AbortSignal | undefined,
    private readonly fallback: Fallback<unknown> | undefined,
    private readonly resolve: (result: never) => void,
    private readonly reject: (error: unknown) => void,
  ) {}

  /** Whether it is still wanted. The deadlines' timer may be late, so this is asked before every send. */
  isLiveAt(now: number): boolean {
    if (now >= this.deadline && !this.isSettled) this.fail(this.pending.timeoutOf(this));
    return !this.isSettled;
  }

  succeed(result: unknown): void {
    if (this.settle()) this.resolve(result as never);
  }

  fail(error: WeirError): void {
    if (this.fallback && isOutage(error)) this.succeed(this.fallback(error));
    else this.abort(error);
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

/** The timer's callback walks every call, so it runs no more often than this. */
const SWEEP_MS = 5;

/** Every unsettled call, in a linked list under one timer. The timer keeps the process alive for them. */
export class Pending {
  readonly aborts = new Aborts();
  size = 0;
  private newest: Call | undefined;
  private timer: NodeJS.Timeout | undefined;
  private timerDueAt = Infinity;
  private onEmpty: (() => void) | undefined;

  constructor(readonly timeoutOf: (call: Call) => WeirError) {}

  add(call: Call): void {
    if (call.signal) this.aborts.watch(call.signal, call);
    call.older = this.newest;
    if (this.newest) this.newest.newer = call;
    this.newest = call;
    if (call.deadline < this.timerDueAt) this.setTimer(call.deadline);
    if (this.size++ === 0) this.timer?.ref();
  }

  remove(call: Call): void {
    const { older, newer, signal } = call;
    if (signal) this.aborts.unwatch(signal, call);
    if (older) older.newer = newer;
    if (newer) newer.older = older;
    else this.newest = older;
    call.older = call.newer = undefined;
    if (--this.size > 0) return;
    this.timer?.unref();
    this.onEmpty?.();
  }

  /** Resolves when no call is left. */
  async drain(): Promise<void> {
    if (this.size > 0) await new Promise<void>((resolve) => (this.onEmpty = resolve));
    clearTimeout(this.timer);
  }

  private setTimer(dueAt: number): void {
    clearTimeout(this.timer);
    this.timerDueAt = dueAt;
    // Timers run before I/O. If this process was blocked, the replies that came meanwhile go first.
    this.timer = setTimeout(() => setImmediate(this.sweep), Math.max(1, dueAt - performance.now()));
  }

  private readonly sweep = (): void => {
    const now = performance.now();
    let earliest = Infinity;
    for (let call = this.newest, older; call; call = older) {
      older = call.older;
      if (call.isLiveAt(now)) earliest = Math.min(earliest, call.deadline);
    }
    this.timerDueAt = Infinity;
    if (earliest !== Infinity) this.setTimer(Math.max(earliest, now + SWEEP_MS));
  };
}
