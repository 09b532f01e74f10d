import { setTimeout as sleep } from "node:timers/promises";
import { STANDARD } from "../generator/load.js";
import { LONE } from "../generator/protocol.js";
import { trial } from "../harness/trial.js";
import { warmUp, type Warm } from "../measure.js";
import { atMost, type Group } from "../report/report.js";
import { figure, table } from "../report/tables.js";
import { FLEXIBLE } from "../systems/clients.js";
import { available, type Contender } from "../systems/contender.js";
import { gubernator } from "../systems/gubernator.js";
import { redis } from "../systems/redis.js";
import { throttlecrabUnary } from "../systems/throttlecrab.js";
import { allow, weir } from "../systems/weir.js";

const RULE = { ...STANDARD, limit: 20, windowMs: 1000 };
/** One check, and then bursts of more than the limit. */
const BURSTS = [
  { atMs: 0, checks: 1 },
  ...[800, 1100, 1400, 1700, 2000].map((atMs) => ({ atMs, checks: 30 })),
];
/** A server's clock counts whole milliseconds. */
const ROUNDING_MS = 2;

const WEIR = weir("Weir", allow(LONE));
const EXACT = [WEIR, redis("list", "exact", LONE), redis("sorted set", "exact", LONE)];
const INEXACT = [gubernator("token bucket", LONE), throttlecrabUnary(LONE), FLEXIBLE];

/** The server decided at some time between these. */
interface Admission {
  readonly sentAt: number;
  readonly answeredAt: number;
}

async function sendBursts({ session }: Warm): Promise<Admission[]> {
  const admissions: Admission[] = [];
  const startedAt = performance.now();
  for (const { atMs, checks } of BURSTS) {
    await sleep(Math.max(0, startedAt + atMs - performance.now()));
    for (let check = 0; check < checks; check++) {
      const sentAt = performance.now();
      const score = await session.ask(0);
      if (Number.isNaN(score)) throw new Error("the server answered with an error");
      if (score === 1) admissions.push({ sentAt, answeredAt: performance.now() });
    }
  }
  return admissions;
}

/** Counts only admissions that were surely inside a window, so it never overstates. */
function mostInAnyWindow(admissions: readonly Admission[]): number {
  const inWindowFrom = ({ sentAt: start }: Admission): number =>
    admissions.filter(
      ({ sentAt, answeredAt }) => sentAt >= start && answeredAt < start + RULE.windowMs - ROUNDING_MS,
    ).length;
  return Math.max(0, ...admissions.map(inWindowFrom));
}

async function measureAll(): Promise<Map<Contender, Admission[]>> {
  const warms = new Map<Contender, Warm>();
  for (const contender of available([...EXACT, ...INEXACT])) {
    warms.set(contender, await warmUp(contender, RULE));
  }
  return new Map(
    await Promise.all([...warms].map(async ([each, warm]) => [each, await sendBursts(warm)] as const)),
  );
}

export const exactness: Group = {
  name: "exactness",
  async run() {
    const results = await trial("Exactness", measureAll);
    const rows = [...results].map(([contender, admissions]) => {
      const most = mostInAnyWindow(admissions);
      if (EXACT.includes(contender) && (most > RULE.limit || admissions.length <= RULE.limit)) {
        throw new Error(`${contender.name} admitted ${admissions.length}, and ${most} in one window`);
      }
      return [contender.name, `${admissions.length}`, `${most}`, figure(most / RULE.limit, "x")];
    });
    return {
      blocks: [
        `One key with a limit of ${RULE.limit} a second gets one check, and from 0.8 s a burst of 30 every 0.3 s. ` +
          "The inexact systems promise an average rate, not a bound on every window.",
        table(["System", "Admitted", "Most in any second", "To the limit"], rows),
      ],
      targets: [
        atMost(
          "Most admitted in any window, to the limit",
          mostInAnyWindow(results.get(WEIR)!) / RULE.limit,
          "x",
          1,
        ),
      ],
    };
  },
};
