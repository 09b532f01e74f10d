import { keysOf, type Call } from "./call.js";

/**
 * A stream keeps its own order, but a unary call travels apart from it. While one is out, later calls on
 * its key wait here, and calls on other keys go by.
 */
export class KeyOrder {
  private readonly out = new Set<string>();
  /** A joint check that waits for one key holds up its other keys too. */
  private readonly waitingKeys = new Set<string>();
  private waiting: Call[] = [];

  /** Keeps the call if it has to wait. */
  holds(call: Call): boolean {
    if (this.out.size === 0) return false;
    const keys = keysOf(call.work);
    if (!keys.some((key) => this.out.has(key) || this.waitingKeys.has(key))) return false;
    for (const key of keys) this.waitingKeys.add(key);
    this.waiting.push(call);
    return true;
  }

  begin(call: Call): void {
    for (const key of keysOf(call.work)) this.out.add(key);
  }

  /** Returns the calls to look at again, in order, ahead of any that are still queued. */
  end(call: Call): Call[] {
    const keys = keysOf(call.work);
    for (const key of keys) this.out.delete(key);
    if (!keys.some((key) => this.waitingKeys.has(key))) return [];
    const { waiting } = this;
    this.waiting = [];
    this.waitingKeys.clear();
    return waiting;
  }
}
