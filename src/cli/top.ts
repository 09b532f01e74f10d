import { Command, Option } from "commander";
import { setTimeout as sleep } from "node:timers/promises";
import { DEFAULT_TOP_KEYS } from "../api/leaders.js";
import type { WeirClient } from "../client/index.js";
import { COUNTER_WINDOW_SECONDS, MAX_LISTED, MAX_REPLY_POINTS } from "../core/bounds.js";
import { messageOf } from "../core/errors.js";
import {
  namespaceOption,
  parsePause,
  parseSeconds,
  scanOptions,
  withClient,
  type ClientFlags,
} from "./client-command.js";
import { printable } from "./format.js";
import { integer, parser } from "./option.js";
import { takeScreen } from "./screen.js";
import { clip } from "./table.js";
import { topView, type Sample } from "./top-view.js";

/** With many keys it refreshes less often, so that the server scans for at most a fifth of the time. */
const REST_PER_SCAN = 4;

interface Flags extends ClientFlags {
  readonly count?: number;
  readonly window?: number;
  readonly prefix?: string;
  readonly interval: number;
  readonly once?: boolean;
}

export function topCommand(): Command {
  const command = new Command("top")
    .description("watch rates and the busiest keys; q quits")
    .addOption(namespaceOption("list only this namespace"))
    .option("--prefix <text>", "list only keys that start with this")
    .option("--window <time>", "rank counters by their hits in this span (default: 5m)", parseSeconds)
    .option(
      "--count <n>",
      "how many of each to list (default: what fits, or 10)",
      parser(integer(1, MAX_LISTED)),
    )
    .addOption(
      new Option("--interval <time>", "the pause between refreshes")
        .argParser(parser(parsePause))
        .default(1000, "1s"),
    )
    .option("--once", "print one view and exit, as it does with --json or into a pipe");
  return withClient<Flags>(command, "admin", async (client, flags) => {
    const isLive = process.stdout.isTTY && !flags.once && !flags.json;
    if (isLive) return watch(client, flags);
    const sample = await takeSample(client, flags, flags.count);
    const { status, top } = sample;
    return {
      data: { status, ...top },
      lines: topView(sample, undefined, process.stdout.columns || Infinity, Infinity),
    };
  });
}

async function takeSample(client: WeirClient, flags: Flags, count = DEFAULT_TOP_KEYS): Promise<Sample> {
  const status = await client.getStatus();
  const atMs = performance.now();
  const { namespace, prefix, window: windowSeconds } = flags;
  const perSecond = count * (windowSeconds ?? COUNTER_WINDOW_SECONDS) <= MAX_REPLY_POINTS;
  const top = await client.topKeys(
    { count, namespace, prefix, windowSeconds, perSecond },
    scanOptions(flags),
  );
  return { atMs, status, top };
}

/** A failure at the start ends the command. A later one shows above the last good view. */
async function watch(client: WeirClient, flags: Flags): Promise<never> {
  const next = (): Promise<Sample> =>
    takeSample(client, flags, flags.count ?? Math.min(process.stdout.rows || 24, MAX_LISTED));
  let sample = await next();
  let before: Sample | undefined;
  let trouble: string[] = [];
  const draw = takeScreen((width, height) => [
    ...trouble.map((line) => clip(line, width)),
    ...topView(sample, before, width, height - trouble.length),
  ]);
  for (;;) {
    draw();
    const scanMs = trouble.length > 0 ? 0 : performance.now() - sample.atMs;
    await sleep(Math.max(flags.interval, REST_PER_SCAN * scanMs));
    try {
      [before, sample, trouble] = [sample, await next(), []];
    } catch (error) {
      trouble = [`STALE: ${printable(messageOf(error))}`];
    }
  }
}
