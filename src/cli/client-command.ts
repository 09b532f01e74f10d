import { Command, Option } from "commander";
import type { WeirClient } from "../client/index.js";
import { parseDuration, parseRuleDuration } from "../config/units.js";
import { MAX_AMOUNT } from "../core/bounds.js";
import { WeirError } from "../core/errors.js";
import { printable } from "./format.js";
import { integer, notEmpty, parser, setting, within } from "./option.js";
import { targetOf, targetOptions, type Role, type TargetFlags } from "./target.js";

/** A call that visits every key can take far longer than others. */
const SCAN_TIMEOUT_MS = 60_000;

export interface ClientFlags extends TargetFlags {
  readonly namespace?: string;
  readonly json?: boolean;
  readonly timeout: number;
}

/** What a command found. */
export interface Report {
  /** For `--json`. */
  readonly data: unknown;
  readonly lines: readonly string[];
  /** The answer is no, so the exit status is 1. */
  readonly isNo?: boolean;
}

export const parseAmount = parser(integer(0, MAX_AMOUNT));
export const parseSeconds = parser((text) => {
  const seconds = parseRuleDuration(text) / 1000;
  if (Number.isInteger(seconds)) return seconds;
  throw new RangeError("It must be whole seconds");
});

export function parsePause(text: string): number {
  return within(parseDuration(text), 1, 86_400_000, "It must be from 1ms to 1d");
}

export function namespaceOption(description = "the key's namespace"): Option {
  return setting("-n, --namespace <name>", description, String);
}

export function requestIdOption(description: string): Option {
  return new Option("--request-id <id>", description).argParser(parser(notEmpty));
}

export function scanOptions({ timeout }: ClientFlags): { timeoutMs: number } {
  return { timeoutMs: Math.max(timeout, SCAN_TIMEOUT_MS) };
}

export function keyCommand(name: string): Command {
  return new Command(name).argument("<key>").addOption(namespaceOption());
}

/** Gives a command the flags that reach a server, and an action that prints what `run` reports. */
export function withClient<Flags>(
  command: Command,
  role: Role | ((flags: Flags) => Role),
  run: (client: WeirClient, flags: Flags & ClientFlags, key: string) => Promise<Report | undefined>,
): Command {
  command.option("--json", "print the result as JSON");
  const timeout = setting("--timeout <time>", "how long to wait for the server", parsePause).default(
    3000,
    "3s",
  );
  for (const option of [...targetOptions(), timeout]) command.addOption(option.helpGroup("Connection:"));

  return command.action(async () => {
    const flags = command.opts<Flags & ClientFlags>();
    // Loaded here so that --help and a usage error are quick.
    const { WeirClient } = await import("../client/index.js");
    const [addresses, options] = await targetOf(flags, typeof role === "string" ? role : role(flags));
    const client = new WeirClient(addresses, {
      ...options,
      namespace: flags.namespace,
      timeoutMs: flags.timeout,
    });
    const report = await run(client, flags, command.args[0] ?? "").catch(explain);
    if (report) await print(flags.json ? [printable(JSON.stringify(report.data))] : report.lines);
    // A connection attempt that gets no answer cannot be cancelled, and would hold the process.
    process.exit(report?.isNo ? 1 : 0);
  });
}

/** Failures that a flag would mend. */
const ADVICE: readonly (readonly [symptom: RegExp, advice: string])[] = [
  [/^TOKEN_REQUIRED/, "the server needs a valid token: set WEIR_TOKEN, or give --token-file"],
  [
    /alert certificate required/,
    "the server needs a client certificate: give --tls-client-cert and --tls-client-key",
  ],
  [/self-signed certificate/, "the server has a self-signed certificate or authority: give it as --tls-ca"],
];

function explain(error: unknown): never {
  if (!(error instanceof WeirError)) throw error;
  const advice = ADVICE.find(([symptom]) => symptom.test(`${error.reason} ${error.message}`));
  throw advice ? new Error(advice[1]) : error;
}

/** A reader that has gone, such as `head`, does not change the exit status. */
function print(lines: readonly string[]): Promise<void> {
  process.stdout.on("error", () => undefined);
  return new Promise((resolve, reject) =>
    process.stdout.write(`${lines.join("\n")}\n`, (error?: NodeJS.ErrnoException | null) =>
      error && error.code !== "EPIPE" ? reject(error) : resolve(),
    ),
  );
}
