import type { WeirError } from "../core/errors.js";
import { isOutage, type Fallback } from "./failures.js";
import type { Method } from "./methods.js";
import type { Pending } from "./pending.js";

/** A request that shares a message with others. */
export interface Item {
  readonly key: string;
}

/** Checks that are decided together, and so have a message to themselves. */
export class Joint {
  constructor(
    readonly keys: readonly string[],
    readonly message: Buffer,
  ) {}
}

/** A request that has no stream. */
export class Unary {
  constructor(
    readonly keys: readonly string[],
    readonly method: Method,
    readonly request: unknown,
  ) {}
}

export type Work = Item | Joint | Unary;

export function keysOf(work: Work): readonly string[] {
  return work instanceof Joint || work instanceof Unary ? work.keys : [work.key];
}

/** One caller's wait for one result. The first outcome settles it, and any later one is ignored. */
export class Call<Kind extends Work = Work> {
  /** Whether Weir may have it. */
  isSent = false;
  isSettled = false;
  /** Its neighbours in Pending's list. */
  older: Call | undefined;
  newer: Call | undefined;

  constructor(
    private readonly pending: Pending,
    readonly work: Kind,
    /** In `performance.now()`'s terms. */
    readonly deadline: number,
    readonly signal: AbortSignal | undefined,
    private readonly fallback: Fallback<unknown> | undefined,
    private readonly resolve: (result: never) => void,
    private readonly reject: (error: unknown) => void,
  ) {}

  /** Whether it is still wanted. The deadlines' timer may be late, so this is asked before every send. */
  isLiveAt(now: number): boolean {
    if (now >= this.deadline && !this.isSettled) this.fail(this.pending.timeoutOf(this));
    return !this.isSettled;
  }

  succeed(result: unknown): void {
    if (this.settle()) this.resolve(result as never);
  }

  fail(error: WeirError): void {
    if (this.fallback && isOutage(error)) this.succeed(this.fallback(error));
    else this.abort(error);
  }

  abort(reason: unknown): void {
    if (this.settle()) this.reject(reason);
  }

  private settle(): boolean {
    if (this.isSettled) return false;
    this.isSettled = true;
    this.pending.remove(this);
    return true;
  }
}
