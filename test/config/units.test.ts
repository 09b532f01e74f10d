import { expect, it } from "vitest";
import { parseAddress } from "../../src/config/address.js";
import { parseDuration, parsePeriod, parseRuleWindow, parseSize } from "../../src/config/units.js";

it("reads durations as people type them", () => {
  const texts = ["250ms", "90s", "1h", " 1 Hour ", "1h30m", "1H 30 min", "1.5h", "0.07s", "7d"];
  expect(texts.map(parseDuration)).toEqual([250, 90_000, 3.6e6, 3.6e6, 5.4e6, 5.4e6, 5.4e6, 70, 604_800_000]);
  expect(() => parseDuration("60")).toThrow('"60" has no unit');
  for (const text of ["", "h", "1h30", "-1s", "0.5ms", "1,5h", "1 month"]) {
    expect(() => parseDuration(text)).toThrow(RangeError);
  }
});

it("does not guess whether M is minutes or months", () => {
  for (const text of ["1M", " 3 M", "1.5M", "1M15D", "30s1M", "1d1M", "1w 2 M", "1h30s12M"]) {
    expect(() => parseDuration(text)).toThrow(/could mean minutes or months/);
  }
  expect(["1m", "1MIN", "1 Minute", "5MS", "1H30M"].map(parseDuration)).toEqual([6e4, 6e4, 6e4, 5, 5.4e6]);
});

it("points from a window that is a stretch of the calendar to the period", () => {
  const meant = {
    month: ["1 month", "1M", "3 Months", "1mo", "month", "Monthly"],
    year: ["1 year", "1y", "1Y", "annual"],
    day: ["day", "daily"],
  };
  for (const [period, texts] of Object.entries(meant)) {
    for (const text of texts) expect(() => parseRuleWindow(text, "--period")).toThrow(`--period ${period} `);
  }
  expect(() => parseRuleWindow("400 days", "--period")).toThrow(/^"400 days" must be from 1ms to 366d$/);
  expect(parseRuleWindow("1 day", "--period")).toBe(86_400_000);
});

it("reads periods as people type them", () => {
  for (const text of ["month", " Month ", "MONTHLY", "1 month", "PERIOD_MONTH"]) {
    expect(parsePeriod(text)).toBe("month");
  }
  expect(["daily", "Hourly", "annually"].map(parsePeriod)).toEqual(["day", "hour", "year"]);
  for (const text of ["", "m", "quarter", "constructor"]) expect(() => parsePeriod(text)).toThrow(/or year$/);
  for (const text of ["30d", "1m", "1M", "3 months", "12 hours"]) {
    expect(() => parsePeriod(text)).toThrow("give a window instead");
  }
});

it("reads sizes", () => {
  expect(["1024", "2GiB", "2 gib", "512Mi", "1.5MB"].map(parseSize)).toEqual([
    1024,
    2 ** 31,
    2 ** 31,
    2 ** 29,
    1.5e6,
  ]);
  expect(["4.1MB", "8.2GB", "2.01kb"].map(parseSize)).toEqual([4.1e6, 8.2e9, 2010]);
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
