import { HOLD_MS, MAX_HELD_BYTES } from "../core/bounds.js";

interface Entry<Hold> {
  readonly hold: Hold;
  readonly bytes: number;
  readonly expiresAtMs: number;
}

/** Names the holds that stand, and bounds their memory and their lifetime. */
export class HoldTable<Hold> {
  size = 0;
  private bytes = 0;
  /**
   * Oldest first, with gaps for those that have gone. It is no Map because one with this much turnover keeps
   * its dead values alive until a full collection.
   */
  private entries: (Entry<Hold> | undefined)[] = [];
  /** Of the first entry. It starts anywhere, so that a verdict meant for an earlier owner names no hold here. */
  private firstId = 1 + Math.floor(Math.random() * 2 ** 52);
  private timer: NodeJS.Timeout | undefined;

  constructor(private readonly onExpired: (holds: Hold[]) => void) {}

  hasRoom(bytes: number): boolean {
    return this.size === 0 || this.bytes + bytes <= MAX_HELD_BYTES;
  }

  /** Returns the hold's id, which is never zero. */
  add(hold: Hold, bytes: number): number {
    this.size++;
    this.bytes += bytes;
    this.timer ??= this.timerFor(HOLD_MS);
    return this.firstId + this.entries.push({ hold, bytes, expiresAtMs: performance.now() + HOLD_MS }) - 1;
  }

  take(id: number): Hold | undefined {
    const index = id - this.firstId;
    const entry = index >= 0 ? this.entries[index] : undefined;
    if (!entry) return undefined;
    this.entries[index] = undefined;
    this.size--;
    this.bytes -= entry.bytes;
    return entry.hold;
  }

  /** Takes the holds that have expired by then, closes the gap before the rest, and sets the timer for those. */
  takeExpired(byMs: number): Hold[] {
    const { entries, firstId } = this;
    const expired: Hold[] = [];
    let index = 0;
    for (; index < entries.length && (entries[index]?.expiresAtMs ?? 0) <= byMs; index++) {
      const hold = this.take(firstId + index);
      if (hold) expired.push(hold);
    }
    this.entries = entries.slice(index);
    this.firstId += index;
    clearTimeout(this.timer);
    const [oldest] = this.entries;
    this.timer = oldest && this.timerFor(oldest.expiresAtMs - byMs);
    return expired;
  }

  private timerFor(ms: number): NodeJS.Timeout {
    return setTimeout(() => this.onExpired(this.takeExpired(performance.now())), ms).unref();
  }
}
