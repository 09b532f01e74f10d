import { isLate, type Context } from "../api/context.js";
import { WeirError } from "../core/errors.js";
import type { Share } from "./budget.js";
import type { Shared } from "./connection.js";
import { Room, STALLED, TOO_MANY_WAITING } from "./room.js";
import type { Flow, Task } from "./scheduler.js";

const LATE = new WeirError("DEADLINE_PASSED", "the deadline has passed; what has no reply was not applied");

/** A connection of either port. */
interface Source extends Flow {
  readonly incoming: Share;
  readonly shared: Shared;
}

/** What a call on either port does while it reads: it asks for turns, takes room, and ends if it must not go on. */
export abstract class IncomingCall<Connection extends Source> implements Task {
  /** False once no more messages will be run. */
  protected isReading = true;
  protected isScheduled = false;
  protected room: Room | undefined;

  constructor(
    readonly connection: Connection,
    protected context: Context,
  ) {}

  abstract get isSmall(): boolean;
  abstract get nextBytes(): number;
  abstract poll(): boolean;
  abstract run(): number;

  /** Asks for a turn, in which to look at what has come. */
  wake(): void {
    if (this.isScheduled || !this.isReading) return;
    this.isScheduled = true;
    this.connection.shared.scheduler.add(this);
  }

  /** Ends the call if its caller has gone, is late or has stalled, and says whether it is still reading. */
  isLive(): boolean {
    if (this.isReading && this.isGone) this.abandon();
    if (this.isReading && isLate(this.context)) this.fail(LATE);
    if (!this.isScheduled && this.room?.isInTheWay) this.fail(STALLED);
    return this.isReading;
  }

  /** The caller has cancelled, or its connection is lost. */
  protected abstract get isGone(): boolean;
  /** A message of up to this size needs no room in the budget. */
  protected abstract get freeBytes(): number;
  /** The caller has gone while messages could still have been run. */
  protected abstract abandon(): void;
  protected abstract fail(cause: unknown): void;

  /** A stranger's health check must not take the room that callers need. */
  protected get mayBeLarge(): boolean {
    return this.context.role !== "anyone";
  }

  /** Says whether a large message may be read now. If not, the call has ended, or is woken when there is room. */
  protected takeRoom(bytes: number): boolean {
    if (!this.mayBeLarge) {
      this.fail(new WeirError("TOKEN_REQUIRED", `a message of over ${this.freeBytes} bytes needs a token`));
      return false;
    }
    const { incoming, shared } = this.connection;
    const room = (this.room ??= new Room(incoming, shared.waitingForRoom, this));
    if (room.bytes > 0 || room.take(bytes)) return true;
    if (room.isTurnedAway) this.fail(TOO_MANY_WAITING);
    return false;
  }
}
