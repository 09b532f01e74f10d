import { Option, type Command } from "commander";
import type { LogUsage } from "../../generated/weir/v1/admin.js";
import type { Rule, WeirClient } from "../client/index.js";
import { expected } from "../core/errors.js";
import { formatDuration } from "../core/rule.js";
import { keyCommand, withClient } from "./client-command.js";
import { describeKey, formatName } from "./format.js";
import { addRuleFlags, isPlain, LIMIT_FLAGS, rulesOf, type RuleFlags } from "./rule-flags.js";
import { decidingRule } from "./usage.js";

interface Flags extends RuleFlags {
  readonly hits?: boolean;
}

type Target = { policy: string } | { windowMs: number } | { rules: [Partial<Rule>] } | { hits: true };

const HELP = `
Name a limit as \`weir allow\` did, with or without its --limit, to clear only that one.
Finding every limit takes an admin token, if the server has tokens.`;

export function resetCommand(): Command {
  const command = addRuleFlags(keyCommand("reset"))
    .description("clear a key's usage and lock-outs under every limit")
    .addOption(new Option("--hits", "clear its hit counter instead").conflicts(LIMIT_FLAGS))
    .addHelpText("after", HELP);
  return withClient<Flags>(
    command,
    (flags) => (targetsOf(flags).length > 0 ? "caller" : "admin"),
    async (client, flags, key) => {
      const targets = targetsOf(flags);
      const cleared = targets.length > 0 ? [] : await clearEveryLog(client, key);
      for (const target of targets) if (await clear(client, key, target)) cleared.push(target);
      const lines = cleared.map((each) => `cleared ${describe(each)}`);
      if (lines.length === 0) {
        lines.push(`nothing to clear for ${describeKey(key, flags.namespace)}`);
        const hasCounter = targets.length === 0 && (await client.inspect({ key })).counter;
        if (hasCounter) lines[0] = "it has no usage of a limit; --hits clears its hit counter";
      }
      return { data: { cleared }, lines };
    },
  );
}

/** Each rule is a target of its own, so that the report says which of them had usage. */
function targetsOf(flags: Flags): Target[] {
  const { policy, hits } = flags;
  if (policy) return [{ policy }];
  return hits ? [{ hits }] : rulesOf(flags).map(targetOfRule);
}

function targetOfRule(rule: Partial<Rule>): Target {
  return isPlain(rule) ? { windowMs: rule.windowMs } : { rules: [rule] };
}

function targetOfLog(log: LogUsage): Target {
  if (log.policy) return { policy: log.policy };
  const usage = decidingRule(log);
  const period = usage.period as Rule["period"] | "";
  const span = period
    ? { period }
    : usage.kind === "concurrency"
      ? { leaseMs: usage.windowMs }
      : { windowMs: usage.windowMs };
  return targetOfRule({
    ...span,
    name: log.rule || undefined,
    burst: usage.burst,
    perRequest: usage.perRequest || undefined,
  });
}

async function clear(client: WeirClient, key: string, target: Target): Promise<boolean> {
  const { cleared } = await ("hits" in target ? client.resetHits({ key }) : client.reset({ key, ...target }));
  return cleared;
}

async function clearEveryLog(client: WeirClient, key: string): Promise<Target[]> {
  const cleared: Target[] = [];
  for (;;) {
    const before = cleared.length;
    const { logs, truncated } = await client.inspect({ key });
    for (const target of logs.map(targetOfLog)) {
      try {
        if (await clear(client, key, target)) cleared.push(target);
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
  if ("policy" in target) return `policy ${formatName(target.policy)}`;
  const rule: Partial<Rule> = "rules" in target ? target.rules[0] : target;
  if (rule.name) return `rule ${formatName(rule.name)}`;
  if (rule.leaseMs) return "the slots";
  const what = rule.period
    ? `${rule.period}'s quota`
    : `${formatDuration(rule.windowMs!)} ${rule.burst ? "bucket" : "window"}`;
  return `the ${what}${rule.perRequest ? " of requests" : ""}`;
}
