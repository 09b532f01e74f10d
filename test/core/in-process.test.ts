import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import { HitCounter, RateLimiter } from "../../src/index.js";

/** Runs a case in the form: operations = ["RateLimiter", "allow", ...], arguments = [[3, 10], [1], ...]. */
function run(operations: string[], args: number[][]) {
  const [limit, window] = args[0]!;
  const subject = operations[0] === "HitCounter" ? new HitCounter() : new RateLimiter(limit!, window!);
  return operations.map((name, index) =>
    index === 0 ? null : (Reflect.apply(Reflect.get(subject, name), subject, args[index]!) ?? null),
  );
}

const allowAt = (limit: number, window: number, times: number[]) =>
  run(["RateLimiter", ...times.map(() => "allow")], [[limit, window], ...times.map((time) => [time])]);

const ascending = (mostStep: number) =>
  fc.array(fc.nat(mostStep), { maxLength: 300, size: "max" }).map((steps) => {
    let time = 0;
    return steps.map((step) => (time += step % 3 === 0 ? 0 : step));
  });

describe("HitCounter", () => {
  it("counts the last 300 seconds", () => {
    expect(
      run(["HitCounter", "hit", "hit", "hit", "getHits", "getHits"], [[], [1], [1], [300], [300], [301]]),
    ).toEqual([null, null, null, null, 3, 1]);
  });

  it("takes 100,000 calls up to second 10^9", () => {
    const times = Array.from({ length: 100_000 }, (_, index) => [1e9 - 999 + Math.floor(index / 100)]);
    const results = run(["HitCounter", ...times.map(() => "hit"), "getHits"], [[], ...times, [1e9]]);
    expect(results.at(-1)).toBe(30_000);
  });

  it("holds a million hits in one second without growing", () => {
    const counter = new HitCounter();
    const before = process.memoryUsage().arrayBuffers;
    for (let hit = 0; hit < 1e6; hit++) counter.hit(7);
    expect(counter.getHits(306)).toBe(1e6);
    expect(process.memoryUsage().arrayBuffers - before).toBeLessThan(100_000);
  });

  it("refuses milliseconds", () => {
    expect(() => new HitCounter().hit(Date.now())).toThrow(/seconds, not milliseconds/);
  });

  it("agrees with a list", () => {
    const property = fc.property(ascending(90), (times) => {
      const counter = new HitCounter();
      times.forEach((time, index) => {
        counter.hit(time);
        expect(counter.getHits(time)).toBe(
          times.slice(0, index + 1).filter((hit) => hit >= time - 299).length,
        );
      });
    });
    fc.assert(property, { seed: 1 });
  });
});

describe("RateLimiter", () => {
  it("slides its window", () => {
    expect(allowAt(3, 10, [1, 2, 3, 4, 11, 12, 13, 13])).toEqual([
      null,
      true,
      true,
      true,
      false,
      true,
      true,
      true,
      false,
    ]);
    expect(allowAt(2, 10, [0, 1, 2, 3, 10, 11, 12])).toEqual([
      null,
      true,
      true,
      false,
      false,
      true,
      true,
      false,
    ]);
  });

  it("is exact at limit 10^4 and window 10^9, over 10^5 calls from 0 to 10^9", () => {
    const times = [...Array.from({ length: 99_998 }, (_, index) => index * 10_000), 1e9, 1e9];
    const expected = times.map((_, index) => index < 10_000 || index === 99_998);
    expect(allowAt(1e4, 1e9, times)).toEqual([null, ...expected]);
  });

  it("takes 10^5 calls at one timestamp", () => {
    expect(allowAt(1e4, 1, Array(1e5).fill(1e9)).filter(Boolean)).toHaveLength(1e4);
  });

  it("agrees with a list, whatever the width of its times", () => {
    const scales = fc.constantFrom(1, 1500, 1e5, 1e8, 1e10);
    const property = fc.property(
      fc.nat(40),
      fc.integer({ min: 1, max: 99 }),
      scales,
      ascending(9),
      (limit, size, scale, steps) => {
        const times = steps.map((step) => step * scale);
        const admitted: number[] = [];
        const expected = times.map(
          (time) =>
            admitted.filter((at) => at > time - size * scale).length < limit && admitted.push(time) > 0,
        );
        expect(allowAt(limit, size * scale, times)).toEqual([null, ...expected]);
      },
    );
    fc.assert(property, { seed: 2, numRuns: 300 });
  });
});

it("throws when time goes back or a number is no integer, and changes nothing", () => {
  const limiter = new RateLimiter(2, 10);
  const counter = new HitCounter();
  limiter.allow(5);
  counter.hit(5);
  for (const time of [4, -1, 5.5, NaN, Infinity]) {
    expect(() => limiter.allow(time)).toThrow(RangeError);
    expect(() => counter.hit(time)).toThrow(RangeError);
    expect(() => counter.getHits(time)).toThrow(RangeError);
  }
  expect([limiter.allow(5), limiter.allow(5), counter.getHits(5)]).toEqual([true, false, 1]);
  expect(() => new RateLimiter(1, 0)).toThrow(/window must be an integer from 1/);
});
