import type { GetStatusResponse, TopKeysRequest, TopKeysResponse } from "../../generated/weir/v1/admin.js";
import { failedAllow, failedHit, summarize } from "../api/responses.js";
import { expected, type Failure } from "../core/errors.js";
import type { Key } from "../core/key-bytes.js";
import { shardOf } from "../core/shard-of.js";
import type { Operation, Owner, Request, Response } from "../owner/owner.js";
import { mergeTopKeys } from "../owner/top-keys.js";
import { chargeOrRefund } from "./charge-or-refund.js";
import { join, split, type Part } from "./scatter.js";

type Handlers = {
  readonly [Op in Operation]: (request: Request<Op>, deadline: number | undefined) => Promise<Response<Op>>;
};

/** Makes one owner out of an owner for each shard. Every part of a call is handed on before `run` returns. */
export class Router implements Owner {
  constructor(
    private readonly owners: readonly Owner[],
    private readonly status: () => Promise<GetStatusResponse>,
  ) {}

  run<Op extends Operation>(operation: Op, request: Request<Op>, deadline?: number): Promise<Response<Op>> {
    return this.handlers[operation](request, deadline);
  }

  private readonly handlers: Handlers = {
    allow: ({ requests, allOrNothing }, deadline) => {
      const parts = split(requests);
      const replies = parts.map(({ shard, items }) =>
        this.owners[shard]!.run("allow", { requests: items, allOrNothing }, deadline),
      );
      if (parts.length === 1) return replies[0]!;
      if (allOrNothing) return chargeOrRefund(this.owners, parts, replies).then(summarize);
      return gather(parts, replies, failedAllow).then(summarize);
    },
    hit: ({ requests }, deadline) => {
      const parts = split(requests);
      const replies = parts.map(({ shard, items }) =>
        this.owners[shard]!.run("hit", { requests: items }, deadline),
      );
      if (parts.length === 1) return replies[0]!;
      return gather(parts, replies, failedHit).then((responses) => ({ responses }));
    },
    refund: (request, deadline) => this.ownerOf(request).run("refund", request, deadline),
    reset: (request, deadline) => this.ownerOf(request).run("reset", request, deadline),
    getHits: (request, deadline) => this.ownerOf(request).run("getHits", request, deadline),
    resetHits: (request, deadline) => this.ownerOf(request).run("resetHits", request, deadline),
    inspect: (request, deadline) => this.ownerOf(request).run("inspect", request, deadline),
    topKeys: (request, deadline) => this.topKeys(request, deadline),
    getStatus: () => this.status(),
  };

  private ownerOf(key: Key): Owner {
    return this.owners[shardOf(key)]!;
  }

  /** One shard at a time: many scans at once would each take their slice of a node's every turn. */
  private async topKeys(request: TopKeysRequest, deadline: number | undefined): Promise<TopKeysResponse> {
    const parts: TopKeysResponse[] = [];
    for (const owner of this.owners) parts.push(await owner.run("topKeys", request, deadline));
    return mergeTopKeys(request, parts);
  }
}

/** A shard that fails takes only its own items with it. If all fail for one reason, the batch does. */
async function gather<Answer>(
  parts: readonly Part<unknown>[],
  replies: readonly Promise<{ responses: Answer[] }>[],
  failed: (error: Failure) => Answer,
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
    return parts[index]!.items.map(() => failed(expected(outcome.reason)));
  });
}
