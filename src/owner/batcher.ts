import type { AllowBatchRequest } from "../../generated/weir/v1/rate_limiter.js";
import type { Context } from "../api/context.js";
import {
  OPERATIONS,
  type Answers,
  type Batch,
  type BatchOperation,
  type OperationName,
  type Parts,
  type Request,
  type Response,
} from "../api/operations.js";
import { WeirError } from "../core/errors.js";
import type { Key } from "../core/key-bytes.js";
import { runBatch, type Owner } from "./owner.js";

/** A larger batch gains nothing more. */
const FULL_ITEMS = 4096;
/** Joined batches share the latest of their deadlines, so none may be earlier than that by more than this. */
const DEADLINE_SPREAD_MS = 2;

interface Member {
  readonly batch: Batch;
  readonly resolve: (answers: Answers) => void;
  readonly reject: (cause: unknown) => void;
}

/** Batches of one operation that will go to the owner as one. */
interface Group {
  readonly name: OperationName;
  /** Its batches are lists of all-or-nothing batches' parts, and not of items. */
  readonly hasParts: boolean;
  readonly members: Member[];
  /** Of its batches' lists together. It differs from `items` only if it has parts. */
  length: number;
  items: number;
  hasAllOrNothing: boolean;
  earliest: number;
  latest: number;
}

/**
 * Joins the batches that are run one after another with no `await` between, whoever they come from, so
 * that they share one trip to the owner and one wait for memory. Each gets the answers that it would have
 * had alone. Joined batches wait and fail together, so the owner behind must not span nodes.
 */
export class Batcher implements Owner {
  private group: Group | undefined;

  constructor(private readonly owner: Owner) {}

  run<Name extends OperationName>(
    name: Name,
    request: Request<Name>,
    context: Context,
  ): Promise<Response<Name>> {
    if (name === this.group?.name || "assemble" in OPERATIONS[name]) {
      return this.join(name, request as Batch, context) as Promise<Response<Name>>;
    }
    this.flush(); // What came earlier goes first.
    return this.owner.run(name, request, context);
  }

  private join(name: OperationName, batch: Batch, { deadline }: Context): Promise<Answers> {
    if (this.group && !hasRoom(this.group, name, deadline)) this.flush();
    const group = (this.group ??= this.begin(name, deadline));
    group.length += batch.requests.length;
    group.items += group.hasParts ? itemsIn(batch as unknown as Parts) : batch.requests.length;
    if (batch.allOrNothing) group.hasAllOrNothing = true;
    group.earliest = Math.min(group.earliest, deadline);
    group.latest = Math.max(group.latest, deadline);
    return new Promise((resolve, reject) => group.members.push({ batch, resolve, reject }));
  }

  private begin(name: OperationName, deadline: number): Group {
    void Promise.resolve().then(this.flush);
    const hasParts = OPERATIONS[name].route === "internal";
    return {
      name,
      hasParts,
      members: [],
      length: 0,
      items: 0,
      hasAllOrNothing: false,
      earliest: deadline,
      latest: deadline,
    };
  }

  private readonly flush = (): void => {
    const { group } = this;
    this.group = undefined;
    if (!group) return;
    (group.hasAllOrNothing ? this.runEach(group) : this.runAsOne(group)).catch((cause: unknown) => {
      for (const { reject } of group.members) reject(cause);
    });
  };

  private async runAsOne({ name, members, length, latest: deadline }: Group): Promise<void> {
    const requests = new Array<Key>(length);
    let end = 0;
    for (const { batch } of members) for (const item of batch.requests) requests[end++] = item;
    const { responses } = await runBatch(this.owner, name, { requests, allOrNothing: false }, { deadline });
    const operation = OPERATIONS[name] as BatchOperation;
    end = 0;
    for (const { batch, resolve } of members) {
      resolve(operation.assemble(responses.slice(end, (end += batch.requests.length))));
    }
  }

  /** An all-or-nothing batch passes or fails as a whole, so the owner must see where each batch ends. */
  private async runEach({ members, latest: deadline }: Group): Promise<void> {
    const batches = members.map(({ batch }) => batch as AllowBatchRequest);
    const reply = await this.owner.run("allowEach", { batches }, { deadline });
    members.forEach(({ resolve, reject }, index) => {
      const answers = reply.batches[index]!;
      if (answers.error) reject(WeirError.from(answers.error));
      else resolve(answers);
    });
  }
}

function itemsIn(parts: Parts): number {
  return parts.requests.reduce((sum, { requests }) => sum + Math.max(1, requests.length), 0);
}

function hasRoom(group: Group, name: OperationName, deadline: number): boolean {
  return (
    group.name === name &&
    group.items < FULL_ITEMS &&
    deadline <= group.earliest + DEADLINE_SPREAD_MS &&
    deadline >= group.latest - DEADLINE_SPREAD_MS
  );
}
