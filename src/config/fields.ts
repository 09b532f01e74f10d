// What the schemas of configuration files are made of. They take a YamlData's scalars, which are text.
import { z } from "zod";
import { quote } from "../core/errors.js";
import type { Path } from "./yaml-data.js";

const MAX_QUOTED_LENGTH = 60;
const KINDS: Record<string, string> = {
  object: "a map of fields",
  record: "a map",
  array: "a list",
  string: "text",
  boolean: "true or false",
};

/** Takes YAML 1.1's spellings too, as envoyproxy/ratelimit does. */
export const flag = z.preprocess((input) => {
  if (typeof input !== "string") return input;
  return /^(?:true|yes|y|on)$/i.test(input) || (/^(?:false|no|n|off)$/i.test(input) ? false : input);
}, z.boolean());

/** `010` and `1.000` are refused: some readers take them for eight and for a thousand. */
export function wholeNumber(most: number): z.ZodType<number> {
  const toNumber = (input: unknown): unknown =>
    typeof input === "string" && /^\+?(?:0|0x[\da-f]+|[1-9][\d_]*(?:(?:\.\d+)?e\+?\d+)?)$/i.test(input)
      ? Number(input.replaceAll("_", ""))
      : input;
  const error = (issue: z.core.$ZodRawIssue): string => mustBe(issue, `a whole number from 0 to ${most}`);
  return z.preprocess(toNumber, z.int({ error, abort: true }).min(0).max(most));
}

/** Words an issue for which the schema has no message of its own. */
export function explain(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code === "invalid_type") return mustBe(issue, KINDS[issue.expected] ?? issue.expected);
  if (issue.code !== "unrecognized_keys") return undefined;
  return `the fields here are ${Object.keys((issue.inst as z.ZodObject).shape).join(", ")}`;
}

export function problemsIn(issue: z.core.$ZodIssue): [path: Path, cause: string][] {
  if (issue.code !== "unrecognized_keys") return [[issue.path, issue.message]];
  return issue.keys.map((key) => [[...issue.path, key], `unknown field ${excerpt(key)}: ${issue.message}`]);
}

export function excerpt(text: string): string {
  return quote(text.length > MAX_QUOTED_LENGTH ? `${text.slice(0, MAX_QUOTED_LENGTH)}...` : text);
}

function mustBe({ path = [], input }: z.core.$ZodRawIssue, kind: string): string {
  const last = path.at(-1) ?? "the file";
  const subject = typeof last === "number" ? `item ${last + 1} of ${String(path.at(-2))}` : String(last);
  return `${subject} is ${describe(input)}, and must be ${kind}`;
}

function describe(input: unknown): string {
  if (typeof input === "string") return excerpt(input);
  if (typeof input === "number") return String(input);
  if (input === undefined) return "missing";
  return input === null ? "empty" : Array.isArray(input) ? "a list" : "a map";
}
