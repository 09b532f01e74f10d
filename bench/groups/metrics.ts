import { HOST } from "../harness/program.js";
import { BATCHED_EXTENT, compare, rateOf, UNARY_EXTENT } from "../measure.js";
import { CLOSE_ROUNDS } from "../options.js";
import { atMost, type Group, type Target } from "../report/report.js";
import { rateHead, rateRows, table } from "../report/tables.js";
import { startWeir, WEIR_STREAM, WEIR_UNARY } from "../systems/weir.js";

const CASES = [
  { name: "a stream", off: WEIR_STREAM, extent: BATCHED_EXTENT },
  { name: "unary calls", off: WEIR_UNARY, extent: UNARY_EXTENT },
];

export const metrics: Group = {
  name: "metrics",
  async run() {
    const rows: string[][] = [];
    const targets: Target[] = [];
    for (const { name, off, extent } of CASES) {
      const on = {
        ...off,
        name: `${off.name}, metrics on`,
        start: () => startWeir("--metrics-listen", `${HOST}:0`),
      };
      const rates = await compare([off, on], extent, CLOSE_ROUNDS);
      rows.push(...rateRows(rates, rateOf(rates, off)));
      targets.push(
        atMost(`Cost of metrics on ${name}`, 100 * (1 - rateOf(rates, on) / rateOf(rates, off)), "%", 3),
      );
    }
    return {
      blocks: [
        "Nothing scrapes the metrics during a run. A difference within the spread is noise.",
        table(rateHead("To metrics off"), rows),
      ],
      targets,
    };
  },
};
