import { pino } from "pino";
import { describe, expect, it, vi } from "vitest";
import { RefundRequest } from "../../generated/weir/v1/rate_limiter.js";
import { Memory } from "../../src/core/memory.js";
import { recover } from "../../src/journal/recover.js";
import { frameHeader, SEGMENT_HEADER, syncedFile } from "../../src/journal/segment.js";
import { FakeDisk } from "../support/fake-disk.js";
import { openLocal } from "../support/local.js";
import { ManualClock } from "../support/manual-clock.js";

const FIRST = "journal-0000000000000000.log";

/** A journal of eight commits, each one hit, with its length after each. */
async function written(close: boolean) {
  const disk = new FakeDisk();
  const local = await openLocal({ disk });
  const lengths = [];
  for (let hit = 0; hit < 8; hit++) {
    await local.hit([{ key: "k" }]);
    lengths.push(local.journal.bytes);
  }
  const crashed = disk.contents()[FIRST]!;
  await local.ledger.close();
  return { content: close ? disk.contents()[FIRST]! : crashed, lengths, synced: disk.contents().synced! };
}

async function expectRefused(contents: Record<string, Buffer>, message: RegExp) {
  const disk = new FakeDisk(contents);
  await expect(openLocal({ disk })).rejects.toThrow(message);
  const inHex = (files: Record<string, Buffer>) =>
    Object.entries(files).map(([name, content]) => [name, content.toString("hex")]);
  expect(inHex(disk.contents())).toEqual(inHex(contents));
}

describe("a torn tail", () => {
  it("is trimmed at any byte, and the journal then takes appends and opens again", async () => {
    const { content, lengths } = await written(false);
    for (let cut = 0; cut <= content.length; cut++) {
      const disk = new FakeDisk({ [FIRST]: content.subarray(0, cut), synced: syncedFile(0) });
      const kept = lengths.filter((length) => length <= cut).length;
      const first = await openLocal({ disk });
      expect(await first.hit([{ key: "k" }]), `cut at ${cut}`).toMatchObject([{ hits: kept + 1 }]);
      const second = await openLocal({ disk: new FakeDisk(disk.contents()) });
      expect(await second.hits("k")).toBe(kept + 1);
      await Promise.all([first.ledger.close(), second.ledger.close()]);
    }
  });

  it.each([0, 0x5a])("is logged and moved aside when it is a run of byte %i", async (byte) => {
    const { content } = await written(false);
    const lines: string[] = [];
    const disk = new FakeDisk({
      [FIRST]: Buffer.concat([content, Buffer.alloc(100, byte)]),
      synced: syncedFile(0),
    });
    const local = await openLocal({ disk, logger: pino({}, { write: (line) => lines.push(line) }) });
    expect(await local.hits("k")).toBe(8);
    expect(lines.map((line) => JSON.parse(line))).toMatchObject([
      { file: `fake/${FIRST}`, droppedBytes: 100, movedTo: [expect.stringMatching(/^fake\/trimmed-/)] },
    ]);
    expect(disk.contents()[JSON.parse(lines[0]!).movedTo[0].slice(5)]).toEqual(Buffer.alloc(100, byte));
  });
});

describe("start-up stops, and changes nothing", () => {
  it("at a flipped bit in any record of a journal that was closed", async () => {
    const { content, lengths, synced } = await written(true);
    for (let at = 0; at < lengths.at(-1)!; at++) {
      const flipped = Buffer.from(content);
      flipped[at]! ^= 1;
      await expectRefused(
        { [FIRST]: flipped, synced },
        /fake\/journal-0+\.log is (damaged.*Restore|in journal format)/,
      );
    }
  });

  it("at a flipped bit before the last commit of one that crashed", async () => {
    const { content, lengths } = await written(false);
    for (let at = SEGMENT_HEADER.length; at < lengths.at(-2)!; at++) {
      const flipped = Buffer.from(content);
      flipped[at]! ^= 1;
      await expectRefused({ [FIRST]: flipped, synced: syncedFile(0) }, /is damaged/);
    }
  });

  it("at zeros or a cut anywhere in what was synced, though nothing follows", async () => {
    const { content, synced } = await written(true);
    for (let at = 0; at < content.length; at += 7) {
      await expectRefused({ [FIRST]: Buffer.from(content).fill(0, at), synced }, /is damaged.*salvage/);
      await expectRefused({ [FIRST]: content.subarray(0, at), synced }, /is damaged.*salvage/);
    }
    await expectRefused({ [FIRST]: Buffer.from(content).fill(0, content.length - 100) }, /is damaged/);
    await expectRefused({ synced }, /it had journal files, and they are gone/);
    await expectRefused({ [FIRST]: Buffer.alloc(content.length) }, /is damaged/);
    await expectRefused({ [FIRST]: content, synced: Buffer.alloc(synced.length) }, /synced is damaged/);
  });

  it("at a lost commit that was synced just before a crash", async () => {
    const disk = new FakeDisk();
    await (await openLocal({ disk, fsync: "always" })).hit([{ key: "k" }]);
    const contents = disk.contents();
    await expectRefused({ ...contents, [FIRST]: contents[FIRST]!.subarray(0, -1) }, /is damaged/);
  });

  it("at a newer format", async () => {
    const newer = Buffer.from((await written(true)).content);
    newer.writeUInt32LE(3, 8);
    await expectRefused({ [FIRST]: newer }, /journal-0+\.log is in journal format 3.*Run the newer Weir/);
  });

  it("at records that pass their checksum and make no sense", async () => {
    const { content } = await written(false);
    const group = Buffer.from([99]);
    await expectRefused({ [FIRST]: Buffer.concat([content, frameHeader(group, 0), group]) }, /make no sense/);
  });

  it("when a file is missing", async () => {
    const disk = new FakeDisk();
    const local = await openLocal({ disk, fsync: "always" });
    await local.hit([{ key: "k" }]);
    await local.journal.append(new Uint8Array(), true);
    await local.hit([{ key: "k" }]);
    await local.journal.append(new Uint8Array(), true);
    await local.hit([{ key: "k" }]);
    const files = Object.entries(disk.contents()).filter(([name]) => name !== "synced");
    const { synced } = disk.contents();
    await expectRefused(
      Object.fromEntries([...files.slice(0, -1), ["synced", synced!]]),
      /bytes are missing/,
    );
    await expectRefused(Object.fromEntries(files.toSpliced(1, 1)), /the file after it is missing/);
    await expectRefused({ ...Object.fromEntries(files.slice(1)), synced: synced! }, /oldest part is missing/);
  });
});

