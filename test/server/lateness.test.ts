import { expect, it } from "vitest";
import { openWeir } from "../../src/server.js";
import { connectForTest } from "../support/rpc.js";
import { runWeir, weirForTest } from "../support/weir-process.js";

it("takes hits as late as --max-lateness, and counts the whole window before each", async () => {
  const rpc = connectForTest((await weirForTest(["--ephemeral", "--max-lateness", "1h"])).address);
  const newest = Math.floor(Date.now() / 1000);
  const hit = (secondsAgo: number) => rpc.call("Hit", { key: "k", timestamp_seconds: newest - secondsAgo });
  await hit(3600 + 299);
  await hit(0);
  expect(await hit(3600)).toMatchObject({ hits: 2 });
  await expect(hit(3601)).rejects.toMatchObject({ reason: "TIMESTAMP_TOO_OLD" });
});

it("refuses a lateness that is too short, or too long for the retention", async () => {
  expect((await runWeir(["serve", "--max-lateness", "59s"])).stderr).toContain("from 1m to 366d");
  const options = { ephemeral: true, allowUnauthenticated: true, counterRetentionMs: 366 * 86_400_000 };
  await expect(openWeir({ ...options, maxLatenessMs: 61_000 })).rejects.toThrow("at most 366d");
});
