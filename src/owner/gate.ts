import { WeirError } from "../core/errors.js";
import type { Operation, Owner, Request, Response } from "./owner.js";

const MAX_HELD_CALLS = 10_000;

interface Held {
  readonly timer: NodeJS.Timeout;
  readonly release: (owner: Owner) => void;
}

/** Stands for an owner that comes and goes. While there is none, calls wait for it briefly, in order. */
export class Gate implements Owner {
  private owner: Owner | undefined;
  private readonly held = new Set<Held>();

  constructor(
    /** Why there is no owner, for a call that gives up. */
    private cause: WeirError,
    private waitMs: number,
  ) {}

  get isOpen(): boolean {
    return this.owner !== undefined;
  }

  open(owner: Owner): void {
    this.owner = owner;
    for (const { timer, release } of this.held) {
      clearTimeout(timer);
      release(owner);
    }
    this.held.clear();
  }

  shut(cause: WeirError, waitMs: number): void {
    this.owner = undefined;
    this.cause = cause;
    this.waitMs = waitMs;
  }

  run<Op extends Operation>(operation: Op, request: Request<Op>, deadline = Infinity): Promise<Response<Op>> {
    if (this.owner) return this.owner.run(operation, request, deadline);
    if (this.waitMs === 0 || this.held.size >= MAX_HELD_CALLS) return Promise.reject(this.cause);
    return new Promise((resolve, reject) => {
      const held: Held = {
        timer: setTimeout(() => {
          this.held.delete(held);
          reject(this.cause);
        }, this.waitMs),
        release: (owner) => {
          if (Date.now() >= deadline) reject(deadlinePassed());
          else resolve(owner.run(operation, request, deadline));
        },
      };
      this.held.add(held);
    });
  }
}

export function deadlinePassed(): WeirError {
  return new WeirError("DEADLINE_PASSED", "the deadline passed before the call's turn; nothing was applied");
}
