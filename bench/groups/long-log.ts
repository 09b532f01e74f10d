import { Mode, type AllowRequest } from "../../generated/weir/v1/rate_limiter.js";
import { STANDARD, type Load } from "../generator/load.js";
import { ALL_ADMITTED, checkScore, NONE_ADMITTED, type Model } from "../generator/model.js";
import { Session } from "../generator/session.js";
import type { Slot } from "../generator/template.js";
import { medianOf, spread } from "../harness/statistics.js";
import { interleave, trial } from "../harness/trial.js";
import { measure } from "../measure.js";
import { bySize } from "../options.js";
import { atMost, type Group } from "../report/report.js";
import { figure, percent, table, whole } from "../report/tables.js";
import { allowMany, startWeir } from "../systems/weir.js";

const SHORT = 10;
const LONG = bySize({ smoke: 2000, quick: 1_000_000, full: 1_000_000 });
const DECISIONS = bySize({ smoke: 1000, quick: 200_000, full: 500_000 });
/** One connection keeps the timestamps in order. */
const IN_ORDER = { items: 125, connections: 1, inFlight: 16 };

/** Every time from 2^21 to this takes four bytes as a varint. Here a check's id is its time, from 2^21. */
const BLANK_TIME = 2 ** 28 - 1;
const TIME_SLOT: Slot = {
  marker: Buffer.from([0xff, 0xff, 0xff, 0x7f]),
  write(bytes, offset, id) {
    for (let byte = 0; byte < 4; byte++) {
      bytes[offset + byte] = (((2 ** 21 + id) >> (7 * byte)) & 0x7f) | (byte < 3 ? 0x80 : 0);
    }
  },
};

const KINDS = ["Admissions", "Refusals", "Peeks"] as const;
type Micros = Record<(typeof KINDS)[number], number>;

/** With a window of `limit` ms and a check in each ms, the log is always full and no two entries merge. */
async function measureLog(limit: number): Promise<Micros> {
  const server = await startWeir();
  const rule = { ...STANDARD, limit, windowMs: limit, keys: 1 };
  const open = (fields: Partial<AllowRequest>): Promise<Session> => {
    const request = { key: "log", limit, windowMs: limit, timestampMs: BLANK_TIME, ...fields };
    return Session.open(
      allowMany("AllowStream", IN_ORDER, () => request, [TIME_SLOT]),
      server.ports,
      rule,
    );
  };
  const run = async (
    session: Session,
    model: Model,
    idAt: Load["idAt"],
    decisions: number,
  ): Promise<number> =>
    (await measure({ server, session }, model, { ...rule, idAt }, { decisions })).serverMicros;
  const warmAndRun = async (fields: Partial<AllowRequest>, model: Model, time: number): Promise<number> => {
    const session = await open(fields);
    await run(session, model, () => time, DECISIONS / 2);
    return run(session, model, () => time, DECISIONS);
  };

  const admitting = await open({});
  await run(admitting, ALL_ADMITTED, (index) => index, LONG);
  const Admissions = await run(admitting, ALL_ADMITTED, (index) => LONG + index, DECISIONS);
  const newest = LONG + DECISIONS - 1;
  const full = { ...rule, idAt: () => newest };
  checkScore(NONE_ADMITTED, full, await admitting.run(full.idAt, { decisions: 1 }));
  return {
    Admissions,
    Refusals: await warmAndRun({ cost: limit / 2 }, NONE_ADMITTED, newest),
    Peeks: await warmAndRun({ mode: Mode.MODE_PEEK }, ALL_ADMITTED, newest + limit / 2),
  };
}

export const longLog: Group = {
  name: "long-log",
  async run() {
    const results = await interleave([SHORT, LONG], (limit) =>
      trial(`limit ${limit}`, () => measureLog(limit)),
    );
    const ratio = (kind: keyof Micros): number =>
      medianOf(results.get(LONG), kind) / medianOf(results.get(SHORT), kind);
    const rows = KINDS.map((kind) => [
      kind,
      ...[...results.values()].flatMap((rounds) => [
        figure(medianOf(rounds, kind)),
        percent(spread(rounds.map((micros) => micros[kind]))),
      ]),
      figure(ratio(kind), "x"),
    ]);
    return {
      blocks: [
        "Server CPU time for a check on one full log, with an entry in every millisecond. " +
          "The refusals and the peeks must search to the middle of the log. Each kind is warmed up on the same log.",
        table(
          ["Checks", `Limit ${SHORT}, µs`, "Spread", `Limit ${whole(LONG)}, µs`, "Spread", "Ratio"],
          rows,
        ),
      ],
      targets: KINDS.map((kind) =>
        atMost(`${kind}: time at limit ${whole(LONG)}, to limit ${SHORT}`, ratio(kind), "x", 1.5, 1),
      ),
    };
  },
};
