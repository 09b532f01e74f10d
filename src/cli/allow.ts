import { Option, type Command } from "commander";
import type { Decision, InlineLimit, NamedLimit } from "../client/index.js";
import { keyCommand, parseAmount, parseWindow, withClient } from "./client-command.js";
import { formatCount, formatDuration, formatWait } from "./format.js";

interface Flags {
  readonly limit?: number;
  readonly window?: number;
  readonly policy?: string;
  readonly tier?: string;
  readonly cost?: number;
  readonly timestampMs?: number;
  readonly peek?: boolean;
  readonly wait?: boolean;
}

const HELP = `
It exits 0 if allowed, 1 if refused, and 2 on any error.

Examples:
  weir allow user:42 --limit 3 --window 10s && send-mail
  weir allow tenant:acme --policy api --tier pro --peek`;

export function allowCommand(): Command {
  const command = keyCommand("allow")
    .description("check a limit, and charge it if the request fits")
    .option("--limit <n>", "the most to admit in any window", parseAmount)
    .option("--window <time>", "the window's length, such as 10s or 1h", parseWindow)
    .addOption(new Option("--policy <name>", "use a policy of the server's").conflicts(["limit", "window"]))
    .addOption(new Option("--tier <name>", "one of that policy's tiers").conflicts(["limit", "window"]))
    .option("--cost <n>", "what the request spends (default: 1)", parseAmount)
    .option("--timestamp-ms <n>", "decide at this time, and not the server's", parseAmount)
    .option("--peek", "give the verdict, and charge nothing")
    .addOption(new Option("--wait", "wait until it is allowed").conflicts(["peek", "timestampMs"]))
    .addHelpText("after", HELP);
  return withClient<Flags>(command, "caller", async (client, flags, key) => {
    const check = { key, ...limitOf(flags), cost: flags.cost, timestampMs: flags.timestampMs };
    const decision = await (flags.wait
      ? client.acquire(check)
      : client.allow({ ...check, mode: flags.peek ? "peek" : undefined }));
    return { data: decision, lines: [describe(decision)], isNo: !decision.allowed };
  });
}

function limitOf({ limit, window, policy, tier }: Flags): InlineLimit | NamedLimit {
  if (policy) return { policy, tier };
  if (limit !== undefined && window !== undefined) return { limit, windowMs: window };
  throw new Error("give --limit and --window, such as --limit 3 --window 10s, or else --policy");
}

function describe({
  allowed,
  limit,
  remaining,
  windowMs,
  retryAfterMs,
  exceedsLimit,
  shadowDenied,
}: Decision): string {
  if (limit === undefined) return "allowed: unlimited";
  const rule = `${formatCount(limit)} per ${formatDuration(windowMs)}`;
  if (shadowDenied) return `allowed: over the shadow limit of ${rule}`;
  if (allowed) return `allowed: ${formatCount(remaining)} left of ${rule}`;
  if (exceedsLimit) return `refused: the cost can never fit in ${rule}`;
  return `refused: ${formatCount(remaining)} left of ${rule}; retry in ${formatWait(retryAfterMs)}`;
}
