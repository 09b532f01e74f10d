import { BinaryWriter } from "@bufbuild/protobuf/wire";
import { Buffer } from "node:buffer";
import { writeText, writeVarint } from "../core/bytes.js";

/** Before each gRPC message: a byte that says whether it is compressed, and its length. */
export const PREFIX_BYTES = 5;

const BUFFER_BYTES = 256 * 1024;
/** Up to this, a loop copies in less time than `Buffer.copy` takes to start. */
const SHORT_BYTES = 64;
const MAX_VARINT_BYTES = 10;

type Int64 = string | number | bigint;
/** The types that Weir's busy messages lack, and a negative `int64`. */
type Rare = "int64" | "uint64" | "sint64" | "fixed64" | "sfixed64" | "fixed32" | "sfixed32" | "float";

const LIBRARY = new BinaryWriter();

/**
 * Writes for the generated encoders, into one buffer that it keeps, with no check of an argument and no
 * BigInt. Every method that would touch the library's own buffer is replaced, or its value would be lost.
 */
export class Writer extends BinaryWriter {
  private output = Buffer.allocUnsafeSlow(BUFFER_BYTES);
  private at = 0;
  private readonly forks: number[] = [];

  reset(): this {
    if (this.output.length > BUFFER_BYTES) this.output = Buffer.allocUnsafeSlow(BUFFER_BYTES);
    this.at = 0;
    while (this.forks.length > 0) this.forks.pop();
    return this;
  }

  /** A copy of what was written. */
  override finish(): Buffer<ArrayBuffer> {
    const { output, at } = this;
    const message = Buffer.allocUnsafe(at);
    if (at > SHORT_BYTES) output.copy(message, 0, 0, at);
    else for (let index = 0; index < at; index++) message[index] = output[index]!;
    return message;
  }

  /** Mostly a tag, and short enough to be inlined for each. */
  override uint32(value: number): this {
    if (value > 0x7f || this.at === this.output.length) return this.varint(value);
    this.output[this.at++] = value;
    return this;
  }

  override bool(value: boolean): this {
    return this.varint(value ? 1 : 0);
  }

  override int32(value: number): this {
    return this.int64(value);
  }

  override int64(value: Int64): this {
    return typeof value === "number" && value >= 0 ? this.varint(value) : this.byLibrary("int64", value);
  }

  override uint64(value: Int64): this {
    return this.byLibrary("uint64", value);
  }

  override sint64(value: Int64): this {
    return this.byLibrary("sint64", value);
  }

  override fixed64(value: Int64): this {
    return this.byLibrary("fixed64", value);
  }

  override sfixed64(value: Int64): this {
    return this.byLibrary("sfixed64", value);
  }

  override fixed32(value: number): this {
    return this.byLibrary("fixed32", value);
  }

  override sfixed32(value: number): this {
    return this.byLibrary("sfixed32", value);
  }

  override float(value: number): this {
    return this.byLibrary("float", value);
  }

  override double(value: number): this {
    this.makeRoom(8);
    this.at = this.output.writeDoubleLE(value, this.at);
    return this;
  }

  override raw(chunk: Uint8Array): this {
    this.makeRoom(chunk.length);
    this.output.set(chunk, this.at);
    this.at += chunk.length;
    return this;
  }

  override string(text: string): this {
    this.fork().makeRoom(3 * text.length);
    this.at += writeText(text, this.output, this.at);
    return this.join();
  }

  /** Leaves one byte for the length, which is nearly always enough. */
  override fork(): this {
    this.makeRoom(1);
    this.forks.push(this.at++);
    return this;
  }

  override join(): this {
    const start = this.forks.pop()!;
    const length = this.at - start - 1;
    if (length <= 0x7f) {
      this.output[start] = length;
      return this;
    }
    const lengthBytes = Math.ceil((32 - Math.clz32(length)) / 7);
    this.makeRoom(lengthBytes);
    this.output.copyWithin(start + lengthBytes, start + 1, this.at);
    this.at = writeVarint(length, this.output, start) + length;
    return this;
  }

  /** Leaves room for gRPC's prefix, and returns where that is. */
  beginFrame(): number {
    this.makeRoom(PREFIX_BYTES);
    this.at += PREFIX_BYTES;
    return this.at - PREFIX_BYTES;
  }

  endFrame(start: number): void {
    this.output[start] = 0;
    this.output.writeUInt32BE(this.at - start - PREFIX_BYTES, start + 1);
  }

  private byLibrary(type: Rare, value: Int64): this {
    return this.raw(LIBRARY[type](value as number).finish());
  }

  private varint(value: number): this {
    this.makeRoom(MAX_VARINT_BYTES);
    this.at = writeVarint(value, this.output, this.at);
    return this;
  }

  private makeRoom(needed: number): void {
    if (this.at + needed > this.output.length) this.grow(needed);
  }

  private grow(needed: number): void {
    this.output = Buffer.concat([this.output], 2 * this.at + needed);
  }
}
