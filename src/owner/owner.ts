import type { Context } from "../api/context.js";
import type { Answers, Batch, OperationName, Request, Response } from "../api/operations.js";

/**
 * Whoever decides for some shards: in this process, in another, or several behind a router.
 *
 * Requests are already valid. Calls on one key take effect in the order of the `run` calls, with no need
 * to await one before the next. In a cluster, where a check can wait on another shard, that is promised
 * only among the calls of one `context.stream`. `run` never throws; it rejects with a WeirError, or else on a bug.
 */
export interface Owner {
  run<Name extends OperationName>(
    name: Name,
    request: Request<Name>,
    context: Context,
  ): Promise<Response<Name>>;
}

/** `run`, for code that serves every operation that is routed by item. */
export function runBatch(
  owner: Owner,
  name: OperationName,
  batch: Batch,
  context: Context,
): Promise<Answers> {
  return owner.run(name, batch, context) as Promise<Answers>;
}
