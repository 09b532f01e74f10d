import { quote, WeirError } from "../core/errors.js";
import { nameOf, type Rule } from "../core/rule.js";

/** What an override that was set at run time does. Exactly one field is set. */
export interface OverrideTerms {
  readonly limits: Readonly<Record<string, number>>;
  readonly tier: string;
  readonly unlimited: boolean;
  readonly blocked: boolean;
}

/** As they are stored. */
export function termsAsText({ limits, tier, unlimited, blocked }: OverrideTerms): string {
  return JSON.stringify(tier ? { tier } : unlimited ? { unlimited } : blocked ? { blocked } : { limits });
}

export function termsIn(text: string): OverrideTerms {
  return {
    limits: {},
    tier: "",
    unlimited: false,
    blocked: false,
    ...(JSON.parse(text) as Partial<OverrideTerms>),
  };
}

/** A tier's rules under an override. `blockMs` is the wait to tell a key that is blocked in an unlimited tier. */
export function rulesUnder(terms: OverrideTerms, rules: readonly Rule[], blockMs: number): readonly Rule[] {
  const { limits } = terms;
  if (terms.unlimited) return [];
  if (!terms.blocked) {
    return rules.map((rule) =>
      Object.hasOwn(limits, nameOf(rule)) ? { ...rule, limit: limits[nameOf(rule)] } : rule,
    );
  }
  return rules.length === 0
    ? [{ limit: 0, windowMs: blockMs }]
    : rules.map((rule) => ({ ...rule, limit: 0, lockoutMs: [] }));
}

/** The error for the first name in `limits` that none of a policy's rules has. */
export function missingRule(
  policy: string,
  { limits }: OverrideTerms,
  rules: readonly Rule[],
): WeirError | undefined {
  const names = new Set(rules.map(nameOf));
  const missing = Object.keys(limits).find((name) => !names.has(name));
  if (missing === undefined) return undefined;
  const known = [...names].slice(0, 20).map(quote).join(", ") || "none";
  return new WeirError(
    "RULE_NOT_FOUND",
    `policy ${quote(policy)} has no rule ${quote(missing)}; it has ${known}`,
  );
}
