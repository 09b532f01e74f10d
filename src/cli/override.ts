import { Command, Option } from "commander";
import type { Override } from "../../generated/weir/v1/admin.js";
import type { WeirClient } from "../client/index.js";
import { parseRuleDuration } from "../config/units.js";
import { MAX_AMOUNT, MAX_LISTED } from "../core/bounds.js";
import { keyCommand, namespaceOption, scanOptions, withClient, type ClientFlags } from "./client-command.js";
import { describeKey, formatCount, formatName, printable } from "./format.js";
import { integer, notEmpty, parser, repeated } from "./option.js";
import { keyColumn, table, type Column } from "./table.js";

interface SetFlags {
  readonly policy: string;
  readonly limit?: [name: string, limit: number][];
  readonly tier?: string;
  readonly unlimited?: true;
  readonly blocked?: true;
  readonly for?: number;
  readonly reason?: string;
}

const SET_HELP = `
Give one of --limit, --tier, --unlimited and --blocked. It replaces any override that the key has under the policy.

Example:
  weir override set acme --policy api --limit monthly=200000 --for 24h --reason "ticket 812"`;

export function overrideCommand(): Command {
  return new Command("override")
    .description("change one key's limits under a policy, while the server runs")
    .addCommand(setCommand())
    .addCommand(listCommand())
    .addCommand(deleteCommand());
}

function policyOption(description: string): Option {
  return new Option("--policy <name>", description).argParser(parser(notEmpty));
}

function setCommand(): Command {
  const command = keyCommand("set")
    .description("give a key other limits, and keep its usage")
    .addOption(policyOption("the policy to override").makeOptionMandatory())
    .option(
      "--limit <rule=n>",
      "a new limit for the rule of this name; repeat it for more",
      repeated(parseLimit),
    )
    .option("--tier <name>", "use this tier", parser(notEmpty))
    .option("--unlimited", "allow everything")
    .option("--blocked", "refuse everything")
    .option("--for <time>", "how long it lasts (default: until it is deleted)", parser(parseRuleDuration))
    .option("--reason <text>", "why, for the log and for listings")
    .addHelpText("after", SET_HELP);
  return withClient<SetFlags>(command, "admin", async (client, flags, key) => {
    const { policy, limit, tier, unlimited, blocked, reason } = flags;
    const effect = { limits: limit && Object.fromEntries(limit), tier, unlimited, blocked };
    if (Object.values(effect).filter(Boolean).length !== 1) {
      throw new Error("give exactly one of --limit, --tier, --unlimited and --blocked");
    }
    const data = await client.setOverride({ key, policy, reason, ttlMs: flags.for, ...effect });
    return { data, lines: overrideTable([data.override]) };
  });
}

/** A rule's name may hold an equals sign, and its limit cannot. */
function parseLimit(text: string): [name: string, limit: number] {
  const [, name, limit] = /^(.+)=(.*)$/s.exec(text) ?? [];
  if (!name) throw new RangeError("It must be a rule's name and its limit, such as monthly=200000 or 1h=500");
  return [name, integer(0, MAX_AMOUNT)(limit!)];
}

function listCommand(): Command {
  const command = new Command("list")
    .description("list the overrides in force")
    .addOption(namespaceOption("list only this namespace"))
    .addOption(policyOption("list only this policy"));
  return withClient<{ policy?: string }>(command, "admin", async (client, flags) => {
    const overrides = await listAll(client, flags);
    return { data: { overrides }, lines: overrides.length > 0 ? overrideTable(overrides) : ["no overrides"] };
  });
}

async function listAll(client: WeirClient, flags: ClientFlags & { policy?: string }): Promise<Override[]> {
  const query = { namespace: flags.namespace, policy: flags.policy, pageSize: MAX_LISTED };
  const overrides: Override[] = [];
  let pageToken = "";
  do {
    const page = await client.listOverrides({ ...query, pageToken }, scanOptions(flags));
    overrides.push(...page.overrides);
    pageToken = page.nextPageToken;
  } while (pageToken !== "");
  return overrides;
}

function deleteCommand(): Command {
  const command = keyCommand("delete")
    .description("end a key's override")
    .addOption(policyOption("the policy that it overrides").makeOptionMandatory());
  return withClient<{ policy: string }>(command, "admin", async (client, { policy, namespace }, key) => {
    const data = await client.deleteOverride({ key, policy });
    const subject = `override of policy ${formatName(policy)} for ${describeKey(key, namespace)}`;
    return { data, lines: [data.deleted ? "deleted" : `there is no ${subject}`] };
  });
}

function overrideTable(overrides: readonly Override[]): string[] {
  return table([keyColumn("KEY"), ...overrideColumns(overrides)], overrides);
}

export function overrideColumns(overrides: readonly Override[]): Column<Override>[] {
  const problem: Column<Override> = { title: "PROBLEM", cell: ({ problem }) => printable(problem) || "-" };
  return [
    { title: "POLICY", cell: ({ policy }) => formatName(policy) },
    { title: "OVERRIDE", cell: describeEffect },
    { title: "ENDS", cell: ({ expiresAtMs }) => (expiresAtMs ? formatInstant(expiresAtMs) : "never") },
    { title: "REASON", cell: ({ reason }) => printable(reason) || "-" },
    ...(overrides.some(({ problem }) => problem) ? [problem] : []),
  ];
}

function describeEffect({ limits, tier, unlimited, blocked }: Override): string {
  if (unlimited) return "unlimited";
  if (blocked) return "blocked";
  if (tier) return `tier ${formatName(tier)}`;
  return Object.entries(limits)
    .map(([name, limit]) => `${formatName(name)}=${formatCount(limit)}`)
    .join(" ");
}

function formatInstant(ms: number): string {
  return new Date(ms).toISOString().replace(/\.\d+/, "");
}
