import { expect, it } from "vitest";
import { salvage } from "../../src/journal/salvage.js";
import { PolicySet } from "../../src/policy/policy-set.js";
import { FakeDisk } from "../support/fake-disk.js";
import { openLocal, SILENT } from "../support/local.js";
import { ManualClock, START_MS } from "../support/manual-clock.js";
import { seeded } from "../support/random.js";

const FIRST = "journal-0000000000000000.log";
const COMMITS = 40;
const rules = [{ limit: 1000, windowMs: 3_600_000 }];
const policies = new PolicySet([
  { name: "api", shadow: false, rules, tiers: new Map(), overrides: new Map() },
]);
const checks = [
  { key: "k", policy: "api" },
  { key: "k", ...rules[0] },
];

/** A commit each second, which charges a counter, a policy and an inline limit. */
async function written() {
  const disk = new FakeDisk();
  const local = await openLocal({ disk, policies });
  const ends = [local.journal.bytes];
  for (let commit = 0; commit < COMMITS; commit++) {
    local.clock.ms += 1000;
    await Promise.all([local.hit([{ key: "k" }]), local.allow(checks)]);
    ends.push(local.journal.bytes);
  }
  await local.ledger.close();
  return { contents: disk.contents(), ends };
}

async function salvaged(contents: Record<string, Buffer>) {
  const [from, disk] = [new FakeDisk(contents), new FakeDisk()];
  from.beforeStep = (step) => expect.unreachable(step);
  const clock = new ManualClock(START_MS + 60_000);
  const report = await salvage(from, disk, clock, SILENT);
  const local = await openLocal({ disk, policies, clock });
  const peeks = await local.allow(checks.map((check) => ({ ...check, cost: 0 })));
  const used = [await local.hits("k"), ...peeks.map(({ remaining }) => 1000 - remaining!)];
  await local.ledger.close();
  return { ...report, used };
}

it("copies a sound journal whole", async () => {
  const { contents } = await written();
  expect(await salvaged(contents)).toEqual({
    keys: 3,
    unnamedKeys: 0,
    losses: [],
    isEndKnown: true,
    used: [40, 40, 40],
  });
});

it("loses just the commits that are damaged, and says which they were", async () => {
  const { contents, ends } = await written();
  const random = seeded(1);
  for (let run = 0; run < 50; run++) {
    const first = 1 + random.below(COMMITS - 1);
    const end = Math.min(first + 1 + random.below(5), COMMITS);
    const content = Buffer.from(contents[FIRST]!).fill(0x5a, ends[first]! + random.below(30), ends[end]);
    const kept = COMMITS - (end - first);
    expect(await salvaged({ ...contents, [FIRST]: content })).toMatchObject({
      used: [kept, kept, kept],
      losses: [
        {
          file: FIRST,
          atByte: ends[first],
          bytes: ends[end]! - ends[first]!,
          afterMs: START_MS + first * 1000,
          beforeMs: end === COMMITS ? undefined : START_MS + (end + 1) * 1000,
          isInSnapshot: false,
        },
      ],
    });
  }
});

it("makes a sound journal of one that is all zeros, and does not say that it knows its end", async () => {
  const { contents } = await written();
  const zeros = { [FIRST]: Buffer.alloc(contents[FIRST]!.length), synced: Buffer.alloc(12) };
  expect(await salvaged(zeros)).toMatchObject({ used: [0, 0, 0], isEndKnown: false, losses: [{}] });
});

it("tells of a tail that is gone", async () => {
  const { contents, ends } = await written();
  expect(await salvaged({ ...contents, [FIRST]: contents[FIRST]!.subarray(0, ends[30]) })).toMatchObject({
    used: [30, 30, 30],
    losses: [{ bytes: ends[40]! - ends[30]! }],
  });
});

it("keeps all but policies' logs when the start is gone, with their names and the clock's anchor", async () => {
  const { contents } = await written();
  expect(
    await salvaged({ ...contents, [FIRST]: Buffer.from(contents[FIRST]!).fill(0, 0, 64) }),
  ).toMatchObject({
    used: [40, 0, 40],
    unnamedKeys: 1,
    losses: [{ isInSnapshot: true }],
  });
});
