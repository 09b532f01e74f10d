import type { BinaryWriter } from "@bufbuild/protobuf/wire";
import { PipelineRequest, type PipelineResponse } from "../../generated/weir/v1/pipeline.js";
import { decode, writeAsBytes } from "../api/codec.js";
import type { Answers, Method } from "../api/operations.js";
import { WeirError } from "../core/errors.js";
import { shardOf } from "../core/shard-of.js";
import { Whole, type Call } from "./call.js";
import { outcomeUnknown } from "./failures.js";

const EMPTY = Buffer.alloc(0);
/** The number of `request` in PipelineRequest. */
const REQUEST_FIELD = 3;

/** The calls that share one request on a pipeline: a batch of items, or a single call with a whole request. */
export class Parcel {
  readonly calls: Call[] = [];
  /** Set as it is sent. */
  id = 0;
  timeoutMs = 0;

  constructor(readonly method: Method) {}

  /** Writes a parcel as a PipelineRequest. */
  static encode({ id, method, calls, timeoutMs }: Parcel, writer?: BinaryWriter): BinaryWriter {
    const { request } = calls[0]!;
    const bytes = request instanceof Whole ? request.bytes : EMPTY;
    const head = PipelineRequest.encode({ id, method: method.path, request: bytes, timeoutMs }, writer);
    if (request instanceof Whole) return head;
    const batch = { requests: calls.map((call) => call.request), allOrNothing: false };
    return writeAsBytes(REQUEST_FIELD, method.input, batch, head);
  }

  /** Gives each call its answer. Throws MALFORMED_MESSAGE if the response cannot be read. */
  settle({ response, error }: PipelineResponse): void {
    const { calls } = this;
    if (error) return this.fail(WeirError.from(error));
    const reply = decode(this.method.output, response);
    if (calls[0]!.request instanceof Whole) return calls[0]!.succeed(reply);
    const { responses } = reply as Answers;
    for (let index = 0; index < calls.length; index++) {
      const answer = responses[index];
      if (!answer) calls[index]!.fail(outcomeUnknown("the reply is too short"));
      else if (answer.error) calls[index]!.fail(WeirError.from(answer.error));
      else calls[index]!.succeed(answer);
    }
  }

  fail(error: WeirError): void {
    for (const call of this.calls) call.fail(error);
  }
}

/**
 * Groups calls into parcels, keeping their order on each key. A batch is answered only when all of its items
 * are. So for a cluster each shard gets its own, and a shard that has lost its owner holds up no other.
 */
export function pack(calls: readonly Call[], isForCluster: boolean): Parcel[] {
  const parcels: Parcel[] = [];
  /** The batches that can still take items, by method and then by shard. */
  const open = new Map<Method, (Parcel | undefined)[]>();
  const begin = (method: Method): Parcel => parcels[parcels.push(new Parcel(method)) - 1]!;
  for (const call of calls) {
    const { method, request } = call;
    if (request instanceof Whole) {
      begin(method).calls.push(call);
      open.clear(); // A later item that joined an earlier batch would overtake this call.
      continue;
    }
    let byShard = open.get(method);
    if (!byShard) open.set(method, (byShard = []));
    (byShard[isForCluster ? shardOf(request) : 0] ??= begin(method)).calls.push(call);
  }
  return parcels;
}
