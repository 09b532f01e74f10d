import { Period, Rule as RuleMessage, type AllowRequest } from "../../generated/weir/v1/rate_limiter.js";
import { inTurn, STANDARD, uniform, type Rule } from "../generator/load.js";
import { ALL_ADMITTED, REFILLING, WINDOW } from "../generator/model.js";
import { BY_128 } from "../generator/protocol.js";
import { blankKey, BLANK_ID, ID_SLOT, KEY_SLOT } from "../generator/template.js";
import { trial } from "../harness/trial.js";
import { BATCHED_EXTENT, compare, measure, rateOf, warmUp } from "../measure.js";
import { bySize, CLOSE_ROUNDS } from "../options.js";
import { atLeast, atMost, type Group } from "../report/report.js";
import { figure, rateTable, table, whole } from "../report/tables.js";
import type { Contender } from "../systems/contender.js";
import { THROTTLECRAB_PIPELINED } from "../systems/throttlecrab.js";
import { statusReader } from "../systems/weir-status.js";
import { allowMany, weir } from "../systems/weir.js";

const KEYS = bySize({ smoke: 2048, quick: 256_000, full: 1_024_000 });

function asking(name: string, fields: (rule: Rule) => Partial<AllowRequest>, model = WINDOW): Contender {
  const ask = (rule: Rule): Partial<AllowRequest> => ({ key: blankKey(rule), ...fields(rule) });
  return { ...weir(name, allowMany("AllowStream", BY_128, ask, [KEY_SLOT, ID_SLOT])), model };
}

const listing = (...rules: Partial<RuleMessage>[]): Partial<AllowRequest> => ({
  rules: rules.map((rule) => RuleMessage.fromPartial(rule)),
});

const LOG = asking("Sliding window", ({ limit, windowMs }) => ({ limit, windowMs }));
const BUCKET = asking(
  "Token bucket",
  ({ limit, windowMs }) => listing({ limit, windowMs, burst: limit }),
  REFILLING,
);
const CALENDAR = asking("Calendar month", ({ limit }) => listing({ limit, period: Period.PERIOD_MONTH }));
const WITH_ID = asking("Sliding window, with a request id of 36 bytes", ({ limit, windowMs }) => ({
  limit,
  windowMs,
  requestId: BLANK_ID,
}));

export const rules: Group = {
  name: "rules",
  async run() {
    const rates = await compare(
      [LOG, BUCKET, CALENDAR, WITH_ID, THROTTLECRAB_PIPELINED],
      BATCHED_EXTENT,
      Math.min(CLOSE_ROUNDS, 5),
    );
    const [log, bucket] = [rateOf(rates, LOG), rateOf(rates, BUCKET)];
    const bytes = new Map<Contender, number>();
    for (const each of [LOG, BUCKET, CALENDAR, WITH_ID]) bytes.set(each, await bytesPerKey(each));
    const toLog = (each: Contender): number => bytes.get(each)! / bytes.get(LOG)!;
    return {
      blocks: [
        "Streams of 128 a message.",
        rateTable(rates, "a sliding window", log),
        `What counts toward \`--max-memory\` for each of ${whole(KEYS)} keys that has had one request:`,
        table(
          ["State", "Bytes"],
          [
            ...[LOG, BUCKET, CALENDAR].map((each) => [each.name, figure(bytes.get(each)!)]),
            ["A receipt, with an id of 36 bytes", figure(bytes.get(WITH_ID)! - bytes.get(LOG)!)],
          ],
        ),
      ],
      targets: [
        atLeast("A bucket, to a sliding window", bucket / log, 0.8, 1.2),
        atLeast("A calendar rule, to a sliding window", rateOf(rates, CALENDAR) / log, 0.8, 1.2),
        atLeast("A bucket, to pipelined throttlecrab", bucket / rateOf(rates, THROTTLECRAB_PIPELINED), 2, 4),
        atLeast("A check with a request id, to one without", rateOf(rates, WITH_ID) / log, 0.5, 0.8),
        atMost(
          "Bytes for a bucket or a calendar, to a log of one entry",
          Number(Math.max(toLog(BUCKET), toLog(CALENDAR)).toFixed(2)),
          "x",
          1,
        ),
      ],
    };
  },
};

/** The limit is low, so that no bucket fills up and is forgotten before all are in. */
function bytesPerKey(contender: Contender): Promise<number> {
  return trial(`${contender.name}, memory`, async () => {
    const load = { ...STANDARD, ...inTurn(KEYS), limit: 1 };
    const warm = await warmUp({ ...contender, isNode: false }, load, undefined, uniform(1));
    const memoryBytes = await statusReader(warm.server, ({ memoryBytes = NaN }) => memoryBytes);
    const before = await memoryBytes();
    await measure(warm, ALL_ADMITTED, load, { decisions: KEYS });
    return ((await memoryBytes()) - before) / KEYS;
  });
}
