import { cpSync } from "node:fs";
import { expect, it } from "vitest";
import { RestoreAction, SetOverrideRequest } from "../../generated/weir/v1/admin.js";
import { Period, Rule } from "../../generated/weir/v1/rate_limiter.js";
import { BackupReader } from "../../src/cli/backup-file.js";
import { ALL_SHARDS, shardOf } from "../../src/core/shard-of.js";
import { openDisk } from "../../src/journal/disk.js";
import { salvage } from "../../src/journal/salvage.js";
import { PolicySet } from "../../src/policy/policy-set.js";
import { FakeDisk } from "../support/fake-disk.js";
import { openLocal, SILENT, type Local } from "../support/local.js";
import { ManualClock, START_MS } from "../support/manual-clock.js";
import { seeded } from "../support/random.js";
import { tempDir } from "../support/temp.js";

const { RESTORE_ACTION_ADD: ADD, RESTORE_ACTION_OVERWRITE: OVERWRITE } = RestoreAction;

const RULES = [
  { name: "log", limit: 20, windowMs: 90_000, lockoutMs: [60_000, 600_000] },
  { name: "bucket", limit: 7, windowMs: 60_000, burst: 30 },
  { name: "hourly", limit: 60, period: Period.PERIOD_HOUR, timezone: "Asia/Kathmandu" },
  { name: "running", limit: 9, leaseMs: 200_000 },
].map((rule) => Rule.create(rule));

const policy = (name: string) => ({
  name,
  shadow: false,
  rules: RULES,
  tiers: new Map(),
  overrides: new Map(),
});

async function pagesOf({ owner }: Local) {
  const pages: { shard: number; page: Buffer }[] = [];
  for (const shard of ALL_SHARDS) {
    let token = "";
    do {
      const reply = await owner.run("readBackup", { shard, token });
      pages.push({ shard, page: reply.part });
      ({ token } = reply);
    } while (token !== "");
  }
  return pages;
}

async function restore(
  { owner }: Local,
  pages: { shard: number; page: Buffer }[],
  action: RestoreAction = ADD,
) {
  let written = 0;
  for (const { shard, page: part } of pages) {
    written += (await owner.run("restorePage", { shard, part, action, continued: false, token: "" })).written;
  }
  return written;
}

/** The same calls for any server whose clock says the same. */
async function play(local: Local, seed: number, steps: number, tick: (ms: number) => void) {
  const random = seeded(seed);
  const answers: unknown[] = [];
  for (let step = 0; step < steps; step++) {
    tick(random.pick([0, 7, 300, 2000]));
    const n = random.below(12);
    const key = { namespace: ["", "é"][n % 2]!, key: `k${n}` };
    const timestampMs =
      n === 0 ? 5_000_000 + seed * 1e6 + step * 900 : n === 1 ? local.clock.ms - 20 : undefined;
    const requestId = `r${random.below(400)}`;
    const how = random.pick([
      { policy: "api", requestId },
      { rules: [random.pick(RULES.slice(0, 3))], maxWaitMs: 50_000 },
    ]);
    answers.push(
      await local.allow([{ ...key, ...how, timestampMs, cost: 1 + random.below(4), detail: true }]),
    );
    answers.push(
      await local.hit([{ ...key, timestampSeconds: timestampMs && Math.floor(timestampMs / 1000) }]),
    );
    if (random.chance(0.2)) answers.push(await local.owner.run("settle", { ...key, requestId, cost: 2 }));
    if (random.chance(0.01)) {
      const override = { ...key, policy: "api", limits: { log: 25 }, ttlMs: random.pick([0, 100_000]) };
      await local.owner.run("setOverride", SetOverrideRequest.create(override));
    }
  }
  return JSON.parse(JSON.stringify(answers));
}

it.each([
  { seed: 1, laterMs: 0 },
  { seed: 2, laterMs: 31_337 },
  { seed: 3, laterMs: 250_000 },
  { seed: 4, laterMs: 86_400_000 },
])("answers after a restore as the server would have that was backed up: %o", async ({ seed, laterMs }) => {
  const source = await openLocal({ policies: new PolicySet([policy("api")]) });
  await play(source, seed, 500, (ms) => (source.clock.ms += ms));
  const pages = await pagesOf(source);
  source.clock.ms += laterMs;

  // It has another elapsed time, and other numbers for its policies.
  const clock = new ManualClock(source.clock.ms - 5000);
  const options = { clock, policies: new PolicySet([policy("other"), policy("api")]) };
  const disk = new FakeDisk();
  const first = await openLocal({ ...options, disk });
  clock.ms += 5000;
  expect(await restore(first, pages)).toBeGreaterThan(laterMs > 1e6 ? -1 : 50);
  const target = await openLocal({ ...options, disk: new FakeDisk(disk.contents()) });

  const expected = await play(source, seed + 1, 300, (ms) => (source.clock.ms += ms));
  expect(await play(target, seed + 1, 300, (ms) => (clock.ms += ms))).toEqual(expected);
});

it("keeps the usage of a policy that the server has not loaded yet", async () => {
  const policies = new PolicySet([policy("api")]);
  const source = await openLocal({ policies });
  await source.allow([{ key: "k", policy: "api", cost: 5, requestId: "a" }]);
  const target = await openLocal();
  await restore(target, await pagesOf(source));
  target.reload(policies);
  const [usage] = await target.allow([{ key: "k", policy: "api", mode: 1, detail: true }]);
  expect(usage!.rules.map(({ used }) => used)).toEqual([5, 5, 5, 1]);
});

