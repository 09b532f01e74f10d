import { crc32 } from "node:zlib";
import { quote, WeirError } from "../core/errors.js";
import type { Rule } from "../core/judge.js";
import type { Plan } from "../core/limiter.js";
import { PrefixFilter } from "./prefix-filter.js";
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

export class Policy {
  /** How long its logs keep their runs, so that usage carries over between tiers. */
  readonly longestWindowMs: number;
  private readonly base: TierPlan;
  private readonly tiers = new Map<string, TierPlan>();
  private readonly exact = new Map<string, TierPlan>();
  private readonly prefixes: PrefixTable<TierPlan>;
  private readonly filter: PrefixFilter;

  constructor({ name, shadow, rules, tiers, overrides }: PolicyDefinition) {
    const planOf = (tier: string, rules: readonly Rule[]): TierPlan => {
      return { policy: name, rules, shadow, basis: crc32(tier), tier };
    };
    this.base = planOf("", rules);
    for (const [tier, rules] of tiers) this.tiers.set(tier, planOf(tier, rules));
    const prefixes = new Map<string, TierPlan>();
    for (const [pattern, tier] of overrides) {
      if (pattern.endsWith("*")) prefixes.set(pattern.slice(0, -1), this.tiers.get(tier)!);
      else this.exact.set(pattern, this.tiers.get(tier)!);
    }
    this.prefixes = prefixTable(prefixes);
    this.filter = new PrefixFilter([...this.exact.keys(), ...prefixes.keys()]);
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
    if (!this.filter.mayMatch(key)) return undefined;
    return this.exact.get(key) ?? longestPrefix(this.prefixes, key)?.value;
  }
}

/** The policies in force. It never changes: a reload makes another. */
export class PolicySet {
  readonly byName: ReadonlyMap<string, Policy>;

  constructor(
    definitions: readonly PolicyDefinition[] = [],
    /** Of the file; empty if there is none. */
    readonly digest = "",
  ) {
    this.byName = new Map(definitions.map((definition) => [definition.name, new Policy(definition)]));
  }

  get(name: string): Policy {
    const policy = this.byName.get(name);
    if (policy) return policy;
    const hint = this.digest === "" ? ": the server has no --policies file" : "";
    throw new WeirError("POLICY_NOT_FOUND", `there is no policy ${quote(name)}${hint}`);
  }
}
