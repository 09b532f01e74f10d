import { Command, Option } from "commander";
import { createInterface } from "node:readline";
import { scanOptions, withClient } from "./client-command.js";
import { formatCount, formatName } from "./format.js";

const HELP = `
It counts what is there, and asks before it acts. With no terminal to ask on, it needs --yes.
It exits 0 when done, 1 if the answer was no, and 2 on any error.`;

export function forgetNamespaceCommand(): Command {
  const command = new Command("forget-namespace")
    .description("forget a namespace's counters, usage, lock-outs, receipts and overrides")
    .argument("<name>", 'the namespace, or "" for the default one')
    .option("-y, --yes", "do not ask")
    .addOption(new Option("--dry-run", "count, and forget nothing").conflicts("yes"))
    .addHelpText("after", HELP);
  return withClient<{ yes?: boolean; dryRun?: boolean }>(
    command,
    "admin",
    async (client, flags, namespace) => {
      const place = namespace ? `namespace ${formatName(namespace)}` : "the default namespace";
      const describe = (count: number): string =>
        `${formatCount(count)} ${count === 1 ? "entry" : "entries"} in ${place}`;

      if (!flags.yes) {
        const { forgotten: held } = await client.forgetNamespace(
          { namespace, dryRun: true },
          scanOptions(flags),
        );
        if (flags.dryRun) {
          return { data: { forgotten: held, dryRun: true }, lines: [`would forget ${describe(held)}`] };
        }
        if (!process.stdin.isTTY) {
          throw new Error(`there is no terminal to ask on: give --yes to forget ${describe(held)}`);
        }
        if (held > 0 && !(await confirm(`Forget ${describe(held)}? This cannot be undone.`))) {
          return { data: { forgotten: 0 }, lines: ["nothing was forgotten"], isNo: true };
        }
        if (held === 0) return { data: { forgotten: 0 }, lines: [`nothing is held in ${place}`] };
      }
      const data = await client.forgetNamespace({ namespace }, scanOptions(flags));
      return { data, lines: [`forgot ${describe(data.forgotten)}`] };
    },
  );
}

/** Anything but a yes is a no, the end of the input included. */
async function confirm(question: string): Promise<boolean> {
  process.stderr.write(`${question} [y/N] `);
  for await (const answer of createInterface(process.stdin)) return /^y(?:es)?$/i.test(answer.trim());
  return false;
}
