import type { AllowBatchResponse, AllowRequest } from "../../generated/weir/v1/rate_limiter.js";
import { summarize } from "../api/responses.js";
import type { Operation, Owner, Request, Response } from "./owner.js";

/** Smaller batches gain too little, and larger ones would hold up other callers. */
const LEAST_ITEMS = 16;
const MOST_ITEMS = 4096;

interface Merged {
  readonly requests: AllowRequest[];
  readonly deadline: number | undefined;
  readonly reply: Promise<AllowBatchResponse>;
  readonly send: () => void;
}

/**
 * Joins the plain Allow batches of one turn of the event loop, for an owner that pays for each call. A
 * router would otherwise cut every batch of 128 into sixteen calls of eight.
 */
export class Coalescer implements Owner {
  private merged: Merged | undefined;

  constructor(private readonly owner: Owner) {}

  run<Op extends Operation>(operation: Op, request: Request<Op>, deadline?: number): Promise<Response<Op>> {
    if ("allOrNothing" in request && !request.allOrNothing && request.requests.length >= LEAST_ITEMS) {
      return this.join(request.requests, deadline);
    }
    this.flush(); // What came earlier goes first.
    return this.owner.run(operation, request, deadline);
  }

  private async join(items: AllowRequest[], deadline: number | undefined): Promise<AllowBatchResponse> {
    const { merged } = this;
    if (merged && (merged.deadline !== deadline || merged.requests.length >= MOST_ITEMS)) this.flush();
    const { requests, reply } = (this.merged ??= this.begin(deadline));
    const first = requests.length;
    for (const item of items) requests.push(item);
    return summarize((await reply).responses.slice(first, first + items.length));
  }

  private begin(deadline: number | undefined): Merged {
    const requests: AllowRequest[] = [];
    let send!: () => void;
    const reply = new Promise<AllowBatchResponse>((resolve) => {
      send = () => resolve(this.owner.run("allow", { requests, allOrNothing: false }, deadline));
    });
    setImmediate(() => this.flush());
    return { requests, deadline, reply, send };
  }

  private flush(): void {
    const { merged } = this;
    this.merged = undefined;
    merged?.send();
  }
}
