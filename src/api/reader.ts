import { BinaryReader } from "@bufbuild/protobuf/wire";
import { isUtf8 } from "node:buffer";
import { MAX_MESSAGE_FIELDS } from "../core/bounds.js";

/** Stands for text that was not UTF-8. It is not well-formed, so validation refuses it. */
const NOT_UTF8 = "\ud800";
/** The last short string of each length. A batch repeats its namespace and policy, and they are made once. */
const RECENT: { readonly units: number[]; text: string | undefined }[] = Array.from(
  { length: 25 },
  (_, length) => ({
    units: Array.from({ length }, () => 0),
    text: "\0".repeat(length),
  }),
);

/**
 * Reads for the generated decoders, in a way that leaves every judgement to validation: an `int64` too
 * large for a number saturates, and bad UTF-8 is marked, where replacing it would make keys collide.
 */
export class Reader extends BinaryReader {
  /**
   * Generated code turns an `int64` into a number with `Number(value.toString())`. Handing it this, in
   * place of a BigInt, spares two conversions for each field.
   */
  private readonly integer = {
    value: 0,
    toString(): number {
      return this.value;
    },
  };

  private readonly longUint32: () => number;
  declare len: number;
  /** Generated code would add this on first use, and readers of two shapes are slower to read from. */
  protected readonly __tsProtoDecodeDepth = 0;

  constructor(
    private readonly buffer: Buffer,
    private fieldsLeft = MAX_MESSAGE_FIELDS,
  ) {
    super(buffer);
    // The library gives each reader its own `uint32`, so there is no method to override.
    this.longUint32 = this.uint32;
    // eslint-disable-next-line @typescript-eslint/unbound-method -- it is called on this reader
    this.uint32 = this.countedUint32;
  }

  /** Starts again, on a copy of a message that fits in this reader's own buffer. */
  load(message: Buffer): this {
    this.buffer.set(message);
    this.pos = 0;
    this.len = message.length;
    this.fieldsLeft = MAX_MESSAGE_FIELDS;
    return this;
  }

  /** Passing over an unknown field costs about as much as reading ten. */
  override skip(...field: Parameters<BinaryReader["skip"]>): Uint8Array {
    this.spend(10);
    return super.skip(...field);
  }

  override int64(): bigint {
    const { buffer } = this;
    const start = this.pos;
    let value = 0;
    for (let at = start, scale = 1; at < start + 7 && at < this.len; scale *= 128) {
      const byte = buffer[at++]!;
      value += (byte & 0x7f) * scale;
      if (byte < 0x80) {
        this.pos = at;
        return this.asInt64(value);
      }
    }
    const most = Number.MAX_SAFE_INTEGER;
    return this.asInt64(Math.max(-most, Math.min(most, Number(super.int64()))));
  }

  override uint64(): bigint {
    return this.asInt64(Math.min(Number.MAX_SAFE_INTEGER, Number(super.uint64())));
  }

  override string(): string {
    const length = this.uint32();
    const start = this.pos;
    this.pos += length;
    if (this.pos > this.len) throw new RangeError("premature EOF");
    return (length < RECENT.length ? this.ascii(start, length) : undefined) ?? this.utf8(start);
  }

  /** Every field starts with one of these, so this is where a message of millions of them is stopped. */
  private countedUint32(): number {
    this.spend(1);
    const byte = this.pos < this.len ? this.buffer[this.pos]! : 0x80;
    if (byte >= 0x80) return this.longUint32();
    this.pos++;
    return byte;
  }

  private spend(fields: number): void {
    if ((this.fieldsLeft -= fields) < 0) throw new RangeError("it has more fields than any valid message");
  }

  /** Short ASCII is put together here in less time than a native call takes. */
  private ascii(start: number, length: number): string | undefined {
    const { buffer } = this;
    const recent = RECENT[length]!;
    const { units } = recent;
    let bits = 0;
    let changes = 0;
    for (let index = 0; index < length; index++) {
      const byte = buffer[start + index]!;
      bits |= byte;
      changes |= byte ^ units[index]!;
      units[index] = byte;
    }
    if (changes !== 0) recent.text = bits < 0x80 ? String.fromCharCode(...units) : undefined;
    return recent.text;
  }

  private utf8(start: number): string {
    const text = this.buffer.toString("utf8", start, this.pos);
    return text.includes("\ufffd") && !isUtf8(this.buffer.subarray(start, this.pos)) ? NOT_UTF8 : text;
  }

  private asInt64(value: number): bigint {
    this.integer.value = value;
    return this.integer as unknown as bigint;
  }
}
