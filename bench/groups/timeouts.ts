import { STANDARD } from "../generator/load.js";
import { Session } from "../generator/session.js";
import { medianOf, percentile } from "../harness/statistics.js";
import { interleave, trial } from "../harness/trial.js";
import { compare, measure, rateOf, UNARY_EXTENT } from "../measure.js";
import { bySize, CLOSE_ROUNDS } from "../options.js";
import { atMost, type Group } from "../report/report.js";
import { figure, table } from "../report/tables.js";
import { available, type Contender } from "../systems/contender.js";
import { GUBERNATOR_UNARY } from "../systems/gubernator.js";
import { WEIR_ENVOY } from "../systems/weir-envoy.js";
import { WEIR_UNARY } from "../systems/weir.js";

/** Envoy's default timeout. */
const TIMEOUT_MS = 20;
const LOAD = 0.4;
const SECONDS = bySize({ smoke: 0.05, quick: 2, full: 10 });

type Result = Record<"latePercent" | "p50" | "p99" | "max", number>;

/** From a new server's very first call. */
function measureCold(contender: Contender, perSecond: number): Promise<Result> {
  return trial(`${contender.name} cold`, async () => {
    const server = await contender.start();
    const session = await Session.open(contender.protocol, server.ports, STANDARD);
    const { latenciesMs } = await measure({ server, session }, contender.model, STANDARD, {
      perSecond,
      seconds: SECONDS,
    });
    const sorted = Float64Array.from(latenciesMs).sort();
    return {
      latePercent: (100 * sorted.filter((ms) => ms > TIMEOUT_MS).length) / sorted.length,
      p50: percentile(sorted, 0.5),
      p99: percentile(sorted, 0.99),
      max: percentile(sorted, 1),
    };
  });
}

export const timeouts: Group = {
  name: "timeouts",
  async run() {
    const perSecond = LOAD * rateOf(await compare([GUBERNATOR_UNARY], UNARY_EXTENT), GUBERNATOR_UNARY);
    if (Number.isNaN(perSecond)) return { blocks: [], targets: [] };
    const contenders = available([WEIR_UNARY, WEIR_ENVOY, GUBERNATOR_UNARY]);
    const results = await interleave(contenders, (each) => measureCold(each, perSecond), CLOSE_ROUNDS);
    const rows = [...results].map(([{ name }, rounds]) => [
      name,
      figure(medianOf(rounds, "latePercent"), "%"),
      figure(Math.max(...rounds.map(({ latePercent }) => latePercent)), "%"),
      ...(["p50", "p99", "max"] as const).map((field) => figure(medianOf(rounds, field))),
    ]);
    const beyondPeer = (contender: Contender): number =>
      medianOf(results.get(contender), "latePercent") -
      medianOf(results.get(GUBERNATOR_UNARY), "latePercent");
    return {
      blocks: [
        `${figure(perSecond)} calls a second, which is ${100 * LOAD}% of Gubernator's full rate, for a new ` +
          `server's first ${SECONDS} s. The benchmark does not warm it up.`,
        table(
          ["System", `Over ${TIMEOUT_MS} ms`, "In the worst round", "p50 ms", "p99 ms", "Longest ms"],
          rows,
        ),
      ],
      targets: [
        atMost("Unary calls over 20 ms, beyond Gubernator's share", beyondPeer(WEIR_UNARY), "%", 0.1, 0),
        atMost("Envoy's calls over 20 ms, beyond Gubernator's share", beyondPeer(WEIR_ENVOY), "%", 0.1, 0),
      ],
    };
  },
};
