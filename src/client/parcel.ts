import type { BinaryWriter } from "@bufbuild/protobuf/wire";
import { PipelineRequest, type PipelineResponse } from "../../generated/weir/v1/pipeline.js";
import { decode, writeAsBytes } from "../api/codec.js";
import { OPERATIONS, type Answers, type Method } from "../api/operations.js";
import { WeirError } from "../core/errors.js";
import { shardOf } from "../core/shard-of.js";
import { Whole, type Call } from "./call.js";
import { outcomeUnknown } from "./failures.js";

const EMPTY = Buffer.alloc(0);
/** The number of `request` in PipelineRequest. */
const REQUEST_FIELD = 3;

export interface Outcomes {
  succeed(call: Call, result: unknown): void;
  fail(call: Call, error: WeirError): void;
}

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

  /** Hands on each call's outcome. Throws MALFORMED_MESSAGE if the response cannot be read. */
  settle({ response, error }: PipelineResponse, outcomes: Outcomes): void {
    const { calls } = this;
    if (error) {
      const failure = WeirError.from(error);
      return calls.forEach((call) => outcomes.fail(call, failure));
    }
    const reply = decode(this.method.output, response);
    if (calls[0]!.request instanceof Whole) return outcomes.succeed(calls[0]!, reply);
    const { responses } = reply as Answers;
    for (let index = 0; index < calls.length; index++) {
      const answer = responses[index];
      if (!answer) outcomes.fail(calls[index]!, outcomeUnknown("the reply is too short"));
      else if (answer.error) outcomes.fail(calls[index]!, WeirError.from(answer.error));
      else outcomes.succeed(calls[index]!, answer);
    }
  }
}

/**
 * Groups calls into parcels, keeping their order on each key. A batch is answered only when all of its items
 * are. So for a cluster each shard gets its own, and a shard that has lost its owner holds up no other.
 */
export function pack(calls: readonly Call[], isForCluster: boolean): Parcel[] {
  const parcels: Parcel[] = [];
  /** Where the batches that can still take items are in `parcels`, by method and then by shard. */
  const open = new Map<Method, (number | undefined)[]>();
  /** Where each key's last item is. Only reads need this: checks and hits do not see each other's effects. */
  const lastPlaces = calls.some(isRead) ? new Map<string, number>() : undefined;
  const begin = (method: Method): number => parcels.push(new Parcel(method)) - 1;
  for (const call of calls) {
    const { method, request } = call;
    if (request instanceof Whole) {
      parcels[begin(method)]!.calls.push(call);
      open.clear(); // A later item that joined an earlier batch would overtake this call.
      continue;
    }
    let byShard = open.get(method);
    if (!byShard) open.set(method, (byShard = []));
    const shard = isForCluster ? shardOf(request) : 0;
    let place = (byShard[shard] ??= begin(method));
    if (lastPlaces) {
      const name = call.names()[0]!;
      if (place < (lastPlaces.get(name) ?? 0)) place = byShard[shard] = begin(method);
      lastPlaces.set(name, place);
    }
    parcels[place]!.calls.push(call);
  }
  return parcels;
}

function isRead({ method }: Call): boolean {
  return method === OPERATIONS.getHits;
}
