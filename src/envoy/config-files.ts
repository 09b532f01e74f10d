import { ConfigError, type Problem } from "../config/config-error.js";
import { excerpt } from "../config/fields.js";
import type { Path } from "../config/yaml-data.js";
import { digestOf, unreadable, YamlFile } from "../config/yaml-file.js";
import { prefixTable } from "../policy/prefix-table.js";
import { configPaths } from "./config-paths.js";
import { domainFileSchema, type DescriptorFields } from "./config-schema.js";
import { keyOf, namespaceOf, withEntry } from "./names.js";
import type { Choices, Domain, EnvoyConfig, EnvoyRule, Level, TreeNode, Wildcard } from "./rule-tree.js";

type Complain = (path: Path, cause: string) => void;

const sharedParts = new Map<string, unknown>();

/** Reads a directory of domains, or one file. Rejects with a ConfigError. */
export async function readEnvoyConfig(root: string): Promise<EnvoyConfig> {
  const paths = await configPaths(root).catch((error: unknown) => {
    throw unreadable(root, error);
  });
  if (paths.length === 0) throw new ConfigError([{ file: root, cause: "it holds no .yaml or .yml file" }]);

  const domains = new Map<string, Domain>();
  const files = new Map<string, { path: string; descriptors: unknown }>();
  const problems: Problem[] = [];
  for (const path of paths) {
    const file = await YamlFile.read(path, "metadata");
    const complain: Complain = (at, cause) => problems.push(file.problem(at, cause));
    const { domain: name, descriptors } = file.parse(domainFileSchema);
    const other = files.get(name);
    if (other) {
      complain(["domain"], `the domain ${excerpt(name)} is a duplicate: it is also in ${other.path}`);
    }
    files.set(name, { path, descriptors });
    domains.set(name, {
      name,
      namespace: namespaceOf(name),
      level: levelOf(descriptors ?? [], "", [], complain),
    });
  }
  if (problems.length > 0) throw new ConfigError(problems);
  return { domains, digest: digestOf([...files].map(([name, { descriptors }]) => [name, descriptors])) };
}

/** `list` is the entries that lead here, and `parent` the same place in the file. */
function levelOf(descriptors: DescriptorFields[], list: string, parent: Path, complain: Complain): Level {
  const byKey = new Map<string, Map<string, TreeNode>>();
  descriptors.forEach((fields, index) => {
    const at = [...parent, "descriptors", index];
    const { key } = fields;
    const value = fields.value ?? "";
    const byValue = byKey.get(key) ?? new Map<string, TreeNode>();
    byKey.set(key, byValue);
    if (byValue.has(value)) {
      complain(at, `a duplicate: this level already has key ${excerpt(key)} with the same value`);
    }
    if (fields.share_threshold && !value.includes("*")) {
      complain([...at, "share_threshold"], "share_threshold needs a value with a * in it");
    }
    const path = keyOf(withEntry(list, key, value || undefined));
    byValue.set(value, {
      rule: ruleOf(fields, path),
      level: fields.descriptors ? levelOf(fields.descriptors, path, at, complain) : undefined,
      sharedValue: fields.share_threshold ? value : undefined,
    });
  });
  return new Map([...byKey].map(([key, byValue]) => [key, choicesOf(byValue)]));
}

function choicesOf(byValue: ReadonlyMap<string, TreeNode>): Choices {
  const byHead = new Map<string, Wildcard[]>();
  [...byValue].forEach(([value, node], order) => {
    const [head, ...middles] = value.split("*") as [string, ...string[]];
    const tail = middles.pop();
    if (tail === undefined) return;
    if (!byHead.has(head)) byHead.set(head, []);
    byHead.get(head)!.push({ order, middles, tail, node });
  });
  return { byValue, wildcards: prefixTable(byHead) };
}

function ruleOf(fields: DescriptorFields, path: string): EnvoyRule | undefined {
  if (!fields.rate_limit) return undefined;
  const {
    unit,
    requests_per_unit: requestsPerUnit,
    replaces,
    report_after: reportsAfter,
  } = fields.rate_limit;
  const name = fields.rate_limit.name ?? "";
  return {
    path,
    name,
    limit: unit ? shared({ requestsPerUnit: requestsPerUnit ?? 0, unit, name }) : undefined,
    replaces: shared(replaces?.map(({ name }) => name) ?? []),
    isShadow: fields.shadow_mode ?? false,
    isQuota: fields.quota_mode ?? false,
    reportsAfter: reportsAfter ?? fields.report_after ?? false,
    metadata: fields.metadata ?? undefined,
  };
}

/** One object for all the rules that have an equal part, so that a call finds it in the CPU's cache. */
function shared<Part>(part: Part): Part {
  const text = JSON.stringify(part);
  if (!sharedParts.has(text)) sharedParts.set(text, part);
  return sharedParts.get(text) as Part;
}
