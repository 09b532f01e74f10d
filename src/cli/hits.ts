import { Option, type Command } from "commander";
import { keyCommand, parseAmount, parseSeconds, requestIdOption, withClient } from "./client-command.js";

export function hitCommand(): Command {
  const command = keyCommand("hit")
    .description("count a hit, and print the key's hits in the last five minutes")
    .option("--count <n>", "count this many", parseAmount)
    .option("--timestamp-seconds <n>", "at this second, and not the server's", parseAmount)
    .addOption(requestIdOption("makes it safe to repeat: the same id counts once"));
  return withClient<{ count?: number; timestampSeconds?: number; requestId?: string }>(
    command,
    "caller",
    async (client, { count, timestampSeconds, requestId }, key) => {
      const data = await client.hit({ key, count, timestampSeconds, requestId });
      return { data, lines: [String(data.hits)] };
    },
  );
}

export function hitsCommand(): Command {
  const command = keyCommand("hits")
    .description("print a key's hits in the last five minutes")
    .option("--window <time>", "count another span, such as 30s", parseSeconds)
    .option("--timestamp-seconds <n>", "end the window at this second, and not the server's", parseAmount)
    .option("--per-second", "print each second's count, oldest first")
    .addOption(
      new Option("--step <time>", "print a count for each step of this length, oldest first")
        .argParser(parseSeconds)
        .conflicts("perSecond"),
    );
  return withClient<{ window?: number; timestampSeconds?: number; perSecond?: boolean; step?: number }>(
    command,
    "caller",
    async (client, { window, timestampSeconds, perSecond, step }, key) => {
      const data = await client.getHits({
        key,
        windowSeconds: window,
        stepSeconds: step,
        timestampSeconds,
        perSecond,
      });
      return { data, lines: (perSecond || step ? data.series : [data.hits]).map(String) };
    },
  );
}
