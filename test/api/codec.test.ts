import {
  createFileRegistry,
  fromBinary,
  ScalarType,
  type DescField,
  type DescMessage,
} from "@bufbuild/protobuf";
import { BinaryReader, BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { FileDescriptorSetSchema } from "@bufbuild/protobuf/wkt";
import * as fc from "fast-check";
import { readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { AllowRequest } from "../../generated/weir/v1/rate_limiter.js";
import { decode, encode } from "../../src/api/codec.js";
import { Reader } from "../../src/api/reader.js";

/** Any in the range, and those at which a varint grows. */
const integers = (min: number, max: number) =>
  fc.oneof(
    fc.bigInt(BigInt(min), BigInt(max)).map(Number),
    fc
      .tuple(fc.nat(53), fc.integer({ min: -1, max: 1 }), fc.constantFrom(1, -1))
      .map(([bits, step, sign]) => Math.max(min, Math.min(max, sign * 2 ** bits + step))),
  );
const INT32 = integers(-(2 ** 31), 2 ** 31 - 1);
const UINT32 = integers(0, 2 ** 32 - 1);
const INT64 = integers(Number.MIN_SAFE_INTEGER, Number.MAX_SAFE_INTEGER);
const UINT64 = integers(0, Number.MAX_SAFE_INTEGER);

/** Each scalar type, by the name of its method on a reader and a writer: its wire type and its values. */
const SCALARS = {
  double: [WireType.Bit64, fc.double()],
  float: [WireType.Bit32, fc.float()],
  int32: [WireType.Varint, INT32],
  int64: [WireType.Varint, INT64],
  uint32: [WireType.Varint, UINT32],
  uint64: [WireType.Varint, UINT64],
  sint32: [WireType.Varint, INT32],
  sint64: [WireType.Varint, INT64],
  fixed32: [WireType.Bit32, UINT32],
  fixed64: [WireType.Bit64, UINT64],
  sfixed32: [WireType.Bit32, INT32],
  sfixed64: [WireType.Bit64, INT64],
  bool: [WireType.Varint, fc.boolean()],
  string: [
    WireType.LengthDelimited,
    fc.oneof(fc.string({ maxLength: 300, size: "max" }), fc.string({ unit: "binary" })),
  ],
  bytes: [
    WireType.LengthDelimited,
    fc.uint8Array({ maxLength: 300, size: "max" }).map((bytes) => Buffer.from(bytes)),
  ],
} as const;
type Scalar = keyof typeof SCALARS;

const scalarOf = (type: ScalarType) => ScalarType[type]!.toLowerCase() as Scalar;

describe.each(
  Object.values(ScalarType)
    .filter((type) => typeof type === "number")
    .map(scalarOf),
)("%s", (type) => {
  it("is written and read as the library does it", () => {
    const property = fc.property<[unknown[]]>(fc.array<unknown>(SCALARS[type][1]), (values) => {
      const write = (_: unknown, writer = new BinaryWriter()) =>
        values.reduce((nested: BinaryWriter, value) => nested[type](value as never), writer.fork()).join();
      const bytes = Buffer.from(write(values).finish());
      expect(encode({ encode: write }, values)).toEqual(bytes);

      // Generated code takes a 64-bit number through `toString`.
      const read = (reader: BinaryReader) => [reader.uint32(), ...values.map(() => `${reader[type]()}`)];
      expect(read(new Reader(bytes))).toEqual(read(new BinaryReader(bytes)));
    });
    fc.assert(property, { seed: 1, numRuns: 200 });
  });
});

const MAX_DEPTH = 3;

/** The bytes of any message of a type, made from its descriptor by the library's writer. */
function messages({ fields }: DescMessage, depth = 0): fc.Arbitrary<Buffer> {
  const times = (field: DescField) => (field.fieldKind === "list" || field.fieldKind === "map" ? 3 : 1);
  const each = fields.map((field) => fc.array(occurrences(field, depth), { maxLength: times(field) }));
  return fc.tuple(...each).map((parts) => Buffer.concat(parts.flat()));
}

function occurrences(field: DescField, depth: number): fc.Arbitrary<Uint8Array> {
  if (field.message && depth === MAX_DEPTH) return fc.constant(new Uint8Array());
  const value = (number: number) => {
    if (field.message) return tagged(number, "bytes", messages(field.message, depth + 1));
    return tagged(number, field.enum ? "int32" : scalarOf(field.scalar!));
  };
  if (field.fieldKind !== "map") return value(field.number);
  const entries = fc.tuple(tagged(1, scalarOf(field.mapKey)), value(2)).map((parts) => Buffer.concat(parts));
  return tagged(field.number, "bytes", entries);
}

function tagged(number: number, type: Scalar, values: fc.Arbitrary<unknown> = SCALARS[type][1]) {
  const [wireType] = SCALARS[type];
  return values.map((value) => {
    const writer = new BinaryWriter().tag(number, wireType);
    return writer[type](value as never).finish();
  });
}

const GENERATED = new URL("../../generated/", import.meta.url);
const registry = createFileRegistry(
  fromBinary(FileDescriptorSetSchema, readFileSync(new URL("descriptors.binpb", GENERATED))),
);

it.each(
  [...registry].filter((type) => type.kind === "message").map((type) => [type.typeName, type] as const),
)("reads and writes %s as the library does", async (_, type) => {
  const module = await import(/* @vite-ignore */ new URL(`${type.file.name}.ts`, GENERATED).href);
  const codec = module[type.typeName.slice(type.file.proto.package.length + 1).replaceAll(".", "_")];
  const property = fc.property(messages(type), (bytes) => {
    const message = codec.decode(bytes);
    expect(decode(codec, bytes)).toEqual(message);
    expect(encode(codec, message)).toEqual(Buffer.from(codec.encode(message).finish()));
  });
  fc.assert(property, { seed: 1, numRuns: 40 });
});

it("writes a message larger than the writer's buffer, and the next as if it had not been", () => {
  for (const key of ["k".repeat(1_000_000), "k"]) {
    const request = AllowRequest.create({ key, limit: 2 ** 40 });
    expect(encode(AllowRequest, request).equals(AllowRequest.encode(request).finish())).toBe(true);
  }
});

it("takes the bytes that the library takes, and calls the rest malformed", () => {
  const anyBytes = fc.array(fc.oneof(fc.constantFrom(0, 1, 2, 10, 24, 32, 0x80, 0xff), fc.nat(255)), {
    maxLength: 8,
  });
  const outcomes = { read: 0, malformed: 0 };
  const property = fc.property(
    anyBytes.map((bytes) => Buffer.from(bytes)),
    (bytes) => {
      const reader = new BinaryReader(bytes);
      let expected;
      try {
        expected = AllowRequest.decode(reader);
      } catch {
        // It stays unset.
      }
      if (!expected || reader.pos !== reader.len) {
        outcomes.malformed++;
        return void expect(() => decode(AllowRequest, bytes)).toThrow(
          expect.objectContaining({ reason: "MALFORMED_MESSAGE" }),
        );
      }
      outcomes.read++;
      // Where the library replaces bytes that are not UTF-8, Weir marks the whole text for validation.
      const marked = Object.entries(expected).map(([field, value]) => [
        field,
        String(value).includes("\ufffd") ? "\ud800" : value,
      ]);
      expect(decode(AllowRequest, bytes)).toEqual(Object.fromEntries(marked));
    },
  );
  fc.assert(property, { seed: 2, numRuns: 10_000 });
  expect(Math.min(outcomes.read, outcomes.malformed)).toBeGreaterThan(1000);
});
