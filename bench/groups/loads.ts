import { inTurn, STANDARD, uniform, zipf, type Load } from "../generator/load.js";
import { medianOf } from "../harness/statistics.js";
import { interleave } from "../harness/trial.js";
import { measureAfresh, rateOf } from "../measure.js";
import { bySize } from "../options.js";
import type { Group } from "../report/report.js";
import { percent, rateHead, rateRows, table } from "../report/tables.js";
import { available, type Contender } from "../systems/contender.js";
import { redis, REDIS_LIST, REDIS_SORTED_SET } from "../systems/redis.js";
import { WEIR_STREAM } from "../systems/weir.js";

const DECISIONS = bySize({ smoke: 2048, quick: 64_000, full: 512_000 });
/** Only for a very slow machine: the share of refusals depends on the count, so all should finish it. */
const MAX_SECONDS = 6;

const READ_FIRST = redis("list read first");

interface Case {
  readonly name: string;
  readonly changes: Partial<Load>;
  /** The list script that suits it, if not the usual one. */
  readonly list?: Contender;
}

function cases(): Case[] {
  return [
    { name: "One hot key, limit 1,000,000", changes: { ...uniform(1), limit: 1_000_000 } },
    { name: "Zipf over 100,000 keys", changes: zipf(STANDARD.keys), list: READ_FIRST },
    { name: "Every key new", changes: inTurn(DECISIONS) },
    {
      name: "Nearly all refused: 1,000 keys, limit 5",
      changes: { ...uniform(1000), limit: 5 },
      list: READ_FIRST,
    },
    { name: "Keys of 200 bytes", changes: { keyBytes: 200 } },
  ];
}

export const loads: Group = {
  name: "loads",
  async run() {
    const rows: string[][] = [];
    for (const { name, changes, list = REDIS_LIST } of cases()) {
      const load = { ...STANDARD, ...changes };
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
