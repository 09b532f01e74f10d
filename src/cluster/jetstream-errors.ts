// Tells apart the ways in which JetStream turns a request down.
import { JetStreamApiCodes, JetStreamApiError } from "@nats-io/jetstream";
import { errors } from "@nats-io/transport-node";

// JetStream's error codes that the client has no names for.
const TOO_MANY_STREAMS = 10027;
const NOT_CLUSTERED = 10074;
const TOO_LARGE = [10023, 10047, 10122];

export function isTooManyStreams(error: unknown): boolean {
  return codeOf(error) === TOO_MANY_STREAMS;
}

/** Whether a lone server was asked for replicas. */
export function isNotClustered(error: unknown): boolean {
  return codeOf(error) === NOT_CLUSTERED;
}

/** Whether a stream was refused the `max_bytes` that it asked for. */
export function isTooLarge(error: unknown): boolean {
  return TOO_LARGE.includes(codeOf(error) ?? 0);
}

export function isStreamNotFound(error: unknown): boolean {
  return codeOf(error) === JetStreamApiCodes.StreamNotFound;
}

/** Whether a publish was turned down because somebody else had written to the stream. */
export function isWrongSequence(error: unknown): boolean {
  const code = codeOf(error);
  return (
    code === JetStreamApiCodes.StreamWrongLastSequence ||
    code === JetStreamApiCodes.StreamWrongLastSequenceUnknown
  );
}

/** Whether a publish reached no stream, as happens during an election. */
export function isNoResponders(error: unknown): boolean {
  return error instanceof Error && error.cause instanceof errors.RequestError && error.cause.isNoResponders();
}

function codeOf(error: unknown): number | undefined {
  return error instanceof JetStreamApiError ? error.code : undefined;
}
