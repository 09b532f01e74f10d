import { Option, type Command } from "commander";
import type {
  Decision,
  InlineLimit,
  InlineRules,
  LiveCheck,
  NamedLimit,
  Rule,
  WeirClient,
} from "../client/index.js";
import { parseDuration } from "../config/units.js";
import { MAX_WAIT_MS } from "../core/bounds.js";
import { formatDuration } from "../core/rule.js";
import { keyCommand, parseAmount, requestIdOption, withClient } from "./client-command.js";
import { formatCount, formatName, formatWait } from "./format.js";
import { parseInstant, parser, within } from "./option.js";
import { addRuleFlags, isPlain, LIMIT_FLAGS, rulesOf, type RuleFlags } from "./rule-flags.js";
import { table } from "./table.js";
import { COLUMNS, decidingRule, describeLimit } from "./usage.js";

interface Flags extends RuleFlags {
  readonly tier?: string;
  readonly cost?: number;
  readonly timestampMs?: number;
  readonly anchor?: number;
  readonly requestId?: string;
  readonly peek?: boolean;
  readonly wait?: boolean;
  readonly maxWait?: number;
  readonly detail?: boolean;
}

const HELP = `
It exits 0 if allowed, 1 if refused, and 2 on any error.

Examples:
  weir allow user:42 --limit 3 --window 10s && send-mail
  weir allow tenant:acme --policy api --tier pro --peek --detail
  weir allow acme --rule limit=5,window=1s --rule name=monthly,limit=20000,period=month
  weir allow builds --limit 4 --lease 10m --request-id build-81`;

const DETAIL_COLUMNS = [
  COLUMNS.rule,
  COLUMNS.used,
  COLUMNS.limit,
  COLUMNS.left,
  COLUMNS.window,
  COLUMNS.clear,
  COLUMNS.state,
];

const parseMaxWait = parser((text) => within(parseDuration(text), 0, MAX_WAIT_MS, "It must be at most 1h"));

export function allowCommand(): Command {
  const command = addRuleFlags(keyCommand("allow"))
    .description("check a limit, and charge it if the request fits")
    .addOption(
      new Option("--tier <name>", "one of the policy's tiers").conflicts(
        LIMIT_FLAGS.filter((name) => name !== "policy"),
      ),
    )
    .option("--cost <n>", "what the request spends (default: 1)", parseAmount)
    .option("--timestamp-ms <n>", "decide at this time, and not the server's", parseAmount)
    .option(
      "--anchor <instant>",
      "start periods at its day and time, such as 2026-01-15T00:00Z",
      parser(parseInstant),
    )
    .addOption(requestIdOption("makes it safe to repeat, and names it for settle and renew"))
    .option("--peek", "give the verdict, and charge nothing")
    .addOption(new Option("--wait", "wait until it is allowed").conflicts(["peek", "timestampMs", "lease"]))
    .option(
      "--max-wait <time>",
      "wait its turn, or be refused at once if that would take longer",
      parseMaxWait,
    )
    .option("--detail", "show the usage of every rule")
    .addHelpText("after", HELP);
  return withClient<Flags>(command, "caller", async (client, flags, key) => {
    const decision = await decide(client, key, flags);
    const lines = [describe(decision, flags)];
    const rows = decision.rules.map((usage) => ({ usage, shadow: decision.shadowDenied }));
    if (flags.detail && rows.length > 0) lines.push("", ...table(DETAIL_COLUMNS, rows));
    return { data: decision, lines, isNo: !decision.allowed };
  });
}

function decide(client: WeirClient, key: string, flags: Flags): Promise<Decision> {
  const { cost, timestampMs, requestId, anchor: periodAnchorMs, maxWait: maxWaitMs } = flags;
  // Only the detail says what kind of rule decided.
  const check = {
    key,
    ...limitOf(flags),
    cost,
    timestampMs,
    requestId,
    periodAnchorMs,
    maxWaitMs,
    detail: true,
  };
  // Scripts act on an exit status of 0, so it must not come before the booked time.
  if (flags.wait || (maxWaitMs && isInRealTime(flags))) return acquire(client, check);
  return client.allow({ ...check, mode: flags.peek ? "peek" : undefined });
}

async function acquire(client: WeirClient, check: LiveCheck): Promise<Decision> {
  const stop = new AbortController();
  for (const name of ["SIGINT", "SIGTERM"]) process.once(name, () => stop.abort(name));
  try {
    return await client.acquire(check, { signal: stop.signal });
  } catch (error) {
    if (!stop.signal.aborted) throw error;
    // Once the booking has been given back, the signal ends the process as it would have, which stops a shell's loop.
    await client.close();
    process.kill(process.pid, stop.signal.reason as string);
    throw new Error("interrupted", { cause: error });
  }
}

function limitOf(flags: Flags): NamedLimit | InlineLimit | InlineRules {
  const { policy, tier } = flags;
  if (policy) return { policy, tier };
  const rules = rulesOf(flags);
  if (!rules.every((rule): rule is Rule => rule.limit !== undefined)) {
    throw new Error("limit is missing: every rule needs one");
  }
  const [first, second] = rules;
  if (!first) throw new Error("give --limit and --window, such as --limit 3 --window 10s, or else --policy");
  return !second && isPlain(first) ? { limit: first.limit, windowMs: first.windowMs } : { rules };
}

function describe(decision: Decision, flags: Flags): string {
  const { allowed, limit, remaining, retryAfterMs, waitMs, leaseMs } = decision;
  if (limit === undefined) return "allowed: unlimited";
  const usage = decidingRule(decision);
  const rule = describeLimit(usage) + (decision.rule ? ` (${formatName(decision.rule)})` : "");
  const left = `${formatCount(remaining)} left ${usage.burst === undefined ? "of" : "in the bucket of"} ${rule}`;
  if (decision.shadowDenied) return `allowed: over the shadow limit of ${rule}`;
  if (decision.exceedsLimit) return `refused: the cost can never fit in ${rule}`;
  if (!allowed) {
    return `refused: ${decision.lockedOut ? `locked out by ${rule}` : left}; retry in ${formatWait(retryAfterMs)}`;
  }
  return [
    `allowed: ${left}`,
    waitMs > 0 && `${isInRealTime(flags) ? "waited" : "wait"} ${formatWait(waitMs)}`,
    leaseMs > 0 && `holds a slot for ${formatDuration(leaseMs)}`,
    decision.replayed && "replayed",
  ]
    .filter(Boolean)
    .join("; ");
}

function isInRealTime({ peek, timestampMs }: Flags): boolean {
  return !peek && timestampMs === undefined;
}
