import { Option, type Command } from "commander";
import type { WeirClient } from "../client/index.js";
import { expected } from "../core/errors.js";
import { keyCommand, parseWindow, withClient } from "./client-command.js";
import { formatDuration, formatName } from "./format.js";
import { describeKey } from "./inspect.js";

interface Flags {
  readonly policy?: string;
  readonly window?: number;
  readonly hits?: boolean;
}

type Target = { policy: string } | { windowMs: number } | { hits: true };

export function resetCommand(): Command {
  const command = keyCommand("reset")
    .description("clear a key's usage under every limit")
    .addOption(new Option("--policy <name>", "only under this policy").conflicts("window"))
    .option("--window <time>", "only under inline limits with this window", parseWindow)
    .addOption(new Option("--hits", "clear its hit counter instead").conflicts(["policy", "window"]))
    .addHelpText("after", "\nFinding every limit takes an admin token, if the server has tokens.");
  return withClient<Flags>(
    command,
    (flags) => (targetOf(flags) ? "caller" : "admin"),
    async (client, flags, key) => {
      const target = targetOf(flags);
      const cleared = await (target ? clear(client, key, target) : clearEveryLog(client, key));
      const lines = cleared.map((each) => `cleared ${describe(each)}`);
      if (lines.length === 0) {
        lines.push(`nothing to clear for ${describeKey(key, flags.namespace)}`);
        const hasCounter = !target && (await client.inspect({ key })).counter;
        if (hasCounter) lines[0] = "it has no usage of a limit; --hits clears its hit counter";
      }
      return { data: { cleared }, lines };
    },
  );
}

function targetOf({ policy, window, hits }: Flags): Target | undefined {
  if (policy === "") throw new Error("--policy must not be empty");
  if (policy !== undefined) return { policy };
  if (window !== undefined) return { windowMs: window };
  return hits ? { hits } : undefined;
}

async function clear(client: WeirClient, key: string, target: Target): Promise<Target[]> {
  const { cleared } = await ("hits" in target ? client.resetHits({ key }) : client.reset({ key, ...target }));
  return cleared ? [target] : [];
}

async function clearEveryLog(client: WeirClient, key: string): Promise<Target[]> {
  const cleared: Target[] = [];
  for (;;) {
    const before = cleared.length;
    const { logs, truncated } = await client.inspect({ key });
    for (const { policy, windowMs } of logs) {
      try {
        cleared.push(...(await clear(client, key, policy ? { policy } : { windowMs })));
      } catch (error) {
        // A log can outlast its policy, and then throttles nobody.
        if (expected(error).reason !== "POLICY_NOT_FOUND") throw error;
      }
    }
    if (!truncated || cleared.length === before) return cleared;
  }
}

function describe(target: Target): string {
  if ("hits" in target) return "the hit counter";
  return "policy" in target
    ? `policy ${formatName(target.policy)}`
    : `the ${formatDuration(target.windowMs)} window`;
}
