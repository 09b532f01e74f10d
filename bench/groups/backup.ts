import { spawn } from "node:child_process";
import { once } from "node:events";
import { statSync } from "node:fs";
import { join } from "node:path";
import { inTurn, SPARE_ID, STANDARD } from "../generator/load.js";
import { ALL_ADMITTED, NONE_ADMITTED } from "../generator/model.js";
import { Session } from "../generator/session.js";
import { peakBytes } from "../harness/proc.js";
import { HOST } from "../harness/program.js";
import { tempDirectory, trial } from "../harness/trial.js";
import { measure, warmUp, type Warm } from "../measure.js";
import { bySize } from "../options.js";
import { atMost, type Group } from "../report/report.js";
import { figure, table, whole } from "../report/tables.js";
import { COMMAND, startWeir, WEIR_SINGLES, WEIR_STREAM } from "../systems/weir.js";

const KEYS = bySize({ smoke: 12_800, quick: 1_024_000, full: 10_000_000 });
const LOAD = { ...STANDARD, ...inTurn(KEYS), limit: 1, windowMs: 3_600_000 };
/** One check at a time, without a pause, on a key that no backup has: any gap between replies is a stall. */
const PROBE = { ...WEIR_SINGLES.protocol, connections: 1, inFlight: 1 };
const PROBE_RULE = { ...STANDARD, limit: 1e9, windowMs: 1000 };

interface Run {
  readonly seconds: number;
  readonly stallMs: number;
  readonly commandBytes: number;
  /** The most that the server has ever had resident, before and after. */
  readonly serverBytes: [number, number];
}

const probeId = (): number => SPARE_ID - 1;

async function openProbe({ server }: Warm): Promise<Session> {
  const session = await Session.open(PROBE, server.ports, PROBE_RULE);
  await session.run(probeId, { seconds: bySize({ smoke: 0.02, quick: 0.5, full: 2 }) });
  return session;
}

/** The command shares the generator's core, so the stall takes in any wait for that. */
async function runCommand(warm: Warm, ...args: string[]): Promise<Run> {
  const { server } = warm;
  const session = await openProbe(warm);
  const before = peakBytes(server.pids[0]!);
  const command = spawn(
    "nice",
    [process.execPath, COMMAND, ...args, "--address", `${HOST}:${server.ports[0]!}`],
    {
      stdio: ["ignore", "ignore", "inherit"],
    },
  );
  let commandBytes = 0;
  const watch = setInterval(() => (commandBytes = peakBytes(command.pid!) || commandBytes), 100);
  const exited = once(command, "exit").finally(() => clearInterval(watch));
  const hasEnded = (): boolean => (command.exitCode ?? command.signalCode) !== null;
  const { seconds, stallMs } = await session.run(probeId, { until: hasEnded }).finally(() => command.kill());
  if ((await exited)[0] !== 0) throw new Error(`weir ${args[0]!} failed`);
  return { seconds, stallMs, commandBytes, serverBytes: [before, peakBytes(server.pids[0]!)] };
}

export const backup: Group = {
  name: "backup",
  async run() {
    const start = async (): Promise<Warm> => warmUp(WEIR_STREAM, LOAD, await startWeir());
    const [taken, idle, restored, fileBytes] = await trial("Weir, backup and restore", async () => {
      const file = join(tempDirectory(), "weir.backup");
      const source = await start();
      await measure(source, ALL_ADMITTED, LOAD, { decisions: KEYS });
      const taken = await runCommand(source, "backup", file);
      const idle = await (await openProbe(source)).run(probeId, { seconds: taken.seconds });
      process.kill(source.server.pids[0]!, "SIGSTOP"); // It would go on sweeping on the other's core.
      const target = await start();
      const restored = await runCommand(target, "restore", file, "--overwrite");
      await measure(target, NONE_ADMITTED, LOAD, { decisions: KEYS });
      return [taken, idle, restored, statSync(file).size] as const;
    });
    const mebibytes = (bytes: number): string => figure(bytes / 2 ** 20);
    const row = (name: string, { seconds, stallMs, commandBytes, serverBytes }: Run): string[] => [
      ...[name, figure(seconds), figure(stallMs), mebibytes(commandBytes)],
      ...serverBytes.map(mebibytes),
    ];
    return {
      blocks: [
        `${whole(KEYS)} keys, which make a file of ${mebibytes(fileBytes)} MiB, in one round. Meanwhile a caller sends ` +
          "one check after another. The restore is into a new server, where every key must then be at its limit.",
        table(
          [
            "Command",
            "Seconds",
            "Longest stall, ms",
            "Command's peak MiB",
            "Server's peak MiB before",
            "After",
          ],
          [row("`weir backup`", taken), row("`weir restore`", restored)],
        ),
        `With no command running, for as long as the backup took, the longest stall was ${figure(idle.stallMs)} ms.`,
      ],
      targets: [
        atMost(
          "Longest stall in a backup or a restore",
          Math.max(taken.stallMs, restored.stallMs),
          " ms",
          20,
        ),
      ],
    };
  },
};
