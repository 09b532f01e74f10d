import { setTimeout as sleep } from "node:timers/promises";
import { inTurn, STANDARD, uniform, type Load } from "../generator/load.js";
import { ALL_ADMITTED } from "../generator/model.js";
import type { Extent } from "../generator/session.js";
import { residentBytes } from "../harness/proc.js";
import { trial } from "../harness/trial.js";
import { measure, warmUp, type Rate, type Warm } from "../measure.js";
import { bySize, SIZE } from "../options.js";
import { atMost, type Group } from "../report/report.js";
import { figure, percent, table, whole } from "../report/tables.js";
import { available, type Contender } from "../systems/contender.js";
import { REDIS_LIST } from "../systems/redis.js";
import { statusReader } from "../systems/weir-status.js";
import { startWeir, WEIR_STREAM } from "../systems/weir.js";

const KEYS = bySize({ smoke: 12_800, quick: 1_024_000, full: 10_000_000 });
const MAX_PHASE_SECONDS = 75;
/** The window keeps every key through the first phases, and lets them go in the last. */
const RULE = { ...STANDARD, limit: 1e9, windowMs: 60_000 };
const HOT_KEY = uniform(1);

type Phase = Rate & { readonly name: string; readonly residentBytes: number };

/** Just enough in flight to keep the server busy, so that a gap between replies is a stall of its own. */
function gently(contender: Contender): Contender {
  return { ...contender, protocol: { ...contender.protocol, connections: 1, inFlight: 4 } };
}

async function runPhase(name: string, warm: Warm, load: Load, extent: Extent): Promise<Phase> {
  const rate = await measure(warm, ALL_ADMITTED, load, { seconds: MAX_PHASE_SECONDS, ...extent });
  const note = rate.seconds >= MAX_PHASE_SECONDS ? " (cut off)" : "";
  return { ...rate, name: name + note, residentBytes: residentBytes(warm.server.pids) };
}

async function fillAndRevisit(warm: Warm, windowMs: number): Promise<Phase[]> {
  const rule = { ...RULE, windowMs };
  return [
    await runPhase(`Growing to ${whole(KEYS)} keys`, warm, { ...rule, ...inTurn(KEYS) }, { decisions: KEYS }),
    await runPhase("Random keys among them", warm, { ...rule, ...uniform(KEYS) }, { decisions: KEYS / 5 }),
  ];
}

async function weirPhases(): Promise<Phase[]> {
  const server = await startWeir("--log-level", "debug"); // Only so that it tells of each snapshot.
  const warm = await warmUp(gently(WEIR_STREAM), RULE, server);
  const countKeys = await statusReader(server, ({ keys }) => keys ?? 0);
  const phases = await fillAndRevisit(warm, RULE.windowMs);
  const hotKeyUntil = async (name: string, isDone: () => boolean | Promise<boolean>): Promise<void> => {
    let done = false;
    const running = runPhase(name, warm, { ...RULE, ...HOT_KEY }, { until: () => done });
    while (!done && !(await Promise.race([running, sleep(100)]))) done = await isDone();
    const phase = await running;
    phases.push({ ...phase, name: `${phase.name}: ${whole(await countKeys())} keys left` });
  };

  const snapshots = (): number => server.program.output().split("compacted the journal").length;
  const before = snapshots();
  await hotKeyUntil("One key, until a snapshot is done", () => snapshots() > before);
  if (SIZE === "full") {
    await hotKeyUntil("One key, until sweeps free nine in ten", async () => (await countKeys()) < KEYS / 10);
  }
  return phases;
}

function phaseTable(phases: readonly Phase[]): string {
  const head = [
    "Phase",
    "Longest stall, ms",
    "Decisions/s",
    "Server µs each",
    "Generator CPU",
    "Seconds",
    "Resident MiB",
  ];
  const rows = phases.map((phase) => [
    phase.name,
    ...[phase.stallMs, phase.perSecond, phase.serverMicros].map((value) => figure(value)),
    percent(phase.generatorBusy),
    figure(phase.seconds),
    figure(phase.residentBytes / 2 ** 20),
  ]);
  return table(head, rows);
}

export const scale: Group = {
  name: "scale",
  async run() {
    const phases = await trial("Weir, many keys", weirPhases);
    const longestMs = Math.max(...phases.map(({ stallMs }) => stallMs));
    return {
      blocks: [
        "Weir under full load on one stream, in one round. A stall is the time between two replies, " +
          "so it takes in any pause of the generator or the machine.",
        phaseTable(phases),
      ],
      targets: [atMost(`Longest stall, up to ${whole(KEYS)} keys`, longestMs, " ms", 20, 5)],
    };
  },
};

export const scaleRedis: Group = {
  name: "scale-redis",
  isExtra: true,
  async run() {
    const blocks = ["Redis's list under the same load, with a window long enough to keep every key."];
    const rule = { ...RULE, windowMs: 600_000 };
    for (const redis of available([gently(REDIS_LIST)])) {
      const phases = await trial("Redis, many keys", async () =>
        fillAndRevisit(await warmUp(redis, rule), rule.windowMs),
      );
      blocks.push(phaseTable(phases));
    }
    return { blocks, targets: [] };
  },
};
