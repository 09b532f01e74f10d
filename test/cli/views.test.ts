import stringWidth from "string-width";
import { expect, it } from "vitest";
import { GetStatusResponse, TopKeysResponse } from "../../generated/weir/v1/admin.js";
import { formatWait } from "../../src/cli/format.js";
import { describeStatus } from "../../src/cli/status.js";
import { sparkline, topView } from "../../src/cli/top-view.js";
import { parseDuration } from "../../src/config/units.js";
import { formatDuration } from "../../src/core/rule.js";
import { times } from "../client/support.js";
import { seeded } from "../support/random.js";

it("writes durations that flags read back, and waits that are never short", () => {
  const random = seeded(1);
  for (const ms of times(2000, () => random.below(10 ** random.below(11)))) {
    expect(parseDuration(formatDuration(ms))).toBe(ms);
    expect(parseDuration(formatWait(ms))).toBeGreaterThanOrEqual(ms);
  }
});

it("shows each node's shards, and what is wrong", () => {
  const owners = ["a:1", "a:1", "b:1", "a:1", "", "c:1"];
  const status = GetStatusResponse.create({
    shards: owners.map((owner, id) => ({ id, owner, keys: 10, serving: id < 4 })),
    nodes: [
      { address: "a:1", version: "1", policies: { digest: "aaa" } },
      { address: "b:1", version: "1", policies: { digest: "bbb", error: "line 3" } },
      { address: "c:1", error: "timed out" },
    ],
  });
  expect(describeStatus(status).slice(3)).toEqual([
    "NODE  VERSION  KEYS  POLICIES  SHARDS",
    "a:1   1          30  aaa       0-1,3",
    "b:1   1          10  bbb       2",
    "c:1   -           -  -         5",
    "",
    "warning: c:1 did not answer: timed out",
    "warning: shards with no owner: 4",
    "warning: shards that are not serving: 5",
    "warning: the nodes' policies differ, so a key's limit depends on which node owns it",
    "warning: b:1 keeps its last good policies: line 3",
  ]);
});

it("scales a sparkline, and tells little from nothing", () => {
  expect(sparkline([0, 0, 1, 0, 200, 200, 400, 400], 4)).toBe("·▁▄█");
  expect(sparkline([0, 0], 2)).toBe("··");
});

it("fits the view to any terminal, whatever the keys hold", () => {
  const random = seeded(2);
  const pieces = ["a", " ", "漢", "👩‍👩‍👧", "🇯🇵", "e\u0301", "\x1b[31m", "\n", "\t", "\u202e", "\x9b"];
  const key = () => times(1 + random.below(30), () => random.pick(pieces)).join("");
  const top = TopKeysResponse.create({
    counters: times(6, () => ({ key: key(), hits: 300, series: times(300, () => 1) })),
    logs: times(6, () => ({ key: key(), namespace: key(), policy: "api", used: 1, windowMs: 1000 })),
  });
  const sampleAt = (atMs: number, allowed: number) => ({
    atMs,
    top,
    status: GetStatusResponse.create({ allowed }),
  });
  for (let round = 0; round < 20; round++) {
    const [width, height] = [10 + random.below(150), 1 + random.below(25)];
    const lines = topView(sampleAt(0, 0), undefined, width, height);
    expect(lines).toHaveLength(Math.min(height, 18));
    expect(Math.max(...lines.map((line) => stringWidth(line)))).toBeLessThanOrEqual(width);
    expect(lines.join("")).not.toMatch(/\p{C}/u);
  }
  const lines = topView(sampleAt(2000, 2500), sampleAt(0, 100), 80, 24);
  expect(lines[1]).toBe("each second: 1,200 allowed, 0.0 refused, 0.0 hits");
  expect(new Set(lines.slice(4, 10).map((line) => stringWidth(line))).size).toBe(1);
});
