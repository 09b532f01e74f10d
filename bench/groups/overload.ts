import { setTimeout as sleep } from "node:timers/promises";
import { offer } from "../generator/deadlines.js";
import { STANDARD } from "../generator/load.js";
import { medianOf, spread } from "../harness/statistics.js";
import { interleave, trial } from "../harness/trial.js";
import { measure, UNARY_EXTENT, warmUp } from "../measure.js";
import { bySize } from "../options.js";
import { atLeast, atMost, type Group } from "../report/report.js";
import { figure, percent, table } from "../report/tables.js";
import { available, type Contender } from "../systems/contender.js";
import { GUBERNATOR_UNARY } from "../systems/gubernator.js";
import { statusReader } from "../systems/weir-status.js";
import { WEIR_UNARY } from "../systems/weir.js";

const TERMS = { connections: 50, timeoutMs: 250, seconds: bySize({ smoke: 0.1, quick: 2, full: 10 }) };
/** For the calls that were cancelled last to be read. */
const SETTLE_MS = 300;

type Result = Record<"capacity" | "inTime" | "wasted", number>;

function measureOverload(contender: Contender): Promise<Result> {
  return trial(`${contender.name} overload`, async () => {
    const warm = await warmUp(contender, STANDARD);
    const { perSecond: capacity } = await measure(warm, contender.model, STANDARD, UNARY_EXTENT);
    // Only Weir says how many requests it has decided.
    const decided =
      contender === WEIR_UNARY
        ? await statusReader(warm.server, ({ allowed = 0, refused = 0 }) => allowed + refused)
        : () => Promise.resolve(NaN);
    const before = await decided();
    const terms = { ...TERMS, perSecond: 2 * capacity };
    const inTime = await offer(warm.server.ports[0]!, contender.protocol.method!, STANDARD, terms);
    await sleep(SETTLE_MS);
    return {
      capacity,
      inTime: inTime / TERMS.seconds / capacity,
      wasted: 1 - inTime / ((await decided()) - before),
    };
  });
}

export const overload: Group = {
  name: "overload",
  async run() {
    const results = await interleave(available([WEIR_UNARY, GUBERNATOR_UNARY]), measureOverload);
    const rows = [...results].map(([{ name }, rounds]) => [
      name,
      figure(medianOf(rounds, "capacity")),
      figure(medianOf(rounds, "inTime"), "x"),
      percent(spread(rounds.map(({ inTime }) => inTime))),
      figure(100 * medianOf(rounds, "wasted"), "%"),
    ]);
    const weir = results.get(WEIR_UNARY);
    return {
      blocks: [
        `Each system is offered twice its own capacity for ${TERMS.seconds} s, on ${TERMS.connections} connections, ` +
          `with deadlines of ${TERMS.timeoutMs} ms.`,
        table(
          [
            "System",
            "Capacity, calls/s",
            "In time, to capacity",
            "Spread",
            "Charges for callers who had gone",
          ],
          rows,
        ),
      ],
      targets: [
        atLeast("Answered in time at twice capacity, to capacity", medianOf(weir, "inTime"), 0.6, 0.9),
        atMost("Charges then for callers who had gone", 100 * medianOf(weir, "wasted"), "%", 5),
      ],
    };
  },
};
