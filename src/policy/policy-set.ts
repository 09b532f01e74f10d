import { crc32 } from "node:zlib";
import { quote, WeirError } from "../core/errors.js";
import type { Rule } from "../core/judge.js";
import type { Plan } from "../core/limiter.js";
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

export interface TierPlan extends Plan {
  /** Empty for the policy's own rules. */
  readonly tier: string;
}

/** The plans for a key that is some text, and for any that starts with it. */
interface Override {
  readonly exact: TierPlan | undefined;
  readonly prefix: TierPlan | undefined;
}

export class Policy {
  /** How long its logs keep their runs, so that usage carries over between tiers. */
  readonly longestWindowMs: number;
  private readonly base: TierPlan;
  private readonly tiers = new Map<string, TierPlan>();
  private readonly overrides: PrefixTable<Override>;

  constructor({ name, shadow, rules, tiers, overrides }: PolicyDefinition) {
    const planOf = (tier: string, rules: readonly Rule[]): TierPlan => {
      return { policy: name, windowMs: 0, rules, shadow, basis: crc32(tier), tier };
    };
    this.base = planOf("", rules);
    for (const [tier, rules] of tiers) this.tiers.set(tier, planOf(tier, rules));
    const byText = new Map<string, Override>();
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
    const allRules = [rules, ...tiers.values()].flat();
    this.longestWindowMs = allRules.reduce((longest, { windowMs }) => Math.max(longest, windowMs), 1);
  }

  /** An override for the key, else the tier's rules. An unknown tier is an error even then. */
  planFor(key: string, tier: string): TierPlan {
    const asked = tier === "" ? this.base : this.tiers.get(tier);
    if (!asked) {
      throw new WeirError("TIER_NOT_FOUND", `policy ${quote(this.base.policy)} has no tier ${quote(tier)}`);
    }
    return this.overrideFor(key) ?? asked;
  }

  /** The plan that a key would get now, if asked with the tier of a plan that had this `basis`. */
  planByBasis(key: string, basis: number): TierPlan {
    return (
      this.overrideFor(key) ?? [...this.tiers.values()].find((plan) => plan.basis === basis) ?? this.base
    );
  }

  private overrideFor(key: string): TierPlan | undefined {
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
