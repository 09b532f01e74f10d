import { MAX_WAITING_MESSAGES } from "../core/bounds.js";
import { WeirError } from "../core/errors.js";
import type { Share } from "./budget.js";

/** A message that has had its room for this long, and is still not whole, loses it to those that wait. */
const STALL_MS = 5000;

export const STALLED = new WeirError(
  "MEMORY_FULL",
  `a large message was not sent within ${STALL_MS} ms, and others need its room`,
);
export const TOO_MANY_WAITING = new WeirError(
  "MEMORY_FULL",
  `${MAX_WAITING_MESSAGES} large messages are already waiting to be read`,
);

/** One call's claim on the budget for large messages. A message is not read until it has its room. */
export class Room {
  bytes = 0;
  private takenAt = 0;

  constructor(
    private readonly share: Share,
    /** The process's claims that have no room yet. Their calls are woken when some is given back. */
    private readonly waiting: Set<Room>,
    readonly call: { wake(): void },
  ) {}

  /** Its message is overdue, and others are waiting. */
  get isInTheWay(): boolean {
    return this.bytes > 0 && this.waiting.size > 0 && performance.now() > this.takenAt + STALL_MS;
  }

  /** It has to wait, and too many do so already. */
  get isTurnedAway(): boolean {
    return this.bytes === 0 && this.waiting.size > MAX_WAITING_MESSAGES;
  }

  /** Takes the room, or else joins those that wait and returns false. */
  take(bytes: number): boolean {
    if (!this.share.hasRoomFor(bytes)) {
      this.waiting.add(this);
      return false;
    }
    this.waiting.delete(this);
    this.share.add((this.bytes = bytes));
    this.takenAt = performance.now();
    return true;
  }

  /** Gives back what it holds, or stops waiting. */
  leave(): void {
    const { bytes } = this;
    this.bytes = 0;
    this.waiting.delete(this);
    if (bytes > 0) this.share.add(-bytes);
  }
}
