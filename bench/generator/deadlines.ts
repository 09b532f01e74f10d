import { setImmediate as nextTurn } from "node:timers/promises";
import { afterTrial } from "../harness/trial.js";
import { messageReader, templateOf, type Method } from "./grpc.js";
import { GoAway, Http2Connection } from "./http2.js";
import type { Load } from "./load.js";

export interface Offer {
  readonly connections: number;
  readonly perSecond: number;
  readonly seconds: number;
  readonly timeoutMs: number;
}

interface Call {
  readonly index: number;
  readonly lane: Lane;
  /** Set while the server has it. */
  cancel?: (() => void) | undefined;
  isOver: boolean;
  wasRefused: boolean;
}

interface Lane {
  connection: Http2Connection;
  /** Calls that wait for the server to allow another, oldest first. */
  readonly waiting: Call[];
}

/**
 * Makes unary calls on a schedule, whatever the server does, and returns how many got an answer in time.
 *
 * It behaves as gRPC's clients do. A deadline runs from when the call was due. A call waits in line while its
 * connection is full, and then still says that it has its whole timeout. At its deadline it is cancelled.
 * If the server refuses its stream, it is sent once more. After a GOAWAY it takes a new connection.
 */
export async function offer(port: number, method: Method, load: Load, terms: Offer): Promise<number> {
  const { connections, perSecond, seconds, timeoutMs } = terms;
  const template = templateOf(method, load);
  let failure: Error | undefined;
  const connect = (index: number): Http2Connection => {
    const fail = (error: Error): void => {
      if (lanes[index]!.connection !== connection) return;
      if (error instanceof GoAway) lanes[index]!.connection = connect(index);
      else failure ??= error;
    };
    const connection = new Http2Connection(port, method.path, fail, timeoutMs);
    afterTrial(() => connection.link.close());
    return connection;
  };
  const lanes = Array.from({ length: connections }, (_, index): Lane => ({
    connection: connect(index),
    waiting: [],
  }));
  await Promise.all(lanes.map(({ connection }) => connection.link.connected));

  const startedAt = performance.now();
  const dueAt = (index: number): number => startedAt + (1000 * index) / perSecond;
  let inTime = 0;

  const send = (call: Call): void => {
    const { connection, waiting } = call.lane;
    let score = NaN;
    const stream = connection.open({
      data: messageReader(method.score, (value) => (score = value)),
      end(isRefused) {
        call.cancel = undefined;
        if (isRefused && !call.wasRefused) waiting.push(call);
        call.wasRefused = isRefused;
        if (!Number.isNaN(score) && performance.now() <= dueAt(call.index) + timeoutMs) inTime++;
      },
    });
    call.cancel = () => connection.cancel(stream);
    connection.write(stream, template.fill(load.idAt, call.index), true);
  };

  const total = Math.round(perSecond * seconds);
  const calls = new Map<number, Call>();
  for (let made = 0, expired = 0; expired < total; await nextTurn()) {
    if (failure) throw failure;
    const now = performance.now();
    for (; made < total && dueAt(made) <= now; made++) {
      const call = { index: made, lane: lanes[made % connections]!, isOver: false, wasRefused: false };
      calls.set(made, call);
      call.lane.waiting.push(call);
    }
    for (; expired < made && dueAt(expired) + timeoutMs <= now; calls.delete(expired++)) {
      const call = calls.get(expired)!;
      call.isOver = true;
      call.cancel?.();
    }
    for (const { connection, waiting } of lanes) {
      while (waiting[0] && (waiting[0].isOver || connection.hasRoom)) {
        const call = waiting.shift()!;
        if (!call.isOver) send(call);
      }
    }
  }
  return inTime;
}
