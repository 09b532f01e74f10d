import { Http2Connection, uint32 } from "./http2.js";
import { reassemble } from "./link.js";
import type { Rule } from "./load.js";
import type { Listener, Protocol, Shape } from "./protocol.js";
import { Template, type Slot } from "./template.js";

/** Before each message: a byte that says it is not compressed, and its length. */
const PREFIX_BYTES = 5;

/** Protobuf tags: fields 1 and 2 as varints, and field 1 as a message. */
const FIRST_NUMBER_TAG = 0x08;
export const SECOND_NUMBER_TAG = 0x10;
const FIRST_MESSAGE_TAG = 0x0a;

/** Scores the protobuf message between two offsets. */
export type Score = (bytes: Buffer, start: number, end: number) => number;

export interface Method {
  readonly path: string;
  readonly isStream?: boolean;
  readonly encode: (rule: Rule) => Uint8Array;
  readonly slots?: readonly Slot[] | undefined;
  readonly score: Score;
}

export function templateOf(method: Method, rule: Rule): Template {
  const message = method.encode(rule);
  return new Template(Buffer.concat([Buffer.alloc(1), uint32(message.length), message]), method.slots);
}

export function grpc(shape: Shape, method: Method): Protocol {
  return {
    ...shape,
    method,
    async connect(port, rule, listener) {
      const template = templateOf(method, rule);
      const connection = new Http2Connection(port, method.path, (error) => listener.fail(error));
      await connection.link.connected;
      const send = (method.isStream ? streamSender : unarySender)(connection, method.score, listener);
      return {
        send: (idAt, first) => send(template.fill(idAt, first)),
        close: () => connection.link.close(),
      };
    },
  };
}

type Send = (message: Buffer) => void;

function streamSender(connection: Http2Connection, score: Score, listener: Listener): Send {
  const stream = connection.open({
    data: messageReader(score, (value) => listener.reply(value)),
    end: () => listener.fail(new Error("the server ended the stream")),
  });
  return (message) => connection.write(stream, message, false);
}

/** A call is done when its trailers come. One that failed has brought no message. */
function unarySender(connection: Http2Connection, score: Score, listener: Listener): Send {
  return (message) => {
    let result = NaN;
    const stream = connection.open({
      data: messageReader(score, (value) => (result = value)),
      end: () => listener.reply(result),
    });
    connection.write(stream, message, true);
  };
}

export function messageReader(score: Score, take: (score: number) => void): (chunk: Buffer) => void {
  return reassemble((bytes) => {
    let at = 0;
    while (at + PREFIX_BYTES <= bytes.length) {
      const end = at + PREFIX_BYTES + bytes.readUInt32BE(at + 1);
      if (end > bytes.length) break;
      take(score(bytes, at + PREFIX_BYTES, end));
      at = end;
    }
    return at;
  });
}

/** Field 1, where a message starts with it as a number; else NaN. */
export const firstNumber: Score = (bytes, start, end) =>
  start < end && bytes[start] === FIRST_NUMBER_TAG ? readVarint(bytes, start + 1) : NaN;

/** Adds up a batch whose field 1 should repeat `items` times. */
export function sumOfItems(items: number, score: Score): Score {
  return (bytes, start, end) => {
    let sum = 0;
    let count = 0;
    for (let at = start; at < end && bytes[at++] === FIRST_MESSAGE_TAG; count++) {
      const length = readVarint(bytes, at);
      while (bytes[at++]! > 0x7f);
      sum += score(bytes, at, (at += length));
    }
    return count === items ? sum : NaN;
  };
}

function readVarint(bytes: Buffer, at: number): number {
  const byte = bytes[at]!;
  return byte > 0x7f ? (byte & 0x7f) + 128 * readVarint(bytes, at + 1) : byte;
}
