import { WeirClient } from "../../src/client/index.js";
import { cpuSeconds } from "../harness/proc.js";
import { HOST } from "../harness/program.js";
import { median, spread } from "../harness/statistics.js";
import { afterTrial, interleave, trial } from "../harness/trial.js";
import { bySize } from "../options.js";
import { atMost, type Group } from "../report/report.js";
import { figure, percent, table, whole } from "../report/tables.js";
import { startWeir } from "../systems/weir.js";

const SHORT = 1000;
const LONG = bySize({ smoke: 2000, quick: 1_000_000, full: 1_000_000 });
const REFUNDS = bySize({ smoke: 200, quick: 5000, full: 20_000 });
const AT_ONCE = 100;
/** Each entry has enough for every refund that falls on it. */
const COST = 1000;

/** The server's CPU time for a refund from the older half of a log, in microseconds. */
async function measureRefunds(entries: number): Promise<number> {
  const { ports, pids } = await startWeir();
  const client = new WeirClient(`${HOST}:${ports[0]}`, { timeoutMs: 60_000 });
  afterTrial(() => client.close());
  const log = { key: "log", windowMs: entries };
  const inRounds = async (count: number, call: (index: number) => Promise<boolean>): Promise<void> => {
    for (let first = 0; first < count; first += AT_ONCE) {
      const round = await Promise.all(Array.from({ length: AT_ONCE }, (_, index) => call(first + index)));
      if (round.includes(false)) throw new Error("an admission or a refund was not made in full");
    }
  };
  const admit = async (timestampMs: number): Promise<boolean> =>
    (await client.allow({ ...log, limit: entries * COST, cost: COST, timestampMs })).allowed;
  const refund = async (index: number): Promise<boolean> =>
    (await client.refund({ ...log, admittedAtMs: (index * 7919) % (entries / 2) })).refunded === 1;

  await inRounds(entries, admit);
  await inRounds(REFUNDS, refund);
  const before = cpuSeconds(pids);
  await inRounds(REFUNDS, refund);
  return ((cpuSeconds(pids) - before) * 1e6) / REFUNDS;
}

export const refund: Group = {
  name: "refund",
  async run() {
    const results = await interleave([SHORT, LONG], (entries) =>
      trial(`${entries} entries`, () => measureRefunds(entries)),
    );
    const rows = [...results].map(([entries, rounds]) => [
      whole(entries),
      figure(median(rounds)),
      percent(spread(rounds)),
    ]);
    const ratio = median(results.get(LONG)!) / median(results.get(SHORT)!);
    return {
      blocks: [
        "Server CPU time for a refund of an admission in the older half of one log, through the TypeScript client.",
        table(["Entries", "Server µs each", "Spread"], rows),
      ],
      targets: [atMost(`Refund: time at ${whole(LONG)} entries, to ${whole(SHORT)}`, ratio, "x", 3, 1.5)],
    };
  },
};
