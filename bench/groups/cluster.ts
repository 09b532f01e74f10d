import { interleave } from "../harness/trial.js";
import { BATCHED_EXTENT, compare, rateOf } from "../measure.js";
import { SIZE } from "../options.js";
import { atLeast, type Group } from "../report/report.js";
import { rateTable } from "../report/tables.js";
import { available, type Contender } from "../systems/contender.js";
import { REDIS_PIPELINED } from "../systems/redis.js";
import { startWeirCluster } from "../systems/weir-cluster.js";
import { allowTogether, WEIR_SINGLES, WEIR_STREAM } from "../systems/weir.js";
import { latencyTable, measureLatency } from "./latency.js";

const EXTENT = { ...BATCHED_EXTENT, decisions: BATCHED_EXTENT.decisions! / 2 };
/** Light enough that no set-up queues, so that what shows is the time of a commit and a hop. */
const LIGHT_PER_SECOND = 500;

function onNats(name: string, size: number, jetstream?: object, natsSize?: number): Contender {
  return {
    ...WEIR_STREAM,
    name,
    needs: ["nats-server"],
    start: () => startWeirCluster(size, jetstream, natsSize),
  };
}

const ONE_NODE = onNats("Weir, 1 node on 1 NATS server", 1);
const CLUSTERS = [
  ONE_NODE,
  onNats("The same, `sync_interval: always`", 1, { sync_interval: "always" }),
  onNats("Weir, 3 nodes on 3 NATS servers", 3),
];
const TOGETHER: Contender = {
  ...onNats("Weir, 2 nodes on 1 NATS server, `all_or_nothing` pairs", 2, {}, 1),
  protocol: allowTogether({ items: 2, connections: 4, inFlight: 256 }),
};

export const cluster: Group = {
  name: "cluster",
  isExtra: SIZE === "quick",
  async run() {
    const rates = await compare([...CLUSTERS, TOGETHER, ...REDIS_PIPELINED], EXTENT);
    const redis = rateOf(rates, ...REDIS_PIPELINED);
    const singles = [
      { ...WEIR_STREAM, name: "Weir, 1 node on its file journal" },
      ...available(CLUSTERS),
    ].map((each) => ({
      ...each,
      protocol: WEIR_SINGLES.protocol,
    }));
    const latencies = await interleave(singles, (each) => measureLatency(each, LIGHT_PER_SECOND), 1);
    return {
      blocks: [
        "Streams of 128 a message, for half the usual count. NATS counts as part of the server. One node shares " +
          "its core with its NATS server. Three nodes, their NATS servers and the generator all share two cores, " +
          "so that row shows the cost of forwarding and replication, not what three machines would do. " +
          "The `all_or_nothing` row has two random keys in each message, and counts each as a check.",
        rateTable(rates, "the faster Redis", redis),
        "Latency under a light load, on streams of 1 a message, in one round:",
        latencyTable(latencies),
      ],
      targets: [atLeast("One node on NATS, to pipelined Redis", rateOf(rates, ONE_NODE) / redis, 2)],
    };
  },
};
