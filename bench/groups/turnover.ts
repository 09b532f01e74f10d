import { STANDARD } from "../generator/load.js";
import { ALL_ADMITTED } from "../generator/model.js";
import { residentBytes } from "../harness/proc.js";
import { trial } from "../harness/trial.js";
import { measure, warmUp } from "../measure.js";
import { bySize } from "../options.js";
import { atMost, type Group } from "../report/report.js";
import { figure, table, whole } from "../report/tables.js";
import { statusReader } from "../systems/weir-status.js";
import { WEIR_STREAM } from "../systems/weir.js";

const STEPS = 10;
const KEYS_PER_STEP = bySize({ smoke: 1280, quick: 128_000, full: 2_000_000 });
const PER_SECOND = 100_000;
const RULE = { ...STANDARD, windowMs: 1000 };

export const turnover: Group = {
  name: "turnover",
  isExtra: true,
  run: () =>
    trial("Weir, turnover", async () => {
      const warm = await warmUp(WEIR_STREAM, RULE);
      const countKeys = await statusReader(warm.server, ({ keys }) => keys ?? 0);
      const rows: string[][] = [];
      const mebibytes: number[] = [];
      for (let step = 0; step < STEPS; step++) {
        const load = { ...RULE, keys: KEYS_PER_STEP, idAt: (index: number) => step * KEYS_PER_STEP + index };
        await measure(warm, ALL_ADMITTED, load, { decisions: KEYS_PER_STEP, perSecond: PER_SECOND });
        mebibytes.push(residentBytes(warm.server.pids) / 2 ** 20);
        rows.push([whole((step + 1) * KEYS_PER_STEP), whole(await countKeys()), figure(mebibytes[step]!)]);
      }
      const growth = Math.max(...mebibytes.slice(STEPS / 2)) / Math.max(...mebibytes.slice(0, STEPS / 2));
      return {
        blocks: [
          `${whole(PER_SECOND)} new keys a second, each used once, with a window of 1 s and no memory cap set.`,
          table(["Keys sent", "Keys held", "Resident MiB"], rows, 0),
        ],
        targets: [atMost("Key turnover: most memory in the second half, to the first", growth, "x", 1.1)],
      };
    }),
};