it("replays keys that came and went in about the memory that they had", async () => {
  const maxBytes = 4 * 2 ** 20;
  const disk = new FakeDisk();
  const before = await openLocal({ disk, maxBytes });
  for (let round = 0; round < 30; round++) {
    await before.allow(
      Array.from({ length: 10_000 }, (_, n) => ({ key: `${round} ${n}`, limit: 1, windowMs: 1 })),
    );
    before.clock.ms += 61_000;
    before.sweep();
  }
  await before.ledger.close();
  const realTake = Memory.prototype.take;
  let peakBytes = 0;
  const take = vi.spyOn(Memory.prototype, "take").mockImplementation(function (this: Memory, ...args) {
    peakBytes = Math.max(peakBytes, this.usedBytes);
    return realTake.apply(this, args);
  });
  await openLocal({ disk, maxBytes }).finally(() => take.mockRestore());
  expect(peakBytes).toBeLessThan(1.25 * maxBytes);
});

it("shows the progress of a long replay", async () => {
  const { content } = await written(true);
  const lines: string[] = [];
  const now = vi.spyOn(performance, "now");
  const slowly = () => now.mockReturnValue(performance.now() + 500);
  await recover(new FakeDisk({ [FIRST]: content }), slowly, pino({}, { write: (line) => lines.push(line) }));
  now.mockRestore();
  expect(lines.map((line) => JSON.parse(line))).toMatchObject([
    { msg: "replaying the journal", percent: expect.toSatisfy((percent) => percent > 50 && percent < 100) },
  ]);
});

it("writes one record for a refund of many runs", async () => {
  const disk = new FakeDisk();
  const local = await openLocal({ disk });
  const log = { key: "k", windowMs: 60_000 };
  await local.allow(Array.from({ length: 5000 }, (_, timestampMs) => ({ ...log, limit: 1e6, timestampMs })));
  const { bytes } = local.journal;
  await local.owner.run("refund", RefundRequest.create({ ...log, newest: true, cost: 4990 }));
  expect(local.journal.bytes - bytes).toBeLessThan(100);
  const after = await openLocal({ disk: new FakeDisk(disk.contents()) });
  expect(await after.allow([{ ...log, limit: 10, timestampMs: 5000 }])).toMatchObject([
    { allowed: false, resetAfterMs: 55_009 },
  ]);
});

describe("a longer --counter-retention", () => {
  it("does not answer for hits with their own timestamps that a shorter retention dropped", async () => {
    const disk = new FakeDisk();
    await (
      await openLocal({ disk })
    ).hit([5000, 6000].map((timestampSeconds) => ({ key: "k", timestampSeconds })));
    const local = await openLocal({ disk: new FakeDisk(disk.contents()), counterMs: 3_600_000 });
    await local.hit([{ key: "k", timestampSeconds: 6100 }]);
    const read = (windowSeconds: number) =>
      local.getHits({ key: "k", timestampSeconds: 6100, windowSeconds });
    expect(await read(460)).toMatchObject({ hits: 2 });
    await expect(read(461)).rejects.toMatchObject({ reason: "WINDOW_NOT_KEPT" });
  });

  it("answers a longer counter retention only once it has been kept", async () => {
    const disk = new FakeDisk();
    const clock = new ManualClock();
    await (await openLocal({ disk, clock })).hit([{ key: "k" }]);
    const local = await openLocal({ disk: new FakeDisk(disk.contents()), clock, counterMs: 3_600_000 });
    await expect(local.hits("k", 3600)).rejects.toMatchObject({ reason: "WINDOW_NOT_KEPT" });
    clock.ms += 3_500_000;
    expect(await local.hits("k", 3600)).toBe(1);
    expect(await (await openLocal({ counterMs: 3_600_000 })).hits("k", 3600)).toBe(0);
  });
});
