import { expect, it } from "vitest";
import { parseAddress } from "../../src/config/address.js";
import { parseDuration, parseSize } from "../../src/config/units.js";

it("reads durations as people type them", () => {
  const texts = ["250ms", "90s", "1h", " 1 Hour ", "1h30m", "1H 30 min", "1.5h", "0.07s", "7d"];
  expect(texts.map(parseDuration)).toEqual([250, 90_000, 3.6e6, 3.6e6, 5.4e6, 5.4e6, 5.4e6, 70, 604_800_000]);
  expect(() => parseDuration("60")).toThrow('"60" has no unit');
  for (const text of ["", "h", "1h30", "-1s", "0.5ms", "1,5h", "1 month"]) {
    expect(() => parseDuration(text)).toThrow(RangeError);
  }
});

it("does not guess whether M is minutes or months", () => {
  for (const text of ["1M", " 3 M", "1.5M", "1M15D"]) {
    expect(() => parseDuration(text)).toThrow(/could mean minutes or months/);
  }
  expect(["1m", "1MIN", "1 Minute", "5MS", "1H30M"].map(parseDuration)).toEqual([6e4, 6e4, 6e4, 5, 5.4e6]);
});

it("reads sizes", () => {
  expect(["1024", "2GiB", "2 gib", "512Mi", "1.5MB"].map(parseSize)).toEqual([
    1024,
    2 ** 31,
    2 ** 31,
    2 ** 29,
    1.5e6,
  ]);
  for (const text of ["", "GiB", "1 000", "1,5GB", "2 GiB 3"]) {
    expect(() => parseSize(text)).toThrow(RangeError);
  }
});

it("reads addresses", () => {
  expect(["localhost:1", "[::1]:65535"].map(parseAddress)).toEqual([
    { host: "localhost", port: 1 },
    { host: "::1", port: 65535 },
  ]);
  for (const text of ["50051", ":50051", "::1:80", "a:65536"]) {
    expect(() => parseAddress(text)).toThrow(/HOST:PORT/);
  }
});
