// Spares `node:http2` some needless work, and changes nothing that a session does. This is the only code that
// touches Node's private state. On a Node that keeps it differently, Weir is only slower.
import type { Http2Session, Http2Stream } from "node:http2";
import { types } from "node:util";

/** Copying costs one step for each open call, so it waits for that many more calls and these. */
const CALLS_BETWEEN_COPIES = 64;
const NO_PROPERTIES = Object.create(null) as Record<string, undefined>;

/** Where Node keeps a session's open streams. */
export interface StreamTables {
  streams: Map<number, unknown>;
  pendingStreams: Set<unknown>;
}

export function streamTablesOf(session: Http2Session): StreamTables | undefined {
  const key = Object.getOwnPropertySymbols(session).find(({ description }) => description === "state");
  const state = key && (Reflect.get(session, key) as Partial<StreamTables>);
  return types.isMap(state?.streams) && types.isSet(state.pendingStreams)
    ? (state as StreamTables)
    : undefined;
}

/**
 * After each frame of a flowing stream, Node queues a task to ask for more, which HTTP/2 delivers without being asked.
 * This says that one is queued already, as Node does itself for a stream that has not been read yet.
 */
export function skipReadAhead(stream: Http2Stream): void {
  const { _readableState: state } = stream as { _readableState?: { readingMore: boolean } };
  if (state) state.readingMore = true;
}

/**
 * Lets V8's quick collections free a finished call. Otherwise about 1 KB of each stays until a full collection,
 * which costs a fifth of a busy server's time and makes calls late.
 */
export function freeCallsEarly(session: Http2Session): void {
  const tables = streamTablesOf(session);
  let calls = 0;
  session.on("stream", (_stream, _headers, _flags, rawHeaders) => {
    freeValues(rawHeaders);
    if (!tables || ++calls < CALLS_BETWEEN_COPIES + tables.streams.size) return;
    calls = 0;
    renew(tables);
  });
}

/**
 * As entries come and go, V8 keeps replacing a map's storage. Once the map is in the old generation, so is each
 * replacement, and what a discarded one pointed to is kept until a full collection. A copy starts young again.
 */
function renew(tables: StreamTables): void {
  tables.streams = new Map(tables.streams);
  tables.pendingStreams = new Set(tables.pendingStreams);
}

/**
 * Each header's value holds memory outside the heap, which a full collection would free in its longest pause.
 * Looking a string up as a property makes V8 swap it for an equal one that it has, and free that memory now.
 */
function freeValues(rawHeaders: readonly string[]): void {
  // eslint-disable-next-line @typescript-eslint/no-meaningless-void-operator -- the look-up is the point
  for (let index = 1; index < rawHeaders.length; index += 2) void NO_PROPERTIES[rawHeaders[index]!];
}
