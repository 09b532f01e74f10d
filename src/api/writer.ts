import { BinaryWriter } from "@bufbuild/protobuf/wire";
import { Buffer } from "node:buffer";
import { writeText, writeVarint } from "../core/bytes.js";

const BUFFER_BYTES = 256 * 1024;
/** Up to this, a loop copies in less time than `Buffer.copy` takes to start. */
const SHORT_BYTES = 64;
const MAX_VARINT_BYTES = 10;

/**
 * Writes for the generated encoders, into one buffer that it keeps. It replaces the methods that Weir's
 * own messages use with ones that check no argument and make no BigInt; the rest go through the library.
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

  override int64(value: string | number | bigint): this {
    return typeof value === "number" && value >= 0 ? this.varint(value) : this.byLibrary("int64", value);
  }

  override uint64(value: string | number | bigint): this {
    return this.byLibrary("uint64", value);
  }

  override double(value: number): this {
    return this.byLibrary("double", value);
  }

  override float(value: number): this {
    return this.byLibrary("float", value);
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

  private byLibrary(type: "int64" | "uint64" | "double" | "float", value: string | number | bigint): this {
    return this.raw(new BinaryWriter()[type](value as number).finish());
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
