import type { BinaryReader, BinaryWriter } from "@bufbuild/protobuf/wire";
import { MAX_BATCH_ITEMS, MAX_MESSAGE_BYTES } from "../core/bounds.js";
import { messageOf, WeirError } from "../core/errors.js";
import { Reader } from "./reader.js";
import { Writer } from "./writer.js";

/** A generated message type. */
export interface Codec<Message> {
  encode(message: Message, writer?: BinaryWriter): BinaryWriter;
  decode(input: BinaryReader): Message;
}

/** Copying this much takes less time than making a reader does. */
const SHORT_BYTES = 1024;
const INTERNAL = 13;

const writer = new Writer();
const shortReader = new Reader(Buffer.alloc(SHORT_BYTES));

export function encode<Message>(codec: Pick<Codec<Message>, "encode">, message: Message): Buffer {
  codec.encode(message, writer.reset());
  return writer.finish();
}

/** Messages as gRPC sends them, each behind its prefix, in one buffer. */
export function encodeFrames<Message>(
  codec: Pick<Codec<Message>, "encode">,
  messages: readonly Message[],
): Buffer {
  writer.reset();
  for (const message of messages) {
    const start = writer.beginFrame();
    codec.encode(message, writer);
    writer.endFrame(start);
  }
  return writer.finish();
}

/** Writes a message as the value of a `bytes` field. Encoding it apart first would cost a buffer and a copy. */
export function writeAsBytes<Message>(
  field: number,
  codec: Pick<Codec<Message>, "encode">,
  message: Message,
  into: BinaryWriter,
): BinaryWriter {
  return codec.encode(message, into.uint32((field << 3) | 2).fork()).join();
}

/** Throws MALFORMED_MESSAGE unless all of `bytes` is such a message, with at most `maxFields`. */
export function decode<Message>(
  codec: Pick<Codec<Message>, "decode">,
  bytes: Buffer,
  maxFields?: number,
): Message {
  try {
    const reader = bytes.length <= SHORT_BYTES ? shortReader.load(bytes) : new Reader(bytes, maxFields);
    const message = codec.decode(reader);
    if (reader.pos !== reader.len) throw new RangeError(`a bad tag before byte ${reader.pos}`);
    return message;
  } catch (error) {
    throw malformed(error);
  }
}

export function malformed(cause: unknown): WeirError {
  return new WeirError("MALFORMED_MESSAGE", `the message is not valid protobuf: ${messageOf(cause)}`);
}

/** The other side broke gRPC's own rules, for which gRPC prescribes the code INTERNAL. */
export function protocolError(message: string): WeirError {
  return new WeirError("MALFORMED_MESSAGE", message, INTERNAL);
}

export function messageTooLarge(size: string): WeirError {
  return new WeirError(
    "MESSAGE_TOO_LARGE",
    `a message may have up to ${MAX_MESSAGE_BYTES} bytes, and this one ${size}`,
  );
}

/** Decodes a message that has its items in field `field`, but builds none if there are too many. */
export function decodeBatch<Message>(codec: Codec<Message>, bytes: Buffer, field = 1): Message {
  const couldBeTooMany = bytes.length > 2 * MAX_BATCH_ITEMS;
  if (couldBeTooMany && decode({ decode: (reader) => hasTooMany(reader, field) }, bytes)) {
    throw new WeirError(
      "BATCH_TOO_LARGE",
      `the batch has more than ${MAX_BATCH_ITEMS} items, the most allowed`,
    );
  }
  return decode(codec, bytes);
}

function hasTooMany(reader: BinaryReader, field: number): boolean {
  let items = 0;
  while (reader.pos < reader.len && items <= MAX_BATCH_ITEMS) {
    const tag = reader.uint32();
    if (tag === ((field << 3) | 2)) {
      const length = reader.uint32();
      reader.pos += length;
      items++;
    } else {
      // eslint-disable-next-line @typescript-eslint/no-unsafe-enum-assignment -- a tag ends in its wire type
      reader.skip(tag & 7);
    }
  }
  reader.pos = reader.len;
  return items > MAX_BATCH_ITEMS;
}
