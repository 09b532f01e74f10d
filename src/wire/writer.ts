import { BinaryWriter } from "@bufbuild/protobuf/wire";
import { writeText, writeVarint } from "../core/bytes.js";

const BUFFER_BYTES = 256 * 1024;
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
    this.at = this.forks.length = 0;
    return this;
  }

  /** A copy of what was written. */
  override finish(): Buffer<ArrayBuffer> {
    const message = Buffer.allocUnsafe(this.at);
    this.output.copy(message, 0, 0, this.at);
    return message;
  }

  override uint32(value: number): this {
    if (value > 0x7f) return this.varint(value);
    this.makeRoom(1);
    this.output[this.at++] = value;
    return this;
  }

  override bool(value: boolean): this {
    return this.uint32(value ? 1 : 0);
  }

  override int32(value: number): this {
    return this.int64(value);
  }

  override int64(value: string | number | bigint): this {
    return typeof value === "number" && value >= 0 ? this.uint32(value) : this.byLibrary("int64", value);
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
    this.forks.push(this.at);
    return this.uint32(0);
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
