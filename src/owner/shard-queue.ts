import { WeirError } from "../core/errors.js";
import { deadlinePassed } from "./gate.js";
import type { Operation, Owner, Request, Response } from "./owner.js";
import type { Host } from "./remote-owner.js";

const MAX_WAITING_CALLS = 100_000;

export interface Route {
  readonly host: Host;
  readonly term: number;
}

interface Call {
  readonly ticket: number;
  readonly operation: Operation;
  readonly request: Request<Operation>;
  readonly deadline: number;
  readonly resolve: (response: Response<Operation>) => void;
  readonly reject: (cause: unknown) => void;
}

/**
 * Takes one shard's calls to whoever owns it, in order. A route that turns one call back turns back all
 * that follow it, and the next route is not used until they are all in: so none overtakes another. A call
 * that was turned back was not applied. No other is ever sent twice.
 */
export class Lane implements Owner {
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
  private readonly unavailable: WeirError;

  constructor(
    shard: number,
    private readonly waitMs: number,
  ) {
    const message = `the key's shard, ${shard}, has no owner that this node can reach; nothing was applied`;
    this.unavailable = new WeirError("NOT_SERVING", message);
  }

  get hasRoute(): boolean {
    return this.route !== undefined;
  }

  run<Op extends Operation>(operation: Op, request: Request<Op>, deadline = Infinity): Promise<Response<Op>> {
    return new Promise<Response<Operation>>((resolve, reject) => {
      const call = { ticket: this.tickets++, operation, request, deadline, resolve, reject };
      if (this.isFlowing) this.send(call);
      else this.hold(call);
    });
  }

  direct(route: Route | undefined): void {
    if (route?.host === this.route?.host && route?.term === this.route?.term) return;
    this.route = route;
    this.isFlowing = false;
    this.resume();
  }

  /** Stops waiting for a route. */
  giveUp(): void {
    if (this.isFlowing) return;
    this.hasGivenUp = true;
    for (const { reject } of this.takeWaiting()) reject(this.unavailable);
  }

  private send(call: Call): void {
    const route = this.route!;
    this.inFlight++;
    route.host.run(call.operation, call.request, call.deadline, route.term).then(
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
    this.timer ??= setTimeout(() => this.giveUp(), this.waitMs);
  }

  private resume(): void {
    if (this.isFlowing || this.inFlight > 0 || !this.route) return;
    this.isFlowing = true;
    this.hasGivenUp = false;
    const nowMs = Date.now();
    for (const call of this.takeWaiting()) {
      if (nowMs >= call.deadline) call.reject(deadlinePassed());
      else this.send(call);
    }
  }

  private takeWaiting(): Call[] {
    clearTimeout(this.timer);
    this.timer = undefined;
    return this.waiting.splice(0).sort((a, b) => a.ticket - b.ticket);
  }
}
