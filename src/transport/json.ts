// Protobuf's JSON mapping. JSON is turned into protobuf's bytes and back, so that an endpoint decodes,
// bounds and validates a request in one way, whichever transport brought it.
import {
  createFileRegistry,
  fromBinary,
  fromJsonString,
  toBinary,
  toJsonString,
  type DescMessage,
  type DescMethod,
} from "@bufbuild/protobuf";
import { FileDescriptorSetSchema } from "@bufbuild/protobuf/wkt";
import { isUtf8 } from "node:buffer";
import { MAX_BATCH_ITEMS, MAX_MESSAGE_FIELDS } from "../core/bounds.js";
import { messageOf, WeirError } from "../core/errors.js";
import { readDescriptors } from "./reflection.js";

const MAX_DEPTH = 100;
/** Of the library's complaint, which may repeat a name of any length. */
const MAX_COMPLAINT_LENGTH = 300;
const [QUOTE, BACKSLASH, COMMA, OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT] = Buffer.from('"\\,[]{}');

/** Every unary RPC that Weir's protos declare, by its path. */
export function unaryMethods(): Map<string, DescMethod> {
  const set = fromBinary(FileDescriptorSetSchema, readDescriptors());
  // The comments would only make the heap larger.
  for (const file of set.file) delete file.sourceCodeInfo;
  return new Map(
    [...createFileRegistry(set).files]
      .flatMap(({ services }) => services.flatMap(({ methods }) => methods))
      .filter(({ methodKind }) => methodKind === "unary")
      .map((method) => [`/${method.parent.typeName}/${method.name}`, method]),
  );
}

/** Throws a WeirError unless `json` is such a message, with no unknown or repeated field. */
export function jsonToBinary(type: DescMessage, json: Buffer): Buffer {
  if (!isUtf8(json)) throw malformed("the body is not valid UTF-8");
  if (json.length > 2 * MAX_BATCH_ITEMS) checkShape(json);
  try {
    const bytes = toBinary(type, fromJsonString(type, json.toString()));
    return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  } catch (error) {
    throw malformed(messageOf(error).slice(0, MAX_COMPLAINT_LENGTH));
  }
}

export function binaryToJson(type: DescMessage, bytes: Buffer): string {
  return toJsonString(type, fromBinary(type, bytes));
}

/**
 * Parsing a million tiny values would stall every other call, so they are counted first: `count` is the items
 * of the list or object being read, and `total` is all strings, lists and objects. Syntax is left to the parser.
 */
function checkShape(json: Buffer): void {
  const outerCounts: number[] = [];
  let count = 0;
  let total = 0;
  for (let at = 0; at < json.length && total <= MAX_MESSAGE_FIELDS; at++) {
    const byte = json[at];
    if (byte === QUOTE) {
      while (++at < json.length && json[at] !== QUOTE) if (json[at] === BACKSLASH) at++;
      total++;
    } else if (byte === OPEN_LIST || byte === OPEN_OBJECT) {
      if (outerCounts.push(count) > MAX_DEPTH) throw malformed(`the JSON is nested over ${MAX_DEPTH} deep`);
      count = 1;
      total++;
    } else if (byte === CLOSE_LIST || byte === CLOSE_OBJECT) {
      count = outerCounts.pop() ?? 0;
    } else if (byte === COMMA && ++count > MAX_BATCH_ITEMS) {
      throw new WeirError(
        "BATCH_TOO_LARGE",
        `a list or an object has more than ${MAX_BATCH_ITEMS} items, the most allowed`,
      );
    }
  }
  if (total > MAX_MESSAGE_FIELDS) throw malformed("the JSON has more fields than any valid message");
}

function malformed(message: string): WeirError {
  return new WeirError("MALFORMED_MESSAGE", message);
}
