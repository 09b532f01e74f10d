import { setImmediate as nextTurn } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { expect, it } from "vitest";
import { Memory } from "../../src/core/memory.js";
import { openLocal, type Local } from "../support/local.js";
import { START_MS } from "../support/manual-clock.js";

const MIB = 2 ** 20;
const MINUTE = 60_000;

const checks = (prefix: string, count: number, fields = {}) =>
  Array.from({ length: count }, (_, n) => ({ key: `${prefix}${n}`, limit: 3, windowMs: 1000, ...fields }));

/** Adds new keys until one is refused for memory, and returns how many went in. */
async function fill(local: Local, prefix: string, fields = {}) {
  for (let round = 0, admitted = 0; ; round++) {
    const responses = await local.allow(checks(`${round} ${prefix}`, 200, fields));
    admitted += responses.filter((response) => response.allowed).length;
    if (responses.some((response) => response.error?.reason === "MEMORY_FULL")) return admitted;
  }
}

it("refuses new keys at the cap, and goes on enforcing the limits that it has", async () => {
  const local = await openLocal({ maxBytes: 2 * MIB });
  await local.allow(checks("known", 100));
  await fill(local, "flood");
  const verdicts = [];
  for (let round = 0; round < 3; round++) {
    local.clock.ms++;
    verdicts.push(new Set((await local.allow(checks("known", 100))).map((response) => response.allowed)));
  }
  expect(verdicts).toEqual([new Set([true]), new Set([true]), new Set([false])]);
  expect(local.memory.usedBytes).toBeLessThanOrEqual(2 * MIB);
});

it.each([1, 16])("lets no namespace starve a small one of %i MiB", async (mib) => {
  const local = await openLocal({ maxBytes: mib * MIB });
  const terms = { limit: 1000, windowMs: MINUTE };
  const reasons = async (requests: object[]) =>
    new Set((await local.allow(requests)).map(({ error }) => error?.reason));
  await local.allow(checks("known", 20, { ...terms, namespace: "small" }));
  await fill(local, "flood", terms);
  const growing = Array.from({ length: 9 }, (_, round) => checks(`${round} flood`, 200, terms)).flat();
  do local.clock.ms++;
  while (!(await reasons(growing)).has("MEMORY_FULL"));

  for (let round = 0; round < 10; round++) {
    local.clock.ms++;
    await local.allow([...growing, ...checks(`more ${round}`, 200, terms)]);
    const small = [...checks("known", 20), ...checks(`new ${round} `, 5 * mib)];
    const fields = { ...terms, namespace: "small" };
    expect(await reasons(small.map((check) => ({ ...check, ...fields })))).toEqual(new Set([undefined]));
  }
  expect(await reasons(checks("one more", 1, terms))).toEqual(new Set(["MEMORY_FULL"]));
  expect(local.memory.usedBytes).toBeLessThanOrEqual(mib * MIB);
});

it.each([5, 200])("leaves a small namespace room when %i others fill the memory", async (others) => {
  const local = await openLocal({ maxBytes: 8 * MIB });
  const terms = { limit: 1000, windowMs: MINUTE };
  const spread = (prefix: string) =>
    checks(prefix, 5000, terms).map((check, n) => ({ ...check, namespace: `${n % others}` }));
  for (let round = 0; round < 60; round++) {
    local.clock.ms++;
    await local.allow([...spread(`${round} `), ...spread("0 ")]);
  }
  expect((await local.allow(spread("more"))).at(-1)).toMatchObject({ error: { reason: "MEMORY_FULL" } });
  const small = await local.allow(checks("k", 50, { ...terms, namespace: "small" }));
  expect(small.filter(({ allowed }) => allowed)).toHaveLength(50);
});

it("counts a namespace as small again once its keys have gone", async () => {
  const local = await openLocal({ maxBytes: 2 * MIB });
  await fill(local, "k", { namespace: "first" });
  local.clock.ms += MINUTE;
  local.sweep();
  await fill(local, "k", { namespace: "second" });
  expect(await fill(local, "k", { namespace: "first" })).toBeGreaterThan(1000);
});

