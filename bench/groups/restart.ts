import { inTurn, STANDARD } from "../generator/load.js";
import { ALL_ADMITTED, checkScore, NONE_ADMITTED, type Model } from "../generator/model.js";
import { Session } from "../generator/session.js";
import { median, spread } from "../harness/statistics.js";
import { tempDirectory, trial } from "../harness/trial.js";
import { bySize, ROUNDS } from "../options.js";
import { atMost, type Group } from "../report/report.js";
import { figure, percent, table, whole } from "../report/tables.js";
import type { Server } from "../systems/contender.js";
import { serveWeir, WEIR_BATCH } from "../systems/weir.js";

const KEYS = bySize({ smoke: 2000, quick: 1_000_000, full: 1_000_000 });
const LOAD = { ...STANDARD, ...inTurn(KEYS), limit: 1, windowMs: 3_600_000 };

async function askEveryKey({ ports }: Server, model: Model): Promise<void> {
  const session = await Session.open(WEIR_BATCH.protocol, ports, LOAD);
  checkScore(model, LOAD, await session.run(LOAD.idAt, { decisions: KEYS }));
}

/** The seconds that each restart took, with Weir's defaults and with no warm-up. */
async function timeRestarts(): Promise<[number[], number[]]> {
  const flags = ["--data-dir", tempDirectory()];
  let server = await serveWeir(flags);
  await askEveryKey(server, ALL_ADMITTED);
  const restart = async (...more: string[]): Promise<number> => {
    await server.program.kill();
    const startedAt = performance.now();
    server = await serveWeir([...flags, ...more]);
    return (performance.now() - startedAt) / 1000;
  };
  const [warm, cold]: [number[], number[]] = [[], []];
  while (warm.length < ROUNDS) {
    cold.push(await restart("--skip-warm-up"));
    warm.push(await restart());
  }
  await askEveryKey(server, NONE_ADMITTED);
  return [warm, cold];
}

export const restart: Group = {
  name: "restart",
  async run() {
    const [warm, cold] = await trial("Weir, restart", timeRestarts);
    const row = (name: string, seconds: number[]): string[] => [
      name,
      figure(median(seconds)),
      percent(spread(seconds)),
    ];
    return {
      blocks: [
        `From starting the process with ${whole(KEYS)} keys, after \`kill -9\`, until it says that it serves. ` +
          "The journal is in the page cache. Afterwards every key must still be at its limit.",
        table(
          ["Start", "Seconds", "Spread"],
          [row("With the defaults", warm), row("With no warm-up, which is when either answers calls", cold)],
        ),
      ],
      targets: [atMost(`Restart with ${whole(KEYS)} keys`, median(warm), " s", 2)],
    };
  },
};
