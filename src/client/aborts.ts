export interface Abortable {
  abort(reason: unknown): void;
}

/** Listens to each signal once, however many calls share it: Node warns at eleven listeners. */
export class Aborts {
  private readonly waiters = new Map<AbortSignal, Set<Abortable>>();

  watch(signal: AbortSignal, waiter: Abortable): void {
    let waiters = this.waiters.get(signal);
    if (!waiters) {
      signal.addEventListener("abort", this.onAbort);
      this.waiters.set(signal, (waiters = new Set()));
    }
    waiters.add(waiter);
  }

  unwatch(signal: AbortSignal, waiter: Abortable): void {
    const waiters = this.waiters.get(signal);
    if (!waiters?.delete(waiter) || waiters.size > 0) return;
    this.waiters.delete(signal);
    signal.removeEventListener("abort", this.onAbort);
  }

  /** Resolves after `ms`, or as soon as any of the signals aborts. */
  sleep(ms: number, signals: readonly AbortSignal[]): Promise<void> {
    if (signals.some(({ aborted }) => aborted)) return Promise.resolve();
    return new Promise((resolve) => {
      const sleeper = {
        abort: (): void => {
          clearTimeout(timer);
          for (const signal of signals) this.unwatch(signal, sleeper);
          resolve();
        },
      };
      const timer = setTimeout(sleeper.abort, ms);
      for (const signal of signals) this.watch(signal, sleeper);
    });
  }

  private readonly onAbort = ({ target }: Event): void => {
    const signal = target as AbortSignal;
    for (const waiter of this.waiters.get(signal) ?? []) waiter.abort(signal.reason);
  };
}