it("charges nothing for an all-or-nothing batch that runs out of memory part of the way", async () => {
  const local = await openLocal({ maxBytes: MIB });
  await local.allow(checks("known", 1));
  await fill(local, "flood");
  await expect(local.allow([...checks("known", 1), ...checks("new", 5000)], true)).rejects.toMatchObject({
    code: 8,
  });
  const peeks = await local.allow([...checks("known", 1, { mode: 1 }), ...checks("new", 5000, { mode: 1 })]);
  expect(peeks.map((peek) => peek.remaining)).toEqual([2, ...Array(5000).fill(3)]);
});

it("gives the space of emptied windows to keys of any other size", async () => {
  const long = "k".repeat(900);
  const fresh = await fill(await openLocal({ maxBytes: 16 * MIB }), long);
  const local = await openLocal({ maxBytes: 16 * MIB });
  const empty = local.memory.usedBytes;
  await fill(local, "short");
  local.clock.ms += MINUTE + 1000;
  local.sweep();
  expect([local.keys(), local.memory.usedBytes]).toEqual([0, empty]);
  expect(await fill(local, long)).toBe(fresh);
});

it("leaves no holes when scattered keys outlive their neighbours", async () => {
  const local = await openLocal({ maxBytes: 30 * MIB });
  for (let round = 0; round < 20; round++) {
    await local.allow([
      ...checks(`brief ${round} `, 9900),
      ...checks(`lasts ${round} `, 100, { windowMs: 10 * MINUTE }),
    ]);
  }
  const full = local.memory.usedBytes;
  local.clock.ms += 2 * MINUTE;
  local.sweep();
  expect(local.keys()).toBe(2000);
  expect(local.memory.usedBytes).toBeLessThan(full / 25);
});

it("shrinks a log that was once long", async () => {
  const local = await openLocal();
  const check = { key: "k", limit: 1e6, windowMs: MINUTE };
  await local.allow(Array.from({ length: 50_000 }, (_, timestampMs) => ({ ...check, timestampMs })));
  await local.allow([{ ...check, timestampMs: 109_997 }]);
  local.sweep();
  expect(local.ledger.liveBytes).toBeLessThan(128);
  expect(await local.allow([{ ...check, timestampMs: 109_997 }])).toMatchObject([{ remaining: 1e6 - 4 }]);
});

it.each([
  ["a limit on the server's clock a second", {}, 2000],
  ["one stamped near that clock a minute", { timestampMs: START_MS - 60_000 }, 61_000],
  ["one on its own time line an hour", { timestampMs: 5 }, 3_601_000],
  ["a counter a minute", undefined, 360_000],
])("frees %s after its window", async (_, fields, ms) => {
  const local = await openLocal();
  await (fields ? local.allow(checks("k", 1, fields)) : local.hit([{ key: "k" }]));
  const keysAt = (ms: number) => ((local.clock.ms = START_MS + ms), local.sweep(), local.keys());
  expect([ms - 1, ms].map(keysAt)).toEqual([1, 0]);
});

it("frees with no traffic and no help", async () => {
  const local = await openLocal();
  await local.allow(checks("k", 5000));
  local.clock.ms += 2 * MINUTE;
  await expect.poll(local.keys, { timeout: 20_000 }).toBe(0);
});

it("stays level while a million keys turn over", async () => {
  const local = await openLocal();
  const levels = [];
  for (let round = 100; round < 200; round++) {
    await local.allow(checks(`${round} `, 10_000));
    local.clock.ms += 20_000;
    local.sweep();
    levels.push(local.memory.usedBytes);
  }
  expect(Math.max(...levels)).toBeLessThan(levels[10]! * 1.5);
});

