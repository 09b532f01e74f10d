import { cpSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { RefundRequest } from "../../generated/weir/v1/rate_limiter.js";
import { openDisk } from "../../src/journal/disk.js";
import { FakeDisk } from "../support/fake-disk.js";
import { openLocal } from "../support/local.js";
import { ManualClock, START_MS } from "../support/manual-clock.js";
import { connectForTest } from "../support/rpc.js";
import { tempDir } from "../support/temp.js";
import { weirForTest } from "../support/weir-process.js";

const HOUR = 3_600_000;
const DAY = 24 * HOUR;
const CHECK = { key: "k", limit: 1, windowMs: 10_000 };

/** A node that has spent its limit and counted a hit, and a way to kill it and start another. */
async function spent(clock = new ManualClock(), before = () => {}) {
  let disk = new FakeDisk();
  const local = await openLocal({ disk, clock });
  before();
  await Promise.all([local.allow([CHECK]), local.hit([CHECK])]);
  const restart = (next: ManualClock) =>
    openLocal({ disk: (disk = new FakeDisk(disk.contents())), clock: next });
  return { local, clock, restart };
}

describe.each([-DAY, -1500, 1500, DAY])("a step of the wall clock by %d ms", (stepMs) => {
  it("moves timestamps, and no window", async () => {
    const { local, clock } = await spent();
    clock.step(stepMs);
    clock.ms += 4000;
    expect(await local.allow([CHECK])).toMatchObject([{ retryAfterMs: 6000, timestampMs: clock.ms }]);
    expect(await local.hit([CHECK])).toMatchObject([
      { hits: 2, timestampSeconds: Math.floor(clock.ms / 1000) },
    ]);
    expect(await local.allow([{ ...CHECK, timestampMs: clock.ms - 1 }])).toMatchObject([
      { retryAfterMs: 6000 },
    ]);
  });

  it("does not pass for downtime on the same boot, and is not kept once it is put right", async () => {
    const { clock, restart } = await spent();
    for (const [step, retryAfterMs] of [
      [stepMs, 6000],
      [-stepMs, 2000],
    ] as const) {
      clock.step(step);
      clock.ms += 4000;
      const local = await restart(clock);
      expect(await local.allow([CHECK])).toMatchObject([{ retryAfterMs, timestampMs: clock.ms }]);
      expect([await local.hits("k"), clock.steps.lastMs]).toEqual([1, step]);
    }
  });

  it("is remembered across a reboot", async () => {
    const clock = new ManualClock();
    const { restart } = await spent(clock, () => clock.step(stepMs));
    const local = await restart(new ManualClock(clock.ms + 4000));
    expect([await local.allow([CHECK]), await local.hits("k")]).toMatchObject([[{ retryAfterMs: 6000 }], 1]);
  });

  it("leaves an earlier reply's timestamp good for a refund, after a restart too", async () => {
    const { clock, restart } = await spent();
    clock.ms += 2000;
    clock.step(stepMs);
    clock.ms += 2000;
    const { owner } = await restart(clock);
    const refund = RefundRequest.create({ ...CHECK, admittedAtMs: START_MS });
    expect(await owner.run("refund", refund)).toMatchObject({ refunded: 1 });
  });

  it("leaves a key on its own time line alone", async () => {
    const local = await openLocal();
    await local.allow([{ ...CHECK, timestampMs: 0 }]);
    local.clock.step(stepMs);
    expect(await local.allow([{ ...CHECK, timestampMs: 300 }])).toMatchObject([{ retryAfterMs: 9700 }]);
  });
});

it.each([
  ["counts the downtime by the wall clock", 4000, 6000],
  ["frees a window that has passed", 10_000, 0],
  ["frees nothing if the wall clock is behind", -DAY, 10_000],
])("after a reboot, %s", async (_, downtimeMs, retryAfterMs) => {
  const local = await (await spent()).restart(new ManualClock(START_MS + downtimeMs));
  expect(await local.allow([CHECK])).toMatchObject([{ retryAfterMs, timestampMs: START_MS + downtimeMs }]);
});

it.each([-DAY, DAY])(
  "keeps what was stamped near the server's clock through its step by %d ms",
  async (stepMs) => {
    const local = await openLocal();
    await local.allow([{ ...CHECK, timestampMs: START_MS }]);
    await local.hit([{ key: "k", count: 9, timestampSeconds: START_MS / 1000 }]);
    for (const [step, hits] of [
      [stepMs, 10],
      [-stepMs, 11],
    ] as const) {
      local.clock.step(step);
      expect(await local.allow([CHECK])).toMatchObject([{ retryAfterMs: 10_000 }]);
      expect(await local.hit([CHECK])).toMatchObject([{ hits }]);
    }
  },
);

it("heals a format 1 journal that was left a day ahead, and keeps its usage", async () => {
  const directory = tempDir();
  cpSync(new URL("../fixtures/format-1", import.meta.url), directory, { recursive: true });
  const local = await openLocal({ disk: await openDisk(directory), clock: new ManualClock(START_MS - DAY) });
  expect(await local.owner.run("inspect", { key: "tail", namespace: "" })).toMatchObject({
    counter: { hits: 3 },
    logs: [{ used: 5, resetAfterMs: 60_000, timestampMs: START_MS - DAY }],
  });
  await local.ledger.close();
});

it.runIf(process.platform === "linux")(
  "follows, logs and counts a real server's step, and restarts across another",
  async () => {
    const directory = tempDir();
    const errorFile = join(tempDir(), "error");
    const setError = (ms: number) => writeFileSync(errorFile, String(ms));
    const wrongClock = `import { readFileSync } from "node:fs"; const { now } = Date; let error = 0;
    Date.now = () => now() + (error = Number(readFileSync(${JSON.stringify(errorFile)}, "utf8") || error));`;
    const env = { NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(wrongClock)}` };
    const serve = () => weirForTest(["--data-dir", directory, "--metrics-listen", "127.0.0.1:0"], { env });
    const check = { key: "k", limit: 1, window_ms: HOUR };
    const errorOf = ({ timestamp_ms }: { timestamp_ms: number }) =>
      Math.round((timestamp_ms - Date.now()) / 60_000) + 0;

    setError(-2 * HOUR);
    const first = await serve();
    const rpc = connectForTest(first.address);
    expect(errorOf(await rpc.call("Allow", check))).toBe(-120);
    setError(0);
    const refusal = await rpc.call("Allow", check);
    expect([refusal.allowed, errorOf(refusal)]).toEqual([false, 0]);
    const metrics = await (await fetch(`http://${first.metricsAddress}/metrics`)).text();
    expect(metrics).toMatch(/^weir_clock_steps_total 1\n[^]*^weir_clock_step_seconds 7(199|200)/m);
    expect(await first.waitForLog(/the wall clock has stepped/)).toMatchObject({
      stepMs: expect.closeTo(2 * HOUR, -2),
    });
    await first.stop("SIGKILL");

    setError(DAY);
    const again = await connectForTest((await serve()).address).call("Allow", check);
    expect([again.allowed, errorOf(again)]).toEqual([false, 24 * 60]);
  },
);
