import { digestOf, YamlFile } from "../config/yaml-file.js";
import { policyFileSchema } from "./policy-schema.js";
import type { PolicyDefinition } from "./policy-set.js";

export interface PolicyFile {
  readonly definitions: readonly PolicyDefinition[];
  readonly digest: string;
}

/** Rejects with a ConfigError. */
export async function readPolicyFile(path: string): Promise<PolicyFile> {
  const { policies } = (await YamlFile.read(path)).parse(policyFileSchema);
  const definitions = Object.entries(policies).map(
    ([name, { shadow = false, rules = [], tiers = {}, overrides = {} }]) => ({
      name,
      shadow,
      rules,
      tiers: new Map(Object.entries(tiers).map(([tier, { rules = [] }]) => [tier, rules])),
      // Sorted here, so that the thread that serves callers finds little left to do.
      overrides: new Map(Object.entries(overrides).sort(([a], [b]) => (a < b ? -1 : 1))),
    }),
  );
  return { definitions, digest: digestOf(policies) };
}
