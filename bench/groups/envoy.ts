import { compare, rateOf, UNARY_EXTENT } from "../measure.js";
import { CLOSE_ROUNDS } from "../options.js";
import { atLeast, type Group } from "../report/report.js";
import { rateTable } from "../report/tables.js";
import { WEIR_ENVOY } from "../systems/weir-envoy.js";
import { WEIR_UNARY } from "../systems/weir.js";

export const envoy: Group = {
  name: "envoy",
  async run() {
    const rates = await compare([WEIR_UNARY, WEIR_ENVOY], UNARY_EXTENT, CLOSE_ROUNDS);
    const allow = rateOf(rates, WEIR_UNARY);
    return {
      blocks: [rateTable(rates, "Allow", allow)],
      targets: [
        atLeast("Envoy's ShouldRateLimit, to unary Allow", rateOf(rates, WEIR_ENVOY) / allow, 0.8, 0.9),
      ],
    };
  },
};
