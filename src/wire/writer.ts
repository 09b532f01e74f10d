import { BinaryWriter } from "@bufbuild/protobuf/wire";

/** Writes for the generated encoders, without taking each `int64` through a BigInt. */
export class Writer extends BinaryWriter {
  override int64(value: string | number | bigint): this {
    if (typeof value !== "number" || value < 0 || value > Number.MAX_SAFE_INTEGER) return super.int64(value);
    if (value <= 0xffff_ffff) return this.uint32(value);
    // The low 28 bits make four varint bytes, each with its top bit set. The rest is a varint of its own.
    const low =
      (value & 0x7f) | ((value & 0x3f80) << 1) | ((value & 0x1fc000) << 2) | ((value & 0xfe00000) << 3);
    return this.sfixed32(low | 0x8080_8080).uint32(Math.floor(value / 2 ** 28));
  }
}
