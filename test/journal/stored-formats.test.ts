import { cpSync } from "node:fs";
import { expect, it } from "vitest";
import { shardOf } from "../../src/core/shard-of.js";
import { openDisk } from "../../src/journal/disk.js";
import { PolicySet } from "../../src/policy/policy-set.js";
import { openLocal } from "../support/local.js";
import { ManualClock } from "../support/manual-clock.js";
import { tempDir } from "../support/temp.js";

// A fixture is never written again: each stands for data directories that users have.

it("opens a format 1 directory whole, from its snapshot and from the records after it", async () => {
  const directory = tempDir();
  cpSync(new URL("../fixtures/format-1", import.meta.url), directory, { recursive: true });
  const tiers = new Map([["pro", [{ limit: 50, windowMs: 60_000 }]]]);
  const policies = new PolicySet([{ name: "api", shadow: false, rules: [], tiers, overrides: new Map() }]);
  const local = await openLocal({
    disk: await openDisk(directory),
    policies,
    clock: new ManualClock(1_800_000_003_000),
  });
  const inspect = (key: string, namespace = "") => local.owner.run("inspect", { key, namespace });

  for (const [key, resetAfterMs] of [
    ["snapshot", 59_000],
    ["tail", 60_000],
  ] as const) {
    expect(await inspect(key)).toMatchObject({
      counter: { hits: 3 },
      logs: [{ limit: 10, used: 5, resetAfterMs }],
    });
    expect(await inspect(key, "équipe")).toMatchObject({
      counter: { hits: 1e15 + 1, timestampSeconds: 100 },
    });
    expect(await inspect(`${key} 🔑`)).toMatchObject({
      logs: [{ windowMs: 31_622_400_000, used: 1, timestampMs: 1e15 }],
    });
  }
  expect(await inspect("tenant")).toMatchObject({ logs: [{ policy: "api", tier: "pro", used: 20 }] });
  expect(await inspect("reset")).toMatchObject({ logs: [] });
  await local.ledger.close();
});

it("spreads keys evenly over the shards", () => {
  const sizes = Array(16).fill(0);
  for (let n = 0; n < 160_000; n++) sizes[shardOf({ namespace: "", key: `user:${n}` })]++;
  expect(Math.max(...sizes) / Math.min(...sizes)).toBeLessThan(1.1);
});
