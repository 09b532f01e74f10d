import type { IncomingHttpHeaders, ServerHttp2Session, ServerHttp2Stream } from "node:http2";
import { MAX_CALLS_PER_CONNECTION } from "../core/bounds.js";
import type { Access } from "./access.js";
import { Share, type Budget } from "./budget.js";
import { freeCallsEarly } from "./http2-tuning.js";
import type { Observer } from "./observer.js";
import type { Caller, Overload } from "./overload.js";
import type { Room } from "./room.js";
import type { Flow, Scheduler, Task } from "./scheduler.js";

/** Each stream's own window bounds memory. A small one here would keep a small call behind its caller's uploads. */
const CONNECTION_WINDOW_BYTES = 4 * 1024 * 1024;
const PING_INTERVAL_MS = 60_000;
const PING_TIMEOUT_MS = 20_000;

/** What a process's connections share. */
export interface Shared {
  readonly access: Access;
  readonly observer: Observer;
  readonly scheduler: Scheduler;
  readonly overload: Overload;
  /** For large messages, from their prefix until they are run. */
  readonly incoming: Budget;
  /** For what has been run, until its caller has read the reply. */
  readonly outgoing: Budget;
  /** The calls that are not being read until `incoming` has room for their message. */
  readonly waitingForRoom: Set<Room>;
}

/** A call that has outlasted the turn in which it began. */
export interface LongCall {
  /** Asked now and then, so that it can end at its deadline: a timer for each call would cost more. */
  isLive(): boolean;
  /** The server is shutting down. */
  drain(): void;
}

export type OpenCall = (
  connection: Connection,
  stream: ServerHttp2Stream,
  headers: IncomingHttpHeaders,
) => void;

function ignore(): void {}

/** One HTTP/2 session: its open calls, its part of what the process has to give, and its keepalive. */
export class Connection implements Flow, Caller {
  readonly longCalls = new Set<LongCall>();
  readonly incoming: Share;
  readonly outgoing: Share;
  tasks: Task[] = [];
  served = 0;
  lastTurn = 0;
  turnTasks = 0;
  turnCalls = 0;
  recentCalls = 0;
  private keepalive = setTimeout(() => this.ping(), PING_INTERVAL_MS).unref();

  constructor(
    private readonly session: ServerHttp2Session,
    readonly shared: Shared,
    openCall: OpenCall,
  ) {
    this.incoming = new Share(shared.incoming);
    this.outgoing = new Share(shared.outgoing);
    session.setLocalWindowSize(CONNECTION_WINDOW_BYTES);
    freeCallsEarly(session);
    session.on("stream", (stream, headers) => {
      shared.overload.count(this);
      stream.on("error", ignore);
      if (!stream.destroyed) openCall(this, stream, headers);
    });
    session.on("close", () => {
      clearTimeout(this.keepalive);
      shared.overload.forget(this);
    });
  }

  /** A connection that holds nothing can always run, so callers who never read cannot stop the others. */
  get canRun(): boolean {
    return this.outgoing.heldBytes === 0 || this.outgoing.hasRoomFor(0);
  }

  hold(): boolean {
    return !this.session.pendingSettingsAck && this.allow(0);
  }

  release(): void {
    this.allow(MAX_CALLS_PER_CONNECTION);
  }

  /** Tells the caller to take its next calls elsewhere, and closes once the open ones are over. */
  drain(): void {
    this.session.close();
    for (const call of this.longCalls) call.drain();
  }

  private allow(maxConcurrentStreams: number): boolean {
    if (this.session.destroyed) return false;
    this.session.settings({ maxConcurrentStreams });
    return true;
  }

  /** A caller that has vanished sends no reset. */
  private ping(): void {
    const { session } = this;
    if (session.destroyed) return;
    this.keepalive = setTimeout(() => session.destroy(), PING_TIMEOUT_MS).unref();
    session.ping(() => {
      clearTimeout(this.keepalive);
      if (!session.destroyed) this.keepalive = setTimeout(() => this.ping(), PING_INTERVAL_MS).unref();
    });
  }
}
