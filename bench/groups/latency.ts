import { STANDARD } from "../generator/load.js";
import { ONE_BY_ONE } from "../generator/protocol.js";
import { medianOf, percentile, spread } from "../harness/statistics.js";
import { interleave } from "../harness/trial.js";
import { measureAfresh } from "../measure.js";
import { bySize } from "../options.js";
import { atMost, type Group } from "../report/report.js";
import { figure, percent, table } from "../report/tables.js";
import { available, type Contender } from "../systems/contender.js";
import { IDLE_STREAM } from "../systems/node-programs.js";
import { redis } from "../systems/redis.js";
import { WEIR_SINGLES, WEIR_STREAM, WEIR_UNARY } from "../systems/weir.js";

const LATENCY_SECONDS = bySize({ smoke: 0.05, quick: 0.5, full: 10 });
/** The share of a run that is also reported alone, since Node is still compiling then. */
const EARLY = 0.2;
const FULL_LOAD_SECONDS = bySize({ smoke: 0.05, quick: 0.3, full: 1.5 });

export type Latency = Record<"perSecond" | "p50" | "p99" | "p999" | "max" | "earlyP99", number>;

export async function measureLatency(contender: Contender, perSecond: number): Promise<Latency> {
  const extent = { perSecond, seconds: LATENCY_SECONDS };
  const { latenciesMs } = await measureAfresh(contender, STANDARD, extent, "open loop");
  const sorted = Float64Array.from(latenciesMs).sort();
  const at = (fraction: number): number => percentile(sorted, fraction);
  const early = Float64Array.from(latenciesMs.slice(0, Math.ceil(latenciesMs.length * EARLY))).sort();
  return {
    perSecond,
    p50: at(0.5),
    p99: at(0.99),
    p999: at(0.999),
    max: at(1),
    earlyP99: percentile(early, 0.99),
  };
}

export function latencyTable(latencies: ReadonlyMap<Contender, readonly Latency[]>): string {
  const rows = [...latencies].map(([{ name }, rounds]) => [
    name,
    ...(["perSecond", "p50", "p99", "p999", "max", "earlyP99"] as const).map((field) =>
      figure(medianOf(rounds, field)),
    ),
    percent(spread(rounds.map(({ p99 }) => p99))),
  ]);
  return table(
    [
      "System",
      "Decisions/s",
      "p50 ms",
      "p99 ms",
      "p99.9 ms",
      "Longest ms",
      "p99 ms, first fifth",
      "Spread of p99",
    ],
    rows,
  );
}

export const latency: Group = {
  name: "latency",
  async run() {
    const contenders = available([
      WEIR_STREAM,
      WEIR_SINGLES,
      IDLE_STREAM,
      WEIR_UNARY,
      redis("list", "pipelined", ONE_BY_ONE),
    ]);
    const full = await interleave(
      contenders,
      (each) => measureAfresh(each, STANDARD, { seconds: FULL_LOAD_SECONDS }),
      1,
    );
    const latencies = await interleave(contenders, (each) =>
      measureLatency(each, medianOf(full.get(each), "perSecond") / 2),
    );
    const p99 = (contender: Contender): number => medianOf(latencies.get(contender), "p99");
    return {
      blocks: ["Each system is at half of its own full load.", latencyTable(latencies)],
      targets: [
        atMost("p99 at half load, stream of 128 a message", p99(WEIR_STREAM), " ms", 2, 1),
        atMost("p99 at half load, stream of 1 a message", p99(WEIR_SINGLES), " ms", 2, 1),
      ],
    };
  },
};
