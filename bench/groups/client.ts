import { compare, rateOf } from "../measure.js";
import { bySize } from "../options.js";
import { atLeast, type Group } from "../report/report.js";
import { ratePanel, rateTable } from "../report/tables.js";
import { FLEXIBLE, FLEXIBLE_PIPELINED, WEIR_CLIENT } from "../systems/clients.js";

const EXTENT = bySize({
  smoke: { decisions: 2000 },
  quick: { decisions: 200_000, seconds: 1 },
  full: { decisions: 500_000, seconds: 3 },
});

export const client: Group = {
  name: "client",
  async run() {
    const rates = await compare([WEIR_CLIENT, FLEXIBLE, FLEXIBLE_PIPELINED], EXTENT);
    const peer = rateOf(rates, FLEXIBLE, FLEXIBLE_PIPELINED);
    return {
      blocks: [
        "One Node process awaits 256 checks at a time. Here the generator's CPU is the library's. " +
          "rate-limiter-flexible runs on ioredis, with its automatic pipelining off and on.",
        rateTable(rates, "the faster peer", peer),
      ],
      targets: [
        atLeast("TypeScript client, to rate-limiter-flexible", rateOf(rates, WEIR_CLIENT) / peer, 3.3, 6),
      ],
      panel: ratePanel("From Node, 256 checks at a time", rates),
    };
  },
};
