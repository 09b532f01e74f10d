import type { Command } from "commander";
import { keyCommand, parseAmount, parseWindow, withClient } from "./client-command.js";

export function hitCommand(): Command {
  const command = keyCommand("hit")
    .description("count a hit, and print the key's hits in the last five minutes")
    .option("--count <n>", "count this many", parseAmount)
    .option("--timestamp-seconds <n>", "at this second, and not the server's", parseAmount);
  return withClient<{ count?: number; timestampSeconds?: number }>(
    command,
    "caller",
    async (client, { count, timestampSeconds }, key) => {
      const data = await client.hit({ key, count, timestampSeconds });
      return { data, lines: [String(data.hits)] };
    },
  );
}

export function hitsCommand(): Command {
  const command = keyCommand("hits")
    .description("print a key's hits in the last five minutes")
    .option("--window <time>", "count another span, such as 30s", parseWindow)
    .option("--timestamp-seconds <n>", "end the window at this second, and not the server's", parseAmount)
    .option("--per-second", "print each second's count, oldest first");
  return withClient<{ window?: number; timestampSeconds?: number; perSecond?: boolean }>(
    command,
    "caller",
    async (client, { window, timestampSeconds, perSecond }, key) => {
      if (window !== undefined && window % 1000 !== 0) throw new Error("--window must be whole seconds");
      const data = await client.getHits({
        key,
        windowSeconds: window && window / 1000,
        timestampSeconds,
        perSecond,
      });
      return { data, lines: (perSecond ? data.series : [data.hits]).map(String) };
    },
  );
}
