import { z } from "zod";
import { excerpt, flag } from "../config/fields.js";
import type { Path } from "../config/yaml-data.js";
import { MAX_KEY_BYTES, MAX_NAME_BYTES, MAX_RULES } from "../core/bounds.js";
import { clashIn } from "../core/rule.js";
import { faultOfText, ruleSchema } from "./rule-schema.js";

const limits = {
  rules: z
    .array(ruleSchema)
    .min(1, "rules is empty: give a rule, or else unlimited: true")
    .max(MAX_RULES, `there may be at most ${MAX_RULES} rules`)
    .superRefine((rules, context) => {
      const clash = rules.length <= MAX_RULES && clashIn(rules);
      if (clash) complain(context, [clash.index], clash.cause);
    })
    .optional()
    .describe("All must pass. A refusal by one charges none."),
  unlimited: flag.optional().describe("In place of rules: allow everything, and record nothing."),
};

const tier = z.strictObject(limits).superRefine(checkLimits);

const policy = z
  .strictObject({
    ...limits,
    shadow: flag.optional().describe("Allow everything, and flag what would have been refused."),
    tiers: z
      .record(z.string(), tier)
      .superRefine(checkNames("tier"))
      .optional()
      .describe("Other rules, picked by the request's tier. Usage carries over between them."),
    overrides: z
      .record(z.string(), z.string("an override must name a tier"))
      .optional()
      .describe("From a key, or a prefix and *, to a tier. An exact key wins, then the longest prefix."),
  })
  .superRefine(checkLimits)
  .superRefine(({ tiers = {}, overrides = {} }, context) => {
    for (const [pattern, tier] of Object.entries(overrides)) {
      const cause = Object.hasOwn(tiers, tier)
        ? faultOfPattern(pattern)
        : `the policy has no tier ${excerpt(tier)}`;
      if (cause) complain(context, ["overrides", pattern], cause);
    }
  });

export const policyFileSchema = z
  .strictObject({
    policies: z.record(z.string(), policy).superRefine(checkNames("policy")).describe("Limits, by name."),
  })
  .meta({ title: "Weir policies" });

/** What schema/policies.schema.json holds. */
export function policyJsonSchema(): object {
  return z.toJSONSchema(policyFileSchema, { io: "input", target: "draft-7" });
}

function checkLimits(
  { rules, unlimited }: { rules?: unknown; unlimited?: boolean },
  context: z.RefinementCtx,
): void {
  if (rules && unlimited) {
    complain(context, ["unlimited"], "rules and unlimited are both set: give one of them");
  }
  if (!rules && !unlimited) complain(context, [], "rules is missing: give rules, or else unlimited: true");
}

function checkNames(kind: string): (named: object, context: z.RefinementCtx) => void {
  return (named, context) => {
    for (const name of Object.keys(named)) {
      const cause = faultOfText(`a ${kind}'s name`, name, MAX_NAME_BYTES);
      if (cause) complain(context, [name], cause);
    }
  };
}

/** No message repeats the pattern: it is a key, and these reach the log. */
function faultOfPattern(pattern: string): string | undefined {
  if (pattern.slice(0, -1).includes("*")) return "an override may have a * only at its end";
  return faultOfText("an override's key", pattern, MAX_KEY_BYTES + Number(pattern.endsWith("*")));
}

function complain(context: z.RefinementCtx, path: Path, message: string): void {
  context.addIssue({ code: "custom", path: [...path], message });
}