it("uses a freed page again while it is resident, and lets a collection take it", async () => {
  const memory = new Memory(2 ** 30);
  const take = () => memory.take(memory.pageBytes);
  const markAndFree = () => {
    const pages = Array.from({ length: 200 }, take);
    for (const { array } of pages) array[0]!++;
    const marks = new Set(pages.map(({ array }) => array[0]));
    for (const page of pages) memory.give(page);
    return [...marks];
  };
  expect([markAndFree(), markAndFree()]).toEqual([[1], [2]]);
  await nextTurn();
  setFlagsFromString("--expose-gc");
  runInNewContext("gc")();
  expect(markAndFree()).toEqual([1]);
});

it("finds every key while the buckets grow and shrink across pages", async () => {
  const local = await openLocal({ maxBytes: 16 * MIB });
  const kept = checks("kept", 2000, { limit: 1, windowMs: 60 * MINUTE });
  const refused = async () => (await local.allow(kept)).filter(({ allowed }) => allowed === false).length;
  await local.allow(kept);
  const { usedBytes } = local.memory;
  for (let round = 0; round < 2; round++) {
    for (let part = 0; part < 8; part++) await local.allow(checks(`${part} `, 10_000));
    expect([local.keys(), await refused()]).toEqual([82_000, 2000]);
    local.clock.ms += 2 * MINUTE;
    local.sweep();
    expect([local.keys(), await refused(), local.memory.usedBytes]).toEqual([2000, 2000, usedBytes]);
  }
});

it("keeps apart, and lists, thousands of windows on one key", async () => {
  const local = await openLocal();
  const windows = Array.from({ length: 5000 }, (_, n) => ({ key: "k", limit: 1, windowMs: 1000 + n }));
  const inspect = () => local.owner.run("inspect", { key: "k", namespace: "" });
  await local.allow(windows.slice(0, 700));
  expect((await inspect()).logs.map((log) => log.windowMs).sort()).toEqual(
    windows.slice(0, 700).map((w) => w.windowMs),
  );
  expect((await local.allow(windows)).map((response) => response.allowed)).toEqual(
    windows.map((_, n) => n >= 700),
  );
  expect(await inspect()).toMatchObject({ truncated: true, logs: { length: 1000 } });
});

it("stays exact as a log's running total wraps around 2^53", async () => {
  const local = await openLocal();
  const cost = 333_333_333_333_333;
  const responses = await local.allow(
    Array.from({ length: 200 }, (_, timestampMs) => ({
      key: "k",
      limit: 1e15,
      windowMs: 3,
      cost,
      timestampMs,
    })),
  );
  expect(new Set(responses.slice(2).map((response) => response.remaining))).toEqual(new Set([1]));
});

it("ends a sweep, whatever the length of a key and of its log", async () => {
  const local = await openLocal();
  const checks = Array.from({ length: 2048 }, (_, n) => {
    return {
      key: "k".repeat(1 + (n >> 1)),
      namespace: "n".repeat(n % 2 ? 128 : 0),
      limit: 1000,
      windowMs: 1000,
    };
  });
  const shards = local.ledger.shards.map((shard) => shard!);
  for (const stepMs of [...Array(120).fill(1), 1000]) {
    local.clock.ms += stepMs;
    await local.allow(checks);
    local.sweep();
  }
  expect(shards.flatMap((shard) => [...shard.sweep(local.ledger.now)])).not.toContain(true);
  expect(local.keys()).toBe(2048);
});

it("drops a scan for the busiest keys once its deadline has passed", async () => {
  const local = await openLocal();
  for (let round = 0; round < 10; round++) await local.allow(checks(`${round} `, 10_000));
  const scan = (deadline = Infinity) =>
    local.owner.run("topKeys", { perSecond: false, count: 1, prefix: "" }, { deadline });
  await expect(scan(0)).rejects.toMatchObject({ reason: "DEADLINE_PASSED" });
  expect((await scan()).logs).toHaveLength(1);
});
