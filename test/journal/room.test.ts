import { expect, it } from "vitest";
import { Rule } from "../../generated/weir/v1/rate_limiter.js";
import { FakeDisk } from "../support/fake-disk.js";
import { openLocal, type Local } from "../support/local.js";

const MIB = 2 ** 20;
const terms = { limit: 1, windowMs: 20_000 };

async function openOn(capacity: number) {
  const disk = Object.assign(new FakeDisk(), { capacity });
  return { disk, local: await openLocal({ disk }) };
}

/** Adds keys until one is refused, and returns why. */
async function fill(local: Local, batch: number, keyLength: number) {
  for (let round = 0; ; round++) {
    const keys = Array.from({ length: batch }, (_, n) => `${round} ${n}`.padEnd(keyLength));
    const { error } = (await local.allow(keys.map((key) => ({ key, ...terms })))).at(-1)!;
    if (error) return error;
  }
}

it.each([
  [100, 10],
  [4000, 1000],
])("stops short of a full disk under batches of %i keys, and goes on once they expire", async (...sizes) => {
  const { disk, local } = await openOn(2 * MIB);
  await local.allow([{ key: "spent", ...terms }]);
  expect(await fill(local, ...sizes)).toMatchObject({ code: 14, message: /nearly full/ });
  expect(local.ledger.liveBytes).toBeGreaterThan(MIB / 2);
  expect(await local.allow([{ key: "spent", ...terms }])).toMatchObject([{ allowed: false }]);

  const pair = ["a", "b"].map((key) => ({ key: key.padEnd(1000), ...terms }));
  await fill(local, 1, 999);
  await expect(local.allow(pair, true)).rejects.toMatchObject({ reason: "JOURNAL_FAILED" });
  expect(local.ledger.hasRoom).toBe(false);
  const restarted = await openLocal({
    disk: Object.assign(new FakeDisk(disk.contents()), { capacity: 2 * MIB }),
  });
  expect(restarted.keys()).toBe(local.keys());

  for (const { clock } of [local, restarted]) clock.ms += 21_000;
  for (const each of [local, restarted]) {
    await expect.poll(() => [each.keys(), each.ledger.hasRoom], { timeout: 20_000 }).toEqual([0, true]);
    expect(await each.allow(pair, true)).toMatchObject([{ allowed: true }, { allowed: true }]);
    expect(each.failures).toEqual([]);
    await each.ledger.close();
  }
});

it("writes many times a small disk's size to a few keys, and refuses none of it", async () => {
  const { local } = await openOn(2 * MIB);
  const hits = Array.from({ length: 50 }, (_, n) => ({ key: `${n}`.padEnd(200) }));
  for (let round = 1; round <= 1000; round++) {
    expect((await local.hit(hits)).at(-1)).toMatchObject({ hits: round });
    if (round % 5 === 0) await new Promise((resolve) => setTimeout(resolve));
  }
  await local.ledger.close();
});

it("says so when something else has filled the disk", async () => {
  await expect(openOn(1000)).rejects.toThrow(/no room to write in fake.*free some/);
});

it("stops short of a full disk when each check leaves a large receipt", async () => {
  const { local } = await openOn(2 * MIB);
  const rules = [Rule.create({ name: "n".repeat(128), limit: 1e9, windowMs: 20_000 })];
  const check = { key: "k", rules, detail: true };
  const decisions = await local.allow(
    Array.from({ length: 10_000 }, (_, n) => ({ ...check, requestId: `${n}` })),
  );
  expect(decisions[500]).toMatchObject({ allowed: true });
  expect(decisions.at(-1)!.error!.message).toMatch(/nearly full/);
  expect(local.failures).toEqual([]);
  await local.ledger.close();
});

it("refuses a whole batch whose receipts would not fit, and stays in service", async () => {
  const { local } = await openOn(2 * MIB);
  const rules = [Rule.create({ name: "n".repeat(128), limit: 1e9, windowMs: 20_000 })];
  const checks = Array.from({ length: 5000 }, (_, n) => ({
    key: "k",
    rules,
    detail: true,
    requestId: `${n}`,
  }));
  await expect(local.allow(checks, true)).rejects.toThrow(/nearly full/);
  expect(local.failures).toEqual([]);
  expect(await local.allow(checks.slice(0, 100), true)).toHaveLength(100);
  await local.ledger.close();
});
