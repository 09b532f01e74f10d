// One rule, as a policy file writes it.
import { z } from "zod";
import { flag, wholeNumber } from "../config/fields.js";
import { parseLockout, parsePeriod, parseRuleDuration, parseRuleWindow } from "../config/units.js";
import { MAX_AMOUNT, MAX_LOCKOUT_STEPS, MAX_NAME_BYTES } from "../core/bounds.js";
import { messageOf } from "../core/errors.js";
import { PERIODS } from "../core/period.js";
import { faultOfRule, type Rule } from "../core/rule.js";

/** Text that `parse` reads. What it throws becomes the field's fault. */
function parsed<Value>(field: string, parse: (text: string) => Value, meta: object): z.ZodType<Value> {
  return z
    .string()
    .meta({ ...meta })
    .transform((text, context) => {
      try {
        return parse(text);
      } catch (error) {
        context.addIssue(`${field} ${messageOf(error)}`);
        // eslint-disable-next-line @typescript-eslint/no-unsafe-never -- Zod drops the value once there is an issue.
        return z.NEVER;
      }
    });
}

/** For editors only: a number and then a unit other than M. */
const DURATION = { pattern: "^\\s*[\\d.]+\\s*(?!M(?![A-Za-z]))[A-Za-z]" };

const lockout = z
  .preprocess(
    (input) => (typeof input === "string" ? [input] : input),
    z
      .array(parsed("lockout", parseLockout, DURATION))
      .min(1, "lockout is empty: give a duration, or a list of them")
      .max(MAX_LOCKOUT_STEPS, `lockout may have at most ${MAX_LOCKOUT_STEPS} durations`),
  )
  // A JSON Schema checks `items` only in a list, and `pattern` only in text.
  .meta({ type: ["array", "string"], ...DURATION });

const fields = z.strictObject({
  name: z
    .string()
    .superRefine((name, context) => {
      const fault = faultOfText("a rule's name", name, MAX_NAME_BYTES);
      if (fault) context.addIssue(fault);
    })
    .optional()
    .describe("Shown in replies and headers. The default is the window or period, or lease."),
  limit: wholeNumber(MAX_AMOUNT).describe("How much the rule admits. Zero refuses everything."),
  window: parsed("window", (text) => parseRuleWindow(text, "period:"), DURATION)
    .optional()
    .describe("A length of time with its unit, such as 500ms, 90s, 1h30m or 7d."),
  burst: wholeNumber(MAX_AMOUNT)
    .refine((burst) => burst > 0, "burst is 0, and must be at least 1")
    .meta({ minimum: 1 })
    .optional()
    .describe("With window, makes a token bucket that holds this many, and gains limit in each window."),
  period: parsed("period", parsePeriod, { enum: PERIODS.slice(1) })
    .optional()
    .describe("In place of window: a quota that starts afresh with each of these."),
  timezone: z
    .string()
    .min(1, "timezone is empty: give an IANA zone, such as Europe/Berlin")
    .optional()
    .describe("The period's IANA time zone, such as Europe/Berlin. The default is UTC."),
  lease: parsed("lease", parseRuleDuration, DURATION)
    .optional()
    .describe("In place of window: limit requests at once, each held until it is settled or for this long."),
  per_request: flag.optional().describe("Each request spends 1, whatever its cost."),
  lockout: lockout
    .optional()
    .describe("Once the rule refuses, it goes on refusing for this long. Each breach takes a list's next."),
});

export const ruleSchema = fields.transform((given, context): Rule => {
  // The digest is made from this, so a field that changes nothing is left undefined.
  const rule = {
    limit: given.limit,
    windowMs: given.window,
    burst: given.burst,
    period: given.period && PERIODS.indexOf(given.period),
    timezone: given.timezone,
    leaseMs: given.lease,
    name: given.name,
    perRequest: given.per_request || undefined,
    lockoutMs: given.lockout,
  };
  const fault = faultOfRule(rule, { window: "window", lease: "lease" });
  if (fault) context.addIssue(fault);
  return rule;
});

export function faultOfText(subject: string, text: string, mostBytes: number): string | undefined {
  const bytes = Buffer.byteLength(text);
  if (bytes < 1 || bytes > mostBytes) {
    return `${subject} is ${bytes} bytes long, and must be 1 to ${mostBytes}`;
  }
  return text.isWellFormed() ? undefined : `${subject} is not valid Unicode`;
}
