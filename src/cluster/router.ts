import type { AllowBatchResponse, AllowRequest } from "../../generated/weir/v1/rate_limiter.js";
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
import { expected } from "../core/errors.js";
import type { Key } from "../core/key-bytes.js";
import { shardOf } from "../core/shard-of.js";
import { runBatch, type Owner } from "../owner/owner.js";
import { chargeOrRefund } from "./charge-or-refund.js";
import { join, split, type Part } from "./scatter.js";

/** Makes one owner out of an owner for each shard. Every part of a call is handed on before `run` returns. */
export class Router implements Owner {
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
        return this.owners[shardOf(request as Key)]!.run(name, request, context);
      case "item":
        return this.scatter(name, request as Batch, context) as Promise<Response<Name>>;
      case "internal":
        return Promise.reject(new Error(`${name} cannot be routed`));
      case "all":
        return this.askEach(name, request, context).then((parts) => operation.merge(request, parts));
    }
  }

  private scatter(
    name: OperationName,
    { requests, allOrNothing }: Batch,
    context: Context,
  ): Promise<Answers> {
    const operation = OPERATIONS[name] as BatchOperation;
    const parts = split(requests);
    const replies = parts.map(({ shard, items }) =>
      runBatch(this.owners[shard]!, name, { requests: items, allOrNothing: allOrNothing ?? false }, context),
    );
    if (parts.length === 1) return replies[0]!;
    const responses = allOrNothing
      ? chargeOrRefund(this.owners, parts as Part<AllowRequest>[], replies as Promise<AllowBatchResponse>[])
      : gather(operation, parts, replies);
    return responses.then((each) => operation.assemble(each));
  }

  /** One shard at a time: many scans at once would each take their slice of a node's every turn. */
  private async askEach<Name extends OperationName>(
    name: Name,
    request: Request<Name>,
    context: Context,
  ): Promise<Response<Name>[]> {
    const parts: Response<Name>[] = [];
    for (const owner of this.owners) parts.push(await owner.run(name, request, context));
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
