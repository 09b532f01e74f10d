import { expect, it } from "vitest";
import { violationsIn, type Call } from "./history.js";

const call = (time: number, outcome: Call["outcome"], used?: number, stream?: number): Call => ({
  ...{ key: "k", limit: 2, windowMs: 1000, sentAt: time, endedAt: time + 1, outcome, used, stream },
  timestampMs: used === undefined ? undefined : time,
});
const kindsIn = (...history: Call[]) => violationsIn(history).map((text) => text.split(":")[0]);

it("passes a right history, whichever way a call with no answer went", () => {
  expect(kindsIn(call(0, "admitted", 1), call(10, "unknown"), call(20, "refused", 2))).toEqual([]);
  expect(kindsIn(call(0, "admitted", 1), call(10, "unknown"), call(20, "admitted", 2))).toEqual([]);
  expect(kindsIn(call(0, "admitted", 1), call(10, "admitted", 2), call(1000, "admitted", 2))).toEqual([]);
});

it.each([
  ["over-admission", [call(0, "admitted", 1), call(10, "admitted", 2), call(999, "admitted", 2)]],
  ["lost write", [call(0, "admitted", 1), call(10, "admitted", 1)]],
  ["unjustified refusal", [call(0, "admitted", 1), call(10, "failed"), call(20, "refused", 2)]],
  ["charge from nowhere", [call(0, "failed"), call(10, "admitted", 2)]],
  ["out of order", [call(0, "admitted", 2, 7), call(0, "admitted", 1, 7)]],
])("finds a planted %s", (kind, history) => {
  expect(kindsIn(...history)).toEqual([kind]);
});
