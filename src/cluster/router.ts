import type { AllowBatchRequest } from "../../generated/weir/v1/rate_limiter.js";
import type { Context } from "../api/context.js";
import {
  operationOf,
  OPERATIONS,
  type Answer,
  type Answers,
  type Batch,
  type BatchOperation,
  type OperationName,
  type Request,
  type Response,
} from "../api/operations.js";
import { expected, WeirError } from "../core/errors.js";
import type { Key } from "../core/key-bytes.js";
import { shardOf } from "../core/shard-of.js";
import { runBatch, type Owner } from "../owner/owner.js";
import { Lane } from "./lane.js";
import { join, split, type Part } from "./scatter.js";
import { Transaction } from "./transaction.js";

/**
 * Makes one owner out of an owner for each shard. Every part of a call is handed on before `run` returns,
 * except for an all-or-nothing batch across shards and the calls that follow it on its stream and keys.
 */
export class Router implements Owner {
  /** For each stream that has such a batch under way. */
  private readonly lanes = new Map<number, Lane>();

  constructor(
    private readonly owners: readonly Owner[],
    /** Answers the operations that belong to no shard. */
    private readonly node: Owner,
  ) {}

  run<Name extends OperationName>(
    name: Name,
    request: Request<Name>,
    context: Context,
  ): Promise<Response<Name>> {
    const operation = operationOf(name);
    switch (operation.route) {
      case "node":
        return this.node.run(name, request, context);
      case "key":
        return this.inOrder([request as Key], context, () =>
          this.owners[shardOf(request as Key)]!.run(name, request, context),
        );
      case "shard":
        return this.owners[operation.shardOf(request)]!.run(name, request, context);
      case "item": {
        const { requests } = request as Batch;
        return (
          name === "allow"
            ? this.allow(request as AllowBatchRequest, context)
            : this.inOrder(requests, context, () => this.scatter(name, split(requests), false, context))
        ) as Promise<Response<Name>>;
      }
      case "internal":
        return Promise.reject(new Error(`${name} cannot be routed`));
      case "all":
        return this.askEach(name, request, context, operation.changes?.(request)).then((parts) =>
          operation.merge(request, parts),
        );
    }
  }

  private allow({ requests, allOrNothing }: AllowBatchRequest, context: Context): Promise<Answers> {
    const parts = split(requests);
    const stream = context.stream ?? 0;
    const lane = this.lanes.get(stream);
    const send = (): Promise<Answers> => this.scatter("allow", parts, allOrNothing, context);
    if (!allOrNothing) return this.inOrder(requests, context, send);
    // Behind other batches, one on a single shard is voted on too, so that it does not split their round.
    if (parts.length === 0 || (parts.length === 1 && !lane)) return send();
    const transaction = new Transaction(requests, parts, context);
    (lane ?? this.openLane(stream)).add(transaction);
    return transaction.reply;
  }

  /** Sends a call at once, unless an all-or-nothing batch of its stream is still under way on one of its keys. */
  private inOrder<Reply>(keys: readonly Key[], context: Context, send: () => Promise<Reply>): Promise<Reply> {
    const lane = this.lanes.get(context.stream ?? 0);
    return lane?.concerns(keys) ? lane.defer(keys, context, send) : send();
  }

  /** A call that came on no stream has a lane to itself. */
  private openLane(stream: number): Lane {
    const lane = new Lane(this.owners, () => this.lanes.delete(stream));
    if (stream !== 0) this.lanes.set(stream, lane);
    return lane;
  }

  private scatter(
    name: OperationName,
    parts: readonly Part<Key>[],
    allOrNothing: boolean,
    context: Context,
  ): Promise<Answers> {
    const operation = OPERATIONS[name] as BatchOperation;
    const replies = parts.map(({ shard, items }) =>
      runBatch(this.owners[shard]!, name, { requests: items, allOrNothing }, context),
    );
    if (parts.length === 1) return replies[0]!;
    return gather(operation, parts, replies).then((each) => operation.assemble(each));
  }

  /** Asks one shard at a time. A scan takes a slice of each event-loop turn, so several would delay other calls. */
  private async askEach<Name extends OperationName>(
    name: Name,
    request: Request<Name>,
    context: Context,
    changes = false,
  ): Promise<Response<Name>[]> {
    const parts: Response<Name>[] = [];
    try {
      for (const owner of this.owners) parts.push(await owner.run(name, request, context));
    } catch (cause) {
      throw changes && parts.length > 0
        ? new WeirError("OUTCOME_UNKNOWN", "some shards have done this and one failed: call again")
        : cause;
    }
    return parts;
  }
}

/** A shard that fails takes only its own items with it. If all fail for one reason, the batch does. */
async function gather(
  operation: BatchOperation,
  parts: readonly Part<unknown>[],
  replies: readonly Promise<Answers>[],
): Promise<Answer[]> {
  const outcomes = await Promise.allSettled(replies);
  const errors = outcomes
    .filter((outcome) => outcome.status === "rejected")
    .map(({ reason }) => expected(reason));
  const [first] = errors;
  if (first && errors.length === parts.length && errors.every(({ reason }) => reason === first.reason)) {
    throw first;
  }
  return join(parts, (index) => {
    const outcome = outcomes[index]!;
    if (outcome.status === "fulfilled") return outcome.value.responses;
    return parts[index]!.items.map(() => operation.failed(expected(outcome.reason)));
  });
}
