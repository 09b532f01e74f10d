import { expect, it } from "vitest";
import { rateLimitHeaders } from "../../src/client/index.js";

const ALLOWED = { allowed: true, remaining: 0, retryAfterMs: 0, replenishAfterMs: 0 };

it.each([
  [100, 60_000, "q=100;w=60"],
  [5, 100, "q=50;w=1"],
  [1, 1, "q=1000;w=1"],
  [2, 300, "q=20;w=3"],
  [1, 1500, "q=2;w=3"],
  [1e15, 1, "q=999999999999999;w=1"],
])("states %d per %d ms as %s", (limit, windowMs, policy) => {
  expect(rateLimitHeaders({ ...ALLOWED, limit, windowMs })["RateLimit-Policy"]).toBe(`"default";${policy}`);
});

it("gives the wait for more quota as t, and the wait for the whole cost as Retry-After", () => {
  const spent = { ...ALLOWED, limit: 2, windowMs: 5000, replenishAfterMs: 1100 };
  expect(rateLimitHeaders(spent).RateLimit).toBe('"default";r=0;t=2');
  expect(rateLimitHeaders({ ...spent, allowed: false, retryAfterMs: 5000 })).toMatchObject({
    RateLimit: '"default";r=0;t=2',
    "Retry-After": "5",
  });
});

it("does not promise quota at once under a limit of zero", () => {
  const blocked = { ...ALLOWED, allowed: false, limit: 0, windowMs: 5000, retryAfterMs: 5000 };
  expect(rateLimitHeaders(blocked).RateLimit).toBe('"default";r=0;t=5');
});

it.each([
  ["monthly", '"monthly"'],
  ['a";r=9, "b\\', '"a%22;r=9, %22b%5C"'],
  ["täglich\r\n🙂 100%", '"t%C3%A4glich%0D%0A%F0%9F%99%82 100%25"'],
  ["\ud800", '"%EF%BF%BD"'],
])("shows the deciding rule %j as %s", (rule, shown) => {
  expect(rateLimitHeaders({ ...ALLOWED, limit: 1, windowMs: 1000, rule }).RateLimit).toBe(`${shown};r=0;t=0`);
});
