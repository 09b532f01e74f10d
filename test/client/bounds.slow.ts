import { expect, it } from "vitest";
import { clientForTest, sharedWeir, times } from "./support.js";

const weir = sharedWeir();
const HOUR = 3_600_000;
const DAY = 24 * HOUR;

it("keeps messages within their bounds for checks with the most and the longest rules", async () => {
  const client = clientForTest(weir.address);
  const lockoutMs = times(16, () => 366 * DAY);
  const rules = times(100, (at) => ({
    name: `${at}`.padEnd(128, "n"),
    limit: 1e15,
    windowMs: HOUR,
    lockoutMs,
  }));
  // A burst goes in two halves, and each would be more than a message.
  const decisions = await Promise.all(times(360, () => client.allow({ key: "wide", rules, detail: true })));
  expect(decisions.map((decision) => decision.rules[99]!.used)).toEqual(times(360, (at) => at + 1));
});
