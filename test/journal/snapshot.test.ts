import { expect, it } from "vitest";
import { FakeDisk } from "../support/fake-disk.js";
import { openLocal, type Local } from "../support/local.js";
import { seeded } from "../support/random.js";

const KEYS = Array.from({ length: 1500 }, (_, n) => ({ key: `key ${n}` }));
const WATCHED = KEYS.filter((_, n) => n % 50 === 0);

/** Hits the watched keys, a round at a time, before, all through and after a snapshot. */
async function hitThroughSnapshot(local: Local, rounds: { sent: number; acknowledged: number }) {
  const round = async () => {
    rounds.sent++;
    local.clock.ms += 10;
    await local.hit(WATCHED);
    rounds.acknowledged++;
  };
  await round();
  let isDone = false;
  const snapshot = local.ledger
    .snapshot()
    .catch((cause) => local.ledger.fail(cause))
    .finally(() => (isDone = true));
  try {
    while (!isDone) await round();
    await round();
  } finally {
    await snapshot;
  }
}

/** The rounds that a disk holds. Every key must have had the same. */
async function roundsOn(disk: FakeDisk) {
  const local = await openLocal({ disk });
  local.clock.ms += 1000;
  const counts = (await local.hit(KEYS.map((key) => ({ ...key, count: 0 })))).map(({ hits }) => hits! - 1);
  await local.ledger.close();
  expect(counts).toEqual(KEYS.map((key) => (WATCHED.includes(key) ? counts[0] : 0)));
  return counts[0]!;
}

async function seededDisk() {
  const disk = new FakeDisk();
  const local = await openLocal({ disk });
  await local.hit(KEYS);
  await local.ledger.close();
  return disk.contents();
}

it.each(["second", "always"] as const)(
  "survives a crash or a power loss at each step, with --fsync %s",
  async (fsync) => {
    const random = seeded(1);
    const disk = new FakeDisk(await seededDisk());
    const local = await openLocal({ disk, fsync });
    const rounds = { sent: 0, acknowledged: 0 };
    const moments: { step: string; least: number; most: number; disk: FakeDisk }[] = [];
    disk.beforeStep = (step) => {
      const { sent: most, acknowledged } = rounds;
      moments.push({ step, least: acknowledged, most, disk: new FakeDisk(disk.contents()) });
      for (let loss = 0; loss < 3; loss++) {
        moments.push({
          step,
          least: fsync === "always" ? acknowledged : 0,
          most,
          disk: disk.afterPowerLoss(random),
        });
      }
    };
    await hitThroughSnapshot(local, rounds);
    await local.ledger.close();

    expect(new Set(moments.map(({ step }) => step))).toEqual(
      new Set(["open", "append", "overwrite", "sync", "sync the directory", "remove"]),
    );
    for (const { step, least, most, disk } of moments) {
      const found = await roundsOn(disk);
      expect(found, step).toBeGreaterThanOrEqual(least);
      expect(found, step).toBeLessThanOrEqual(most);
    }
  },
);

it.each(["second", "always"] as const)(
  "keeps its word when any step fails, with --fsync %s",
  async (fsync) => {
    const contents = await seededDisk();
    for (let failing = 0, hasFailed = true; hasFailed; failing++) {
      const disk = new FakeDisk(contents);
      const local = await openLocal({ disk, fsync });
      const rounds = { sent: 0, acknowledged: 0 };
      let steps = 0;
      disk.beforeStep = () => {
        if (steps++ === failing) throw Object.assign(new Error("the disk failed"), { code: "EIO" });
      };
      const error = await hitThroughSnapshot(local, rounds).catch((cause) => cause);
      hasFailed = steps > failing;
      disk.beforeStep = () => undefined;
      await local.ledger.close();

      if (error) expect(error).toMatchObject({ code: 14 });
      const possible =
        error?.reason === "OUTCOME_UNKNOWN" ? [rounds.acknowledged, rounds.sent] : [rounds.acknowledged];
      expect(possible, `step ${failing}`).toContain(await roundsOn(disk));
    }
  },
);

it("loses nothing older than the last sync to a power loss", async () => {
  const disk = new FakeDisk(await seededDisk());
  const local = await openLocal({ disk });
  await local.hit(WATCHED);
  await new Promise((resolve) => (disk.beforeStep = (step) => step === "sync" && setImmediate(resolve)));
  for (let seed = 0; seed < 10; seed++) expect(await roundsOn(disk.afterPowerLoss(seeded(seed)))).toBe(1);
  await local.ledger.close();
});

it("keeps the journal near the size of the state under steady load", async () => {
  const local = await openLocal({ disk: new FakeDisk() });
  const keys = KEYS.map(({ key }) => ({ key: key.padEnd(200) }));
  let largest = 0;
  for (let round = 0; round < 200; round++) {
    await local.hit(keys);
    largest = Math.max(largest, local.journal.bytes);
  }
  await local.ledger.close();
  expect(largest).toBeLessThan((200 * 1500 * 200) / 3);
});
