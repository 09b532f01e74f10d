import { unpin } from "../harness/cores.js";
import { compare, rateOf, UNARY_EXTENT } from "../measure.js";
import { CLOSE_ROUNDS } from "../options.js";
import { atLeast, type Group } from "../report/report.js";
import { rateTable } from "../report/tables.js";
import type { Contender } from "../systems/contender.js";
import { startWeir, WEIR_UNARY } from "../systems/weir.js";

function withWorkers(count: number): Contender {
  return {
    ...WEIR_UNARY,
    name: `Weir, unary, --workers ${count}`,
    start() {
      unpin();
      return startWeir("--workers", `${count}`);
    },
  };
}

export const workers: Group = {
  name: "workers",
  async run() {
    const [one, two] = [withWorkers(1), withWorkers(2)];
    const rates = await compare([one, two], UNARY_EXTENT, CLOSE_ROUNDS);
    return {
      blocks: [
        "The server and the generator share two cores.",
        rateTable(rates, "one worker", rateOf(rates, one)),
      ],
      targets: [atLeast("Unary, two workers to one", rateOf(rates, two) / rateOf(rates, one), 1.3, 1.6)],
    };
  },
};
