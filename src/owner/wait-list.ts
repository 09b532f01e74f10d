import { MAX_HELD_BYTES } from "../core/bounds.js";
import { failureOf, WeirError } from "../core/errors.js";

const FULL = new WeirError(
  "MEMORY_FULL",
  "too many checks are waiting for all-or-nothing batches on this shard; nothing was applied",
);

interface Waiter {
  /** Their hashes. Keys that have the same one keep an order that nobody needed. */
  readonly keys: readonly number[];
  readonly bytes: number;
  /** Returns false if it must go on waiting. */
  readonly attempt: () => boolean;
}

/** Work that cannot be done yet. On each key it is done in the order in which it came, so none starves. */
export class WaitList {
  private waiters: Waiter[] = [];
  private readonly keys = new Set<number>();
  private bytes = 0;

  get isEmpty(): boolean {
    return this.waiters.length === 0;
  }

  has(key: number): boolean {
    return this.keys.has(key);
  }

  /** Calls `attempt` now, and again at each `wake`, until it returns something or throws. */
  run<Result>(keys: readonly number[], bytes: number, attempt: () => Result | undefined): Promise<Result> {
    return new Promise((resolve, reject) => {
      const waiter = {
        keys,
        bytes,
        attempt(): boolean {
          try {
            const result = attempt();
            if (result === undefined) return false;
            resolve(result);
          } catch (cause) {
            reject(failureOf(cause));
          }
          return true;
        },
      };
      if (this.tryTurn(waiter)) return;
      if (this.bytes + bytes > MAX_HELD_BYTES) reject(FULL);
      else this.add(waiter);
    });
  }

  wake(): void {
    if (this.isEmpty) return;
    const { waiters } = this;
    this.waiters = [];
    this.keys.clear();
    this.bytes = 0;
    for (const waiter of waiters) if (!this.tryTurn(waiter)) this.add(waiter);
  }

  private tryTurn({ keys, attempt }: Waiter): boolean {
    return !keys.some((key) => this.keys.has(key)) && attempt();
  }

  private add(waiter: Waiter): void {
    this.waiters.push(waiter);
    for (const key of waiter.keys) this.keys.add(key);
    this.bytes += waiter.bytes;
  }
}
