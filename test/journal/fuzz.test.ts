import { expect, it } from "vitest";
import { KeyBytes } from "../../src/core/key-bytes.js";
import { BUCKET, labelFor } from "../../src/core/label.js";
import { StoredLog } from "../../src/core/stored-log.js";
import { Memory } from "../../src/core/memory.js";
import { Shard } from "../../src/core/shard.js";
import { AS_STORED } from "../../src/core/timeline.js";
import { RecordWriter } from "../../src/journal/record-writer.js";
import { Replay } from "../../src/journal/replay.js";
import { seeded } from "../support/random.js";

const STEPS = [{ atMs: 0, offsetMs: 0 }];
const NOW = { elapsedMs: 1_000_000, offsetMs: 0, steps: STEPS };

function newShard() {
  const records = new RecordWriter();
  const memory = new Memory(2 ** 20);
  return { records, memory, shard: new Shard(0, memory, records) };
}

/** One group with every type of record. */
function sample() {
  const { records, shard } = newShard();
  records.snapshotBegan({ bootId: "boot", bootMs: 5, steps: STEPS }, []);
  shard.retain("", 300_000, 0);
  shard.retain("policy", 5000, 0);
  for (const retention of [
    shard.retentions.counter,
    shard.retentions.ofPolicy("policy")!,
    shard.retentions.ofWindow(900),
  ]) {
    const log = shard.log.open(new KeyBytes().encode({ namespace: "n", key: "key" }), retention, NOW);
    for (const time of [100, 101, 140]) shard.add(time, 70_000, true, 9, 0);
    shard.takeBack(101, 5);
    shard.takeBackNewest(7);
    records.state(0, log);
    shard.add(150, 1, true, 9, 0);
    shard.add(190, 1, true, 9, 30);
  }
  shard.remove(shard.log);
  const value = shard.value.open(
    new KeyBytes().encode({ namespace: "n", key: "key" }),
    labelFor(BUCKET, 1800),
    NOW,
    "name",
  );
  value.begin(100, true, 5000, 9).number(70_000).text("text");
  shard.save(value);
  records.snapshotEnded();
  return Buffer.from(records.take(NOW.elapsedMs));
}

it("reads any mutation of a group into sound logs in little memory, or throws", () => {
  const random = seeded(1);
  const group = sample();
  const outcomes = { read: 0, thrown: 0 };
  for (let run = 0; run < 20_000; run++) {
    const mutant = Buffer.from(
      group.subarray(0, random.chance(0.1) ? random.below(group.length) : undefined),
    );
    for (let edits = 1 + random.below(3); edits > 0; edits--) {
      mutant[1 + random.below(mutant.length - 1)] = random.pick([0, 1, 0x7f, 0x80, 0xff, random.below(256)]);
    }
    const { shard, memory } = newShard();
    try {
      new Replay([shard]).apply(mutant);
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
      outcomes.thrown++;
      continue;
    }
    outcomes.read++;
    const faults: string[] = [];
    const walk = shard.walk(
      () => AS_STORED,
      (log) => {
        if (!(log instanceof StoredLog)) return;
        for (let index = 0; index < log.count; index++) {
          const least = index === log.count - 1 ? 1 : 0;
          if (!(log.amountAt(index) >= least)) faults.push("a negative run, or an empty one at the end");
          if (!(log.timeAt(index) > (index === 0 ? -1 : log.timeAt(index - 1)))) {
            faults.push("runs out of order");
          }
        }
      },
    );
    Array.from(walk);
    if (memory.usedBytes > 64 * 1024) faults.push("too much memory");
    expect(faults, `run ${run}`).toEqual([]);
  }
  expect(Math.min(outcomes.read, outcomes.thrown)).toBeGreaterThan(1000);
});
