import { inTurn, STANDARD, uniform } from "../generator/load.js";
import { ALL_ADMITTED } from "../generator/model.js";
import { residentBytes } from "../harness/proc.js";
import { trial } from "../harness/trial.js";
import { measure, warmUp } from "../measure.js";
import { bySize } from "../options.js";
import { atMost, type Group, type Target } from "../report/report.js";
import { figure, table, whole } from "../report/tables.js";
import { available, type Contender } from "../systems/contender.js";
import { REDIS_LIST, REDIS_SORTED_SET } from "../systems/redis.js";
import { WEIR_STREAM } from "../systems/weir.js";

/** Redis is slow to fill, and has no heap whose swings need drowning out. */
const REDIS_SHARE = 1 / 16;

/** Whole messages for both, and just under a power of two, where Redis's tables are fullest. */
const MANY = 1_015_808;

/** For the warm-up. More would tip Redis's tables over that power of two. */
const FEW_KEYS = uniform(2000);

const CASES = [
  { entries: 1, must: 0.5, keys: bySize({ smoke: 2048, quick: MANY, full: MANY }) },
  { entries: 10, must: 0.5, keys: bySize({ smoke: 2048, quick: 212_992, full: MANY }) },
  { entries: 1000, must: 0.85, keys: bySize({ smoke: 64, quick: 4096, full: 10_240 }) },
];

interface Growth {
  readonly keys: number;
  readonly bytesPerKey: number;
}

/**
 * On one connection, all the other keys are decided between two of a key's entries: so none share a ms.
 * If entries would leave the window before all were in, it starts again with half as many keys.
 */
async function growthOf(contender: Contender, keys: number, entries: number): Promise<Growth> {
  const bytes = await trial(`${contender.name}, ${entries} entries`, async () => {
    const load = { ...STANDARD, ...inTurn(keys), limit: Math.max(STANDARD.limit, 2 * entries) };
    const protocol = { ...contender.protocol, connections: 1, inFlight: 16 };
    const warm = await warmUp({ ...contender, protocol }, load, undefined, FEW_KEYS);
    const before = residentBytes(warm.server.pids);
    const extent = { decisions: keys * entries, seconds: load.windowMs / 1000 };
    const { seconds } = await measure(warm, ALL_ADMITTED, load, extent);
    return seconds < extent.seconds ? residentBytes(warm.server.pids) - before : undefined;
  });
  return bytes === undefined ? growthOf(contender, keys / 2, entries) : { keys, bytesPerKey: bytes / keys };
}

export const memory: Group = {
  name: "memory",
  async run() {
    const rows: string[][] = [];
    const targets: Target[] = [];
    for (const { entries, must, keys: wanted } of CASES) {
      const { keys, bytesPerKey: weir } = await growthOf(WEIR_STREAM, wanted, entries);
      const peers = [NaN, NaN];
      for (const [index, redis] of available([REDIS_LIST, REDIS_SORTED_SET]).entries()) {
        peers[index] = (await growthOf(redis, wanted * REDIS_SHARE, entries)).bytesPerKey;
      }
      const ratio = weir / Math.min(...peers);
      rows.push([
        whole(entries),
        whole(keys),
        ...[weir, ...peers].map((bytes) => figure(bytes)),
        figure(ratio, "x"),
      ]);
      targets.push(
        atMost(`Bytes for a key with ${whole(entries)} in its log, to Redis`, ratio, "x", must, 0.33),
      );
    }
    return {
      blocks: [
        "Growth in resident bytes for each key, in one round. The window is 60 s, and a key's entries are in " +
          "different milliseconds. Redis is given far fewer keys, because it is slow to fill.",
        table(["Entries", "Keys", "Weir", "Redis list", "Redis sorted set", "To the smaller Redis"], rows, 0),
      ],
      targets,
    };
  },
};
