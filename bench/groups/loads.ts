import { inTurn, STANDARD, uniform, zipf, type Load } from "../generator/load.js";
import { medianOf } from "../harness/statistics.js";
import { interleave } from "../harness/trial.js";
import { measureAfresh, rateOf } from "../measure.js";
import { bySize } from "../options.js";
import type { Group } from "../report/report.js";
import { percent, rateHead, rateRows, table } from "../report/tables.js";
import { available } from "../systems/contender.js";
import { redis, REDIS_LIST, REDIS_SORTED_SET } from "../systems/redis.js";
import { WEIR_STREAM } from "../systems/weir.js";

const DECISIONS = bySize({ smoke: 2048, quick: 64_000, full: 512_000 });
/** Only for a very slow machine: the share of refusals depends on the count, so all should finish it. */
const MAX_SECONDS = 6;

const READ_FIRST = redis("list read first");

/** Each load, with the list script that suits it. */
function cases(): { name: string; load: Load; list: typeof REDIS_LIST }[] {
  const of = (name: string, changes: Partial<Load>, list = REDIS_LIST) => ({
    name,
    load: { ...STANDARD, ...changes },
    list,
  });
  return [
    of("One hot key, limit 1,000,000", { ...uniform(1), limit: 1_000_000 }),
    of("Zipf over 100,000 keys", zipf(STANDARD.keys), READ_FIRST),
    of("Every key new", inTurn(DECISIONS)),
    of("Nearly all refused: 1,000 keys, limit 5", { ...uniform(1000), limit: 5 }, READ_FIRST),
    of("Keys of 200 bytes", { keyBytes: 200 }),
  ];
}

export const loads: Group = {
  name: "loads",
  async run() {
    const rows: string[][] = [];
    for (const { name, load, list } of cases()) {
      const rates = await interleave(
        available([WEIR_STREAM, list, REDIS_SORTED_SET]),
        (contender) => measureAfresh(contender, load, { decisions: DECISIONS, seconds: MAX_SECONDS }, name),
        1,
      );
      const admitted = [...rates.values()].map(
        (rounds) => medianOf(rounds, "score") / medianOf(rounds, "decisions"),
      );
      rateRows(rates, rateOf(rates, list, REDIS_SORTED_SET)).forEach((row, index) => {
        rows.push([index === 0 ? name : "", ...row, percent(admitted[index]!)]);
      });
    }
    const head = ["Load", ...rateHead("To the faster Redis"), "Admitted"];
    return {
      blocks: ["One round of each, changed from the standard load as named.", table(head, rows, 2)],
      targets: [],
    };
  },
};
