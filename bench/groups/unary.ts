import { UNARY } from "../generator/protocol.js";
import { compare, rateOf, UNARY_EXTENT } from "../measure.js";
import { CLOSE_ROUNDS } from "../options.js";
import { atLeast, type Group } from "../report/report.js";
import { ratePanel, rateTable } from "../report/tables.js";
import { gubernator } from "../systems/gubernator.js";
import { IDLE_GRPC_JS } from "../systems/idle.js";
import { redis } from "../systems/redis.js";
import { throttlecrabUnary } from "../systems/throttlecrab.js";
import { WEIR_UNARY } from "../systems/weir.js";

/** Redis takes one call at a time on a connection, so it gets as many connections as the others get calls. */
const UNPIPELINED = { items: 1, connections: UNARY.connections * UNARY.inFlight, inFlight: 1 };

const PEERS = [
  gubernator("unary", UNARY),
  throttlecrabUnary(UNARY),
  redis("list", "not pipelined", UNPIPELINED),
  redis("sorted set", "not pipelined", UNPIPELINED),
];

export const unary: Group = {
  name: "unary",
  async run() {
    const rates = await compare([WEIR_UNARY, IDLE_GRPC_JS, ...PEERS], UNARY_EXTENT, CLOSE_ROUNDS);
    const weir = rateOf(rates, WEIR_UNARY);
    return {
      blocks: [rateTable(rates, "Weir", weir)],
      targets: [
        atLeast("Unary, to a grpc-js handler that does nothing", weir / rateOf(rates, IDLE_GRPC_JS), 0.9, 1),
      ],
      panel: ratePanel("One call for each decision", rates),
    };
  },
};
