import { compare, rateOf, UNARY_EXTENT } from "../measure.js";
import { CLOSE_ROUNDS } from "../options.js";
import { atLeast, type Group } from "../report/report.js";
import { rateTable } from "../report/tables.js";
import { GUBERNATOR_JSON } from "../systems/gubernator.js";
import { WEIR_JSON } from "../systems/weir.js";

export const http: Group = {
  name: "http",
  async run() {
    const rates = await compare([WEIR_JSON, GUBERNATOR_JSON], UNARY_EXTENT, CLOSE_ROUNDS);
    const gubernator = rateOf(rates, GUBERNATOR_JSON);
    return {
      blocks: [rateTable(rates, "Gubernator", gubernator)],
      targets: [atLeast("JSON over HTTP, to Gubernator", rateOf(rates, WEIR_JSON) / gubernator, 2, 4)],
    };
  },
};