it("keeps an override that is older than the new server's elapsed time", async () => {
  const policies = new PolicySet([policy("api")]);
  const source = await openLocal({ policies });
  await source.owner.run(
    "setOverride",
    SetOverrideRequest.create({ key: "k", policy: "api", blocked: true }),
  );
  source.clock.ms += 1000 * 86_400_000;
  const target = await openLocal({ policies, clock: new ManualClock(source.clock.ms) });
  await restore(target, await pagesOf(source));
  const { overrides } = await target.owner.run("inspect", { key: "k", namespace: "" });
  expect(overrides).toMatchObject([{ blocked: true, setAtMs: START_MS }]);
});

it("leaves an entry as it was if there is no memory to overwrite it", async () => {
  const check = { key: "k", limit: 1e9, windowMs: 3_600_000 };
  const source = await openLocal();
  await source.allow(Array.from({ length: 10_000 }, (_, timestampMs) => ({ ...check, timestampMs })));
  const target = await openLocal({ maxBytes: 64 * 1024 });
  await target.allow([{ ...check, cost: 3 }]);
  await expect(restore(target, await pagesOf(source), OVERWRITE)).rejects.toMatchObject({
    reason: "MEMORY_FULL",
  });
  expect(await target.allow([{ ...check, cost: 0 }])).toMatchObject([{ remaining: 1e9 - 3 }]);
});

it("refuses a token that has been used, and bytes that are no page", async () => {
  const local = await openLocal();
  await expect(local.owner.run("readBackup", { shard: 0, token: "used" })).rejects.toMatchObject({
    reason: "PLACE_LOST",
  });
  const [first] = await pagesOf(local);
  for (const bad of [
    { shard: 1, page: first!.page },
    { shard: 0, page: Buffer.from("junk") },
  ]) {
    await expect(restore(local, [bad])).rejects.toMatchObject({ reason: "INVALID_FIELD" });
  }
});

it("does not show the mark of a restore as a key's receipt", async () => {
  const { owner } = await openLocal();
  const key = ALL_SHARDS.flatMap((n) => [`a${n}`, `b${n}`, `c${n}`, `d${n}`]).find(
    (key) => shardOf({ namespace: "", key }) === 0,
  )!;
  await owner.run("trackRestore", { backupId: key, underWay: true });
  expect(await owner.run("inspect", { key, namespace: "" })).toMatchObject({ receipts: [] });
});

it("answers after a salvage as the server would have, with every kind of state", async () => {
  const options = { clock: new ManualClock(), policies: new PolicySet([policy("api")]) };
  const [disk, salvaged] = [new FakeDisk(), new FakeDisk()];
  const source = await openLocal({ ...options, disk });
  await play(source, 5, 300, (ms) => (options.clock.ms += ms));
  await salvage(new FakeDisk(disk.contents()), salvaged, options.clock, SILENT);
  const clock = new ManualClock(options.clock.ms);
  const target = await openLocal({ ...options, clock, disk: new FakeDisk(salvaged.contents()) });

  const expected = await play(source, 6, 100, (ms) => (options.clock.ms += ms));
  expect(await play(target, 6, 100, (ms) => (clock.ms += ms))).toEqual(expected);
});

// A fixture is never written again: each stands for files that users have.
it.each(["backup", "data directory"])("opens a %s of format 2, with every kind of state", async (what) => {
  const policies = new PolicySet([policy("api")]);
  const clock = new ManualClock(START_MS + 10_000);
  const directory = tempDir();
  if (what !== "backup") {
    cpSync(new URL("../fixtures/format-2", import.meta.url), directory, { recursive: true });
  }
  const local = await openLocal({ policies, clock, disk: await openDisk(directory) });
  if (what === "backup") {
    const file = await BackupReader.open(new URL("../fixtures/format-2.backup", import.meta.url).pathname);
    for await (const page of file.pages()) await restore(local, [page]);
    await file.close();
  }

  const inspect = (key: string) => local.owner.run("inspect", { key, namespace: "équipe" });
  expect(await inspect("tenant")).toMatchObject({
    counter: { hits: 3 },
    logs: [
      {
        policy: "api",
        lockedOut: true,
        retryAfterMs: 50_000,
        rules: [15, 14, 15, 1].map((used) => ({ used })),
      },
    ],
    overrides: [{ limits: { hourly: 70 }, reason: "a trial", expiresAtMs: START_MS + 86_400_000 }],
    receipts: [{ requestId: "first", amount: 15, leaseLeftMs: 190_000 }],
  });
  const again = { key: "tenant", namespace: "équipe", policy: "api", cost: 15, requestId: "first" };
  expect(await local.allow([again])).toMatchObject([
    { allowed: true, replayed: true, timestampMs: START_MS },
  ]);
  expect(await inspect("queue")).toMatchObject({
    logs: [
      { rule: "log", retryAfterMs: 170_000 },
      { rule: "bucket", retryAfterMs: 84_286 },
    ],
  });
  await local.ledger.close();
});

it("refuses a log that the journal has no room for, and stays in service", async () => {
  const source = await openLocal();
  const check = { key: "long", limit: 1e9, windowMs: 3_600_000 };
  for (let first = 0; first < 200_000; first += 10_000) {
    await source.allow(
      Array.from({ length: 10_000 }, (_, n) => ({ ...check, cost: 200, timestampMs: 1 + first + n })),
    );
  }
  const target = await openLocal({ disk: Object.assign(new FakeDisk(), { capacity: 400_000 }) });
  await expect(restore(target, await pagesOf(source))).rejects.toThrow(/nearly full/);
  expect([target.keys(), target.failures]).toEqual([0, []]);
});
