import { Command, Option } from "commander";

interface Options {
  readonly quick?: true;
  readonly smoke?: true;
  readonly only?: string[];
  readonly profile?: true;
  readonly write?: true;
}

export const command = new Command("npm run bench --")
  .description("Measures Weir beside each peer that is on PATH. bench/results.md has the method.")
  .option("--quick", "one short round of each case on one node")
  .addOption(new Option("--smoke", "tiny sizes, only to check that every case works").conflicts("quick"))
  .option("--only <groups>", "run these groups, separated by commas", (text) => text.split(","))
  .addOption(new Option("--profile", "write Weir's CPU profiles to dist/profiles").conflicts("write"))
  .option("--write", "put the results into bench/results.md and the manual's chart")
  .parse();

export const options = command.opts<Options>();

export const SIZE = options.smoke ? "smoke" : options.quick ? "quick" : "full";

export function bySize<Value>(values: Record<typeof SIZE, Value>): Value {
  return values[SIZE];
}

export const ROUNDS = bySize({ smoke: 1, quick: 1, full: 3 });
/** For a ratio so near its target that three rounds fall on either side of it. */
export const CLOSE_ROUNDS = bySize({ smoke: 1, quick: 1, full: 7 });
