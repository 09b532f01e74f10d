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

async function timeRestarts(): Promise<number[]> {
  const flags = ["--data-dir", tempDirectory()];
  let server = await serveWeir(flags);
  await askEveryKey(server, ALL_ADMITTED);
  const seconds: number[] = [];
  while (seconds.length < ROUNDS) {
    await server.program.kill();
    const startedAt = performance.now();
    server = await serveWeir(flags);
    seconds.push((performance.now() - startedAt) / 1000);
  }
  await askEveryKey(server, NONE_ADMITTED);
  return seconds;
}

export const restart: Group = {
  name: "restart",
  async run() {
    const seconds = await trial("Weir, restart", timeRestarts);
    return {
      blocks: [
        "From starting the process, after `kill -9`, until it serves. The journal is in the page cache. " +
          "Afterwards every key must still be at its limit.",
        table(
          ["Keys", "Seconds", "Spread"],
          [[whole(KEYS), figure(median(seconds)), percent(spread(seconds))]],
          0,
        ),
      ],
      targets: [atMost(`Restart with ${whole(KEYS)} keys`, median(seconds), " s", 2)],
    };
  },
};
