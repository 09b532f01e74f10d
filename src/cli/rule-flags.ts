// How `allow` and `reset` name a limit: by a policy, by the flags of one rule, or by `--rule` for each of several.
import { Option, type Command } from "commander";
import type { Rule } from "../client/index.js";
import {
  parseLockout,
  parsePeriod,
  parseRuleDuration,
  parseRuleWindow,
  type PeriodName,
} from "../config/units.js";
import { MAX_AMOUNT } from "../core/bounds.js";
import { messageOf, quote } from "../core/errors.js";
import { PERIODS } from "../core/period.js";
import { faultOfRule } from "../core/rule.js";
import { integer, notEmpty, parser, parseSwitch, repeated } from "./option.js";

interface Fields {
  readonly limit?: number;
  readonly window?: number;
  readonly burst?: number;
  readonly period?: PeriodName;
  readonly timezone?: string;
  readonly lease?: number;
  readonly name?: string;
  readonly perRequest?: boolean;
  readonly lockout?: number[];
}

export interface RuleFlags extends Fields {
  readonly policy?: string;
  readonly rule?: Fields[];
}

/** Each is a flag, and also a field of `--rule`. */
const FIELDS: readonly (readonly [flags: string, description: string, parse?: (text: string) => unknown])[] =
  [
    ["--limit <n>", "how much it admits", integer(0, MAX_AMOUNT)],
    [
      "--window <time>",
      "in any window of this length, such as 10s or 1h",
      (text) => parseRuleWindow(text, "--period"),
    ],
    ["--burst <n>", "with --window: from a token bucket that holds this many", integer(1, MAX_AMOUNT)],
    ["--period <name>", "in each minute, hour, day, week, month or year", parsePeriod],
    ["--timezone <zone>", "the period's IANA time zone (default: UTC)", notEmpty],
    ["--lease <time>", "at once, each request held until it is settled or for this long", parseRuleDuration],
    ["--name <name>", "the rule's name, which gives it usage of its own", notEmpty],
    ["--per-request", "each request spends 1, whatever its cost"],
    [
      "--lockout <time,...>",
      "once it refuses, go on refusing for this long",
      (text) => text.split(",").map(parseLockout),
    ],
  ];

const FIELD_OPTIONS = FIELDS.map(([flags, , parse = parseSwitch]) => ({ option: new Option(flags), parse }));
const FIELD_NAMES = FIELD_OPTIONS.map(({ option }) => option.attributeName() as keyof Fields);

/** Every flag that names a limit. */
export const LIMIT_FLAGS = ["policy", "rule", ...FIELD_NAMES];

export function addRuleFlags(command: Command): Command {
  const options = [
    new Option("--policy <name>", "a policy of the server's")
      .argParser(parser(notEmpty))
      .conflicts(["rule", ...FIELD_NAMES]),
    ...FIELDS.map(([flags, description, parse]) => {
      const option = new Option(flags, description);
      return parse ? option.argParser(parser(parse)) : option;
    }),
    new Option("--rule <fields>", "one of several rules, such as name=burst,limit=5,window=1s")
      .argParser(repeated(parseFields))
      .conflicts(FIELD_NAMES),
  ];
  for (const option of options) command.addOption(option.helpGroup("The limit:"));
  return command;
}

/** The rules that the flags give, which may be none. */
export function rulesOf(flags: RuleFlags): Partial<Rule>[] {
  const hasFields = FIELD_NAMES.some((name) => flags[name] !== undefined);
  return (flags.rule ?? (hasFields ? [flags] : [])).map(ruleOf);
}

/** Whether a limit and a window say all of it, as they do to a server that knows no `rules`. */
export function isPlain(rule: Partial<Rule>): rule is Partial<Rule> & { windowMs: number } {
  return Object.entries<unknown>(rule).every(
    ([field, value]) => value === undefined || field === "limit" || field === "windowMs",
  );
}

function ruleOf({
  limit,
  window,
  burst,
  period,
  timezone,
  lease,
  name,
  perRequest,
  lockout,
}: Fields): Partial<Rule> {
  const rule = {
    limit,
    windowMs: window,
    burst,
    period,
    timezone,
    leaseMs: lease,
    name,
    perRequest,
    lockoutMs: lockout,
  };
  const fault = faultOfRule(
    { ...rule, period: period && PERIODS.indexOf(period) },
    { window: "window", lease: "lease" },
  );
  if (fault) throw new Error(fault);
  return rule;
}

/** Reads `limit=5,window=15m,lockout=1h,4h,per_request`. A comma before a digit belongs to a list. */
function parseFields(text: string): Fields {
  const fields: Record<string, unknown> = {};
  for (const part of text.split(/,(?!\s*\d)/)) {
    const [, name = "", value] = /^([^=]*)(?:=(.*))?$/s.exec(part)!;
    const field = FIELD_OPTIONS.find(({ option }) => option.name() === name.trim().replace("_", "-"));
    if (!field) {
      const names = FIELD_OPTIONS.map(({ option }) => option.name()).join(", ");
      throw new RangeError(`${quote(name)} is not a field: the fields are ${names}`);
    }
    const { option, parse } = field;
    if (option.attributeName() in fields) throw new RangeError(`${option.name()} is given twice`);
    if (option.required && value === undefined) throw new RangeError(`${option.name()} needs = and a value`);
    try {
      fields[option.attributeName()] = parse(value?.trim() ?? "true");
    } catch (cause) {
      throw new RangeError(`${option.name()}: ${messageOf(cause)}`, { cause });
    }
  }
  return fields;
}
