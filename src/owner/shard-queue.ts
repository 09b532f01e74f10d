import { deadlinePassed, isLate, type Context } from "../api/context.js";
import type { OperationName, Request, Response } from "../api/operations.js";
import { WeirError } from "../core/errors.js";
import type { Owner } from "./owner.js";

const MAX_WAITING_CALLS = 100_000;

export interface Route {
  readonly owner: Owner;
  readonly term: number;
}

interface Call {
  readonly ticket: number;
  readonly name: OperationName;
  readonly request: Request<OperationName>;
  readonly context: Context;
  readonly resolve: (response: Response<OperationName>) => void;
  readonly reject: (cause: unknown) => void;
}

/**
 * Takes the calls for one journal's shards to whoever holds them, in order, and keeps them briefly while
 * nobody does. A route that turns one call back turns back all that follow it, and the next route is not
 * used until they are all in: so none overtakes another. A call that was turned back was not applied. No
 * other is ever sent twice.
 */
export class ShardQueue implements Owner {
  /** The last route given, unless it has turned a call back. */
  private route: Route | undefined;
  /** Whether calls go straight out. If so, none is waiting and all in flight are on `route`. */
  private isFlowing = false;
  private inFlight = 0;
  private tickets = 0;
  private waiting: Call[] = [];
  private timer: NodeJS.Timeout | undefined;
  /** Set once the wait has run out. From then until a route comes, calls fail at once. */
  private hasGivenUp = false;

  constructor(
    /** What a call is told if no route comes. */
    private unavailable: WeirError,
    private readonly waitMs: number,
  ) {}

  get hasRoute(): boolean {
    return this.route !== undefined;
  }

  run<Name extends OperationName>(
    name: Name,
    request: Request<Name>,
    context: Context,
  ): Promise<Response<Name>> {
    return new Promise<Response<OperationName>>((resolve, reject) => {
      const call = { ticket: this.tickets++, name, request, context, resolve, reject };
      if (this.isFlowing) this.send(call);
      else this.hold(call);
    }) as Promise<Response<Name>>;
  }

  direct(route: Route | undefined): void {
    if (route?.owner === this.route?.owner && route?.term === this.route?.term) return;
    this.route = route;
    this.isFlowing = false;
    this.resume();
  }

  /** Fails the calls that wait, and all that come before the next route does. */
  giveUp(why = this.unavailable): void {
    this.direct(undefined);
    this.unavailable = why;
    this.stopWaiting();
  }

  private stopWaiting(): void {
    this.hasGivenUp = true;
    for (const { reject } of this.takeWaiting()) reject(this.unavailable);
  }

  private send(call: Call): void {
    const route = this.route!;
    this.inFlight++;
    route.owner.run(call.name, call.request, { deadline: call.context.deadline, term: route.term }).then(
      (response) => {
        call.resolve(response);
        this.settle();
      },
      (cause: unknown) => {
        if (cause instanceof WeirError && cause.reason === "NOT_SERVING") {
          if (this.route === route) this.direct(undefined);
          this.hold(call);
        } else {
          call.reject(cause);
        }
        this.settle();
      },
    );
  }

  private settle(): void {
    this.inFlight--;
    this.resume();
  }

  private hold(call: Call): void {
    if (this.hasGivenUp || this.waiting.length >= MAX_WAITING_CALLS) return call.reject(this.unavailable);
    this.waiting.push(call);
    this.timer ??= setTimeout(() => this.stopWaiting(), this.waitMs);
  }

  private resume(): void {
    if (this.isFlowing || this.inFlight > 0 || !this.route) return;
    this.isFlowing = true;
    this.hasGivenUp = false;
    for (const call of this.takeWaiting()) {
      if (isLate(call.context)) call.reject(deadlinePassed());
      else this.send(call);
    }
  }

  private takeWaiting(): Call[] {
    clearTimeout(this.timer);
    this.timer = undefined;
    return this.waiting.splice(0).sort((a, b) => a.ticket - b.ticket);
  }
}
