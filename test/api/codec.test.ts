import fc from "fast-check";
import { expect, it } from "vitest";
import { AllowBatchRequest, AllowRequest } from "../../generated/weir/v1/rate_limiter.js";
import { decode, decodeBatch, encode } from "../../src/api/codec.js";

const integers = fc.oneof(
  fc.maxSafeInteger(),
  fc.tuple(fc.nat(52), fc.integer({ min: -1, max: 1 })).map(([bits, step]) => 2 ** bits + step),
);
const text = fc.oneof(fc.string({ maxLength: 300, size: "max" }), fc.string({ unit: "binary" }));

it("writes and reads the same bytes as the library does", () => {
  const requests = fc.array(
    fc.record({ key: text, namespace: text, limit: integers, windowMs: integers, shadow: fc.boolean() }),
  );
  const property = fc.property(requests, (requests) => {
    const batch = AllowBatchRequest.create({ requests });
    const bytes = Buffer.from(AllowBatchRequest.encode(batch).finish());
    expect(encode(AllowBatchRequest, batch).equals(bytes)).toBe(true);
    expect(decodeBatch(AllowBatchRequest, bytes)).toEqual(batch);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

it("reads any bytes as the library does, or calls them malformed", () => {
  const bytes = fc.array(fc.oneof(fc.constantFrom(0, 1, 2, 10, 24, 32, 0x80, 0xff), fc.nat(255)), {
    maxLength: 12,
  });
  const property = fc.property(bytes, (bytes) => {
    let request;
    try {
      request = decode(AllowRequest, Buffer.from(bytes));
    } catch (error) {
      return void expect(error).toMatchObject({ reason: "MALFORMED_MESSAGE" });
    }
    const isMarked = Object.values(request).some((value) =>
      typeof value === "string" ? !value.isWellFormed() : Math.abs(value) === Number.MAX_SAFE_INTEGER,
    );
    if (!isMarked) expect(request).toEqual(AllowRequest.decode(Buffer.from(bytes)));
  });
  fc.assert(property, { seed: 2, numRuns: 10_000 });
});
