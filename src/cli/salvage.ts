import { Command } from "commander";
import { readdir } from "node:fs/promises";
import type { Loss, Salvaged } from "../journal/salvage.js";

export function salvageCommand(): Command {
  return new Command("salvage")
    .description("copy what is readable of a damaged data directory, and say what is lost")
    .argument("<dir>", "the damaged directory, which is left as it is")
    .argument("<new-dir>", "a new or empty directory, to give to `weir serve --data-dir` afterwards")
    .option("--json", "print the result as JSON")
    .action(async (from: string, to: string, { json }: { json?: boolean }) => {
      const salvaged = await copy(from, to);
      console.log(json ? JSON.stringify(salvaged) : reportOf(salvaged, to));
    });
}

async function copy(from: string, to: string): Promise<Salvaged> {
  // Loaded here so that the other commands start quickly.
  const [{ salvage }, { openDisk }, { SystemClock }, { createLogger }] = await Promise.all([
    import("../journal/salvage.js"),
    import("../journal/disk.js"),
    import("../journal/clock.js"),
    import("../node/logger.js"),
  ]);
  if (!(await readdir(from)).some((name) => name.startsWith("journal-"))) {
    throw new Error(`${from} holds no journal files`);
  }
  const target = await openDisk(to);
  if ((await target.list()).length > 0) throw new Error(`${to} is not empty: give a new directory`);
  const logger = createLogger("silent");
  return salvage(await openDisk(from), target, new SystemClock(logger), logger);
}

function reportOf({ keys, unnamedKeys, losses, isEndKnown }: Salvaged, to: string): string {
  const lines = [`Copied ${keys} entries to ${to}.`, ...losses.map(describe)];
  if (unnamedKeys > 0) {
    lines.push(
      `Lost ${unnamedKeys} usages, lock-outs and overrides of policies whose names could not be read.`,
    );
  }
  if (!isEndKnown) lines.push("It is not known whether the journal once went on past its last byte.");
  if (lines.length === 1) lines.push("Nothing was lost.");
  return lines.join("\n");
}

function describe({ file, atByte, bytes, afterMs, beforeMs, isInSnapshot }: Loss): string {
  const bound = (word: string, ms: number | undefined): string[] =>
    ms === undefined ? [] : [`${word} ${new Date(ms).toISOString()}`];
  const when = [...bound("after", afterMs), ...bound("before", beforeMs)].join(" and ") || "at unknown times";
  const state = isInSnapshot ? ", and perhaps all that some keys had before then" : "";
  return `Lost ${bytes} bytes from byte ${atByte} of ${file}: the calls made ${when}${state}.`;
}
