import { STANDARD } from "../generator/load.js";
import { BY_1000 } from "../generator/protocol.js";
import { interleave } from "../harness/trial.js";
import { BATCHED_EXTENT, measureAfresh, rateOf } from "../measure.js";
import { atLeast, type Group } from "../report/report.js";
import { ratePanel, rateTable } from "../report/tables.js";
import { available } from "../systems/contender.js";
import { gubernator } from "../systems/gubernator.js";
import { IDLE_STREAM } from "../systems/node-programs.js";
import { REDIS_PIPELINED } from "../systems/redis.js";
import { THROTTLECRAB_PIPELINED } from "../systems/throttlecrab.js";
import { WEIR_BATCH, WEIR_SINGLES, WEIR_STREAM } from "../systems/weir.js";

const GUBERNATOR_BATCH = gubernator("batch of 1,000", BY_1000);

/** Weir is soon through the common run. This one takes in its snapshots, and still stays under the limits. */
const SUSTAINED = { ...WEIR_STREAM, name: "Weir, stream of 128, a longer run" };
const SUSTAINED_EXTENT = { ...BATCHED_EXTENT, decisions: 5 * BATCHED_EXTENT.decisions! };

export const stream: Group = {
  name: "stream",
  async run() {
    const peers = [...REDIS_PIPELINED, GUBERNATOR_BATCH, THROTTLECRAB_PIPELINED];
    const rates = await interleave(
      available([WEIR_STREAM, SUSTAINED, WEIR_BATCH, WEIR_SINGLES, IDLE_STREAM, ...peers]),
      (each) => measureAfresh(each, STANDARD, each === SUSTAINED ? SUSTAINED_EXTENT : BATCHED_EXTENT),
    );
    const redis = rateOf(rates, ...REDIS_PIPELINED);
    const batchRatio = rateOf(rates, WEIR_BATCH) / rateOf(rates, GUBERNATOR_BATCH);
    return {
      blocks: [rateTable(rates, "the faster Redis", redis)],
      targets: [
        atLeast("Stream of 128 a message, to pipelined Redis", rateOf(rates, WEIR_STREAM) / redis, 5, 10),
        atLeast("Batch of 1,000, to Gubernator's", batchRatio, 7.5, 12),
        atLeast("Stream of 1 a message, to pipelined Redis", rateOf(rates, WEIR_SINGLES) / redis, 2, 3),
      ],
      panel: ratePanel("Streams, batches and pipelines", rates),
    };
  },
};
