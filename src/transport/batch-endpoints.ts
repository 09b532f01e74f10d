import { decode, decodeBatch, encode, type Codec } from "../api/codec.js";
import { expected, WeirError, type Failure } from "../core/errors.js";
import type { Observer, StreamEndpoint, UnaryEndpoint } from "./endpoint.js";

interface Batch {
  readonly requests: unknown[];
  readonly allOrNothing?: boolean;
}

interface Answers {
  readonly responses: { readonly error?: Failure | undefined }[];
}

/** What is particular to Allow's batches, or to Hit's. */
export interface BatchKind<In extends Batch, Out extends Answers> {
  readonly codecs: readonly [Codec<In>, Codec<Out>];
  readonly validate: (item: In["requests"][number]) => void;
  /** Takes valid items; or an all-or-nothing batch, which it must validate as a whole. */
  readonly run: (batch: In, deadline: number) => Promise<Out>;
  readonly failed: (error: Failure) => Out["responses"][number];
  readonly assemble: (answers: Out["responses"][number][]) => Out;
}

/** Runs the valid items of a batch, and puts an error in the place of each other one. */
export function runValid<In extends Batch, Out extends Answers>(
  { validate, run, failed, assemble }: BatchKind<In, Out>,
  batch: In,
  deadline: number,
): Promise<Out> {
  if (batch.allOrNothing) return run(batch, deadline);
  const { requests } = batch;
  let errors: Map<number, Out["responses"][number]> | undefined;
  for (let index = 0; index < requests.length; index++) {
    try {
      validate(requests[index]);
    } catch (error) {
      (errors ??= new Map()).set(index, failed(expected(error)));
    }
  }
  if (!errors) return run(batch, deadline);
  const invalid = errors;
  if (invalid.size === requests.length) return Promise.resolve(assemble([...invalid.values()]));
  const valid = requests.filter((_, index) => !invalid.has(index));
  return run({ ...batch, requests: valid }, deadline).then(({ responses }) => {
    let next = 0;
    return assemble(requests.map((_, index) => invalid.get(index) ?? responses[next++]!));
  });
}

export function batchEndpoint<In extends Batch, Out extends Answers>(
  path: string,
  kind: BatchKind<In, Out>,
  observer: Observer,
): UnaryEndpoint<In, Out> {
  const [input, output] = kind.codecs;
  return {
    path,
    role: "caller",
    decode: (message) => decodeBatch(input, message),
    run: (batch, deadline) => runValid(kind, batch, deadline),
    encode: (response) => {
      for (const { error } of response.responses) if (error) observer.failed(WeirError.from(error));
      return encode(output, response);
    },
  };
}

/** A stream of batches. Neighbours are run as one, so that small ones share a trip to the owner. */
export function streamEndpoint<In extends Batch, Out extends Answers>(
  path: string,
  kind: BatchKind<In, Out>,
  observer: Observer,
): StreamEndpoint<In | WeirError> {
  const call = batchEndpoint(path, kind, observer);
  const empty = decode(kind.codecs[1], Buffer.alloc(0));

  const answerAlone = async (batch: In | WeirError, deadline: number, by = kind): Promise<Buffer> => {
    try {
      if (batch instanceof WeirError) throw batch;
      return call.encode(await runValid(by, batch, deadline));
    } catch (cause) {
      return call.encode({ ...empty, error: observer.failed(cause) });
    }
  };

  const answerAsOne = async (batches: readonly In[], deadline: number): Promise<Buffer[]> => {
    const requests: unknown[] = [];
    for (const batch of batches) for (const item of batch.requests) requests.push(item);
    try {
      const { responses } = await runValid(kind, { ...batches[0]!, requests }, deadline);
      let end = 0;
      return batches.map(({ requests: { length } }) => {
        end += length;
        return call.encode(kind.assemble(responses.slice(end - length, end)));
      });
    } catch (cause) {
      // Each is told what it would have been alone, so one with no valid item hears of its own faults.
      const run = (): never => {
        throw cause;
      };
      return Promise.all(batches.map((batch) => answerAlone(batch, deadline, { ...kind, run })));
    }
  };

  const canJoin = (batch: In | WeirError): batch is In => !(batch instanceof WeirError || batch.allOrNothing);

  return {
    path,
    role: "caller",
    isStream: true,
    decode(message) {
      try {
        return call.decode(message);
      } catch (error) {
        return expected(error);
      }
    },
    itemsIn: (batch) => (batch instanceof WeirError ? 0 : batch.requests.length),
    answer: (batches, deadline) =>
      batches.length > 1 && batches.every(canJoin)
        ? answerAsOne(batches, deadline)
        : Promise.all(batches.map((batch) => answerAlone(batch, deadline))),
  };
}
