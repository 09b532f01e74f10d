import { UNARY, UNPIPELINED } from "../generator/protocol.js";
import { compare, rateOf, UNARY_EXTENT } from "../measure.js";
import { CLOSE_ROUNDS } from "../options.js";
import { atLeast, type Group } from "../report/report.js";
import { ratePanel, rateTable } from "../report/tables.js";
import { GUBERNATOR_UNARY } from "../systems/gubernator.js";
import { IDLE_HTTP2, WEIR_ON_GRPC_JS } from "../systems/node-programs.js";
import { redis } from "../systems/redis.js";
import { throttlecrabUnary } from "../systems/throttlecrab.js";
import { WEIR_UNARY } from "../systems/weir.js";

const PEERS = [
  GUBERNATOR_UNARY,
  throttlecrabUnary(UNARY),
  redis("list", "not pipelined", UNPIPELINED),
  redis("sorted set", "not pipelined", UNPIPELINED),
];

export const unary: Group = {
  name: "unary",
  async run() {
    const rates = await compare(
      [WEIR_UNARY, WEIR_ON_GRPC_JS, IDLE_HTTP2, ...PEERS],
      UNARY_EXTENT,
      CLOSE_ROUNDS,
    );
    const weir = rateOf(rates, WEIR_UNARY);
    return {
      blocks: [rateTable(rates, "Weir", weir)],
      targets: [atLeast("Unary, to Gubernator", weir / rateOf(rates, GUBERNATOR_UNARY), 1.7, 2.5)],
      panel: ratePanel("One call for each decision", rates),
    };
  },
};
