#!/usr/bin/env node
import { Command, CommanderError } from "commander";
import { messageOf } from "../core/errors.js";
import { VERSION } from "../node/version.js";
import { allowCommand } from "./allow.js";
import { backupCommand, restoreCommand } from "./backup.js";
import { checkCommand } from "./check.js";
import { forgetNamespaceCommand } from "./forget-namespace.js";
import { printable } from "./format.js";
import { healthCommand } from "./health.js";
import { hitCommand, hitsCommand } from "./hits.js";
import { inspectCommand } from "./inspect.js";
import { overrideCommand } from "./override.js";
import { resetCommand } from "./reset.js";
import { salvageCommand } from "./salvage.js";
import { serveCommand } from "./serve.js";
import { renewCommand, settleCommand } from "./settle.js";
import { statusCommand } from "./status.js";
import { topCommand } from "./top.js";

/** Exit status 1 is an answer, such as "refused", so no failure may look like it. */
const FAILED = 2;

const program = new Command("weir")
  .description("An exact rate limiter and hit counter, served over gRPC.")
  .version(VERSION)
  .enablePositionalOptions()
  .exitOverride();

const groups = {
  "Run a server:": [serveCommand(), checkCommand()],
  "Keep and move data:": [backupCommand(), restoreCommand(), salvageCommand()],
  "Count and limit:": [hitCommand(), hitsCommand(), allowCommand(), settleCommand(), renewCommand()],
  "Operate:": [
    inspectCommand(),
    resetCommand(),
    overrideCommand(),
    forgetNamespaceCommand(),
    topCommand(),
    statusCommand(),
    healthCommand(),
  ],
};
for (const [heading, commands] of Object.entries(groups)) {
  for (const command of commands) program.addCommand(command.helpGroup(heading));
}
for (const command of program.commands.flatMap((each) => [each, ...each.commands])) command.exitOverride();

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exit(error.exitCode && FAILED);
  console.error(`weir: ${printable(messageOf(error))}`);
  process.exit(FAILED);
}
