import { crc32 } from "node:zlib";
import { quote, WeirError } from "../core/errors.js";
import { entriesOf, tierPlan, type Entries, type Plan } from "../core/plan.js";
import { kindOf, type Rule } from "../core/rule.js";
import { missingRule, rulesUnder, termsIn, type OverrideTerms } from "./override.js";
import { longestPrefix, prefixTable, type PrefixTable } from "./prefix-table.js";

/** A policy as plain data. No rules means unlimited. */
export interface PolicyDefinition {
  readonly name: string;
  readonly shadow: boolean;
  readonly rules: readonly Rule[];
  readonly tiers: ReadonlyMap<string, readonly Rule[]>;
  /** From a key, or a prefix followed by `*`, to one of `tiers`. */
  readonly overrides: ReadonlyMap<string, string>;
}

/** Of the plans that a policy keeps for the overrides that were set at run time. */
const MAX_OVERRIDDEN = 1000;
/** The wait that a key is told of when it is blocked in an unlimited tier. */
const BLOCKED_MS = 60_000;

/** The plans for a key that is some text, and for any that starts with it. */
interface FileOverride {
  readonly exact: Plan | undefined;
  readonly prefix: Plan | undefined;
}

export class Policy {
  /** How long its logs keep their runs, so that usage carries over between tiers. */
  readonly longestWindowMs: number;
  /** Those of every tier. */
  readonly entries: Entries;
  private readonly allRules: readonly Rule[];
  private readonly base: Plan;
  private readonly tiers = new Map<string, Plan>();
  private readonly overrides: PrefixTable<FileOverride>;
  /** By an override's terms, and then by the plan that it is laid over. */
  private readonly overridden = new Map<string, Map<Plan, Plan>>();

  constructor({ name, shadow, rules, tiers, overrides }: PolicyDefinition) {
    const planOf = (tier: string, rules: readonly Rule[], others?: Entries): Plan =>
      tierPlan({ policy: name, tier, shadow, basis: crc32(tier) }, rules, others?.meters);
    const lists = [rules, ...tiers.values()];
    this.entries = entriesOf(lists.map((list) => planOf("", list)));
    this.base = planOf("", rules, this.entries);
    for (const [tier, rules] of tiers) this.tiers.set(tier, planOf(tier, rules, this.entries));
    const byText = new Map<string, FileOverride>();
    for (const [pattern, tier] of overrides) {
      const [text, kind] = pattern.endsWith("*") ? [pattern.slice(0, -1), "prefix"] : [pattern, "exact"];
      byText.set(text, {
        exact: undefined,
        prefix: undefined,
        ...byText.get(text),
        [kind]: this.tiers.get(tier),
      });
    }
    this.overrides = prefixTable(byText);
    this.allRules = lists.flat();
    const sliding = this.allRules.filter((rule) => kindOf(rule) === "sliding");
    this.longestWindowMs = sliding.reduce((longest, { windowMs = 1 }) => Math.max(longest, windowMs), 1);
  }

  /**
   * The file's override for the key, else the tier's rules; and over that the `terms` of the override that the key
   * has stored, if any. An unknown tier is an error even then.
   */
  planFor(key: string, tier: string, terms?: string): Plan {
    const asked = this.tierNamed(tier);
    return this.under(terms, this.overrideFor(key) ?? asked);
  }

  /** The plan that a key would get now, if asked with the tier of a plan that had this `basis`. */
  planByBasis(key: string, basis: number, terms?: string): Plan {
    const tier = [...this.tiers.values()].find((plan) => plan.basis === basis)?.tier ?? "";
    return this.planFor(key, tier, terms);
  }

  hasTier(tier: string): boolean {
    return this.tiers.has(tier);
  }

  /** Throws if an override names a tier or a rule that the policy lacks. */
  checkOverride(terms: OverrideTerms): void {
    const error = missingRule(this.tierNamed(terms.tier).policy, terms, this.allRules);
    if (error) throw error;
  }

  private tierNamed(tier: string): Plan {
    const plan = tier === "" ? this.base : this.tiers.get(tier);
    if (plan) return plan;
    throw new WeirError("TIER_NOT_FOUND", `policy ${quote(this.base.policy)} has no tier ${quote(tier)}`);
  }

  private under(text: string | undefined, plan: Plan): Plan {
    if (text === undefined) return plan;
    const known = this.overridden.get(text)?.get(plan);
    if (known) return known;
    const terms = termsIn(text);
    // It keeps the basis of the tier that was asked for, which Inspect shows again once the override has ended.
    const tier = { ...(this.tiers.get(terms.tier) ?? plan), basis: plan.basis };
    const overridden = tierPlan(tier, rulesUnder(terms, tier.rules, BLOCKED_MS), this.entries.meters);
    if (this.overridden.size >= MAX_OVERRIDDEN) this.overridden.clear();
    this.overridden.set(text, (this.overridden.get(text) ?? new Map<Plan, Plan>()).set(plan, overridden));
    return overridden;
  }

  private overrideFor(key: string): Plan | undefined {
    let found = longestPrefix(this.overrides, key);
    if (found?.text.length === key.length && found.value.exact) return found.value.exact;
    while (found && !found.value.prefix) found = found.shorter;
    return found?.value.prefix;
  }
}

/** The policies in force. It never changes: a reload makes another. */
export class PolicySet {
  readonly byName: ReadonlyMap<string, Policy>;
  /** A batch mostly has one policy. */
  private last: { readonly name: string; readonly policy: Policy } | undefined;

  constructor(
    definitions: readonly PolicyDefinition[] = [],
    /** Of the file; empty if there is none. */
    readonly digest = "",
  ) {
    this.byName = new Map(definitions.map((definition) => [definition.name, new Policy(definition)]));
  }

  get(name: string): Policy {
    if (this.last?.name === name) return this.last.policy;
    const policy = this.byName.get(name);
    if (policy) return (this.last = { name, policy }).policy;
    const hint = this.digest === "" ? ": the server has no --policies file" : "";
    throw new WeirError("POLICY_NOT_FOUND", `there is no policy ${quote(name)}${hint}`);
  }
}
