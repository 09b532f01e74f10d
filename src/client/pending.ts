import type { WeirError } from "../core/errors.js";
import { Aborts } from "./aborts.js";
import type { Call } from "./call.js";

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
