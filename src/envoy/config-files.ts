// Envoy's configuration files to trees of rules.
import { ConfigError, formatProblem, type Problem } from "../config/config-error.js";
import { excerpt } from "../config/fields.js";
import type { Path } from "../config/yaml-data.js";
import { digestOf, unreadable, YamlFile } from "../config/yaml-file.js";
import { longestPrefix, prefixTable } from "../policy/prefix-table.js";
import { configPaths } from "./config-paths.js";
import { domainFileSchema, type DescriptorFields } from "./config-schema.js";
import { keyOf, namespaceOf, withEntry } from "./names.js";
import type {
  Choices,
  Domain,
  EnvoyConfig,
  EnvoyRule,
  Level,
  TreeNode,
  Wildcard,
  Wildcards,
} from "./rule-tree.js";
import { windowOf } from "./units.js";

/** A descriptor, and where it is written. */
interface Written {
  readonly fields: DescriptorFields;
  readonly file: YamlFile;
  readonly at: Path;
}

interface Findings {
  readonly problems: Problem[];
  readonly warnings: Problem[];
}

const sharedParts = new Map<string, unknown>();

/** Reads a directory, or one file. Documents with the same domain are merged. Rejects with a ConfigError. */
export async function readEnvoyConfig(root: string): Promise<EnvoyConfig> {
  const { paths, skipped } = await configPaths(root).catch((error: unknown) => {
    throw unreadable(root, error);
  });
  const byDomain = new Map<string, Written[][]>();
  const documents: unknown[] = [];
  for (const path of paths) {
    const file = await YamlFile.read(path, "metadata");
    file.parseEach(domainFileSchema).forEach(({ domain, descriptors }, index) => {
      if (!byDomain.has(domain)) byDomain.set(domain, []);
      byDomain.get(domain)!.push(writtenIn(descriptors ?? [], file, [index]));
      documents.push([domain, descriptors]);
    });
  }

  const found: Findings = { problems: [], warnings: skipped };
  const domains = new Map<string, Domain>();
  for (const [name, lists] of byDomain) {
    domains.set(name, { name, namespace: namespaceOf(name), level: levelOf(lists.flat(), "", found) });
  }
  if (found.problems.length > 0) throw new ConfigError(found.problems);
  if (domains.size === 0) {
    found.warnings.push({ file: root, cause: "it holds no domain, so every request passes" });
  }
  return { domains, digest: digestOf(documents), warnings: found.warnings.map(formatProblem) };
}

function writtenIn(descriptors: DescriptorFields[], file: YamlFile, parent: Path): Written[] {
  return descriptors.map((fields, index) => ({ fields, file, at: [...parent, "descriptors", index] }));
}

/** `list` is the entries that lead here. */
function levelOf(siblings: readonly Written[], list: string, found: Findings): Level {
  const byKey = new Map<string, Map<string, TreeNode>>();
  const byText = new Map<string, TreeNode>();
  const withWildKey = new Map<string, TreeNode>();
  siblings.forEach(({ fields, file, at }, order) => {
    const { key, descriptors } = fields;
    const value = fields.value ?? "";
    const text = value === "" ? key : `${key}_${value}`;
    const byValue = byKey.get(key) ?? new Map<string, TreeNode>();
    byKey.set(key, byValue);
    const twin = byValue.get(value);
    if (twin) {
      const first = siblings[twin.order]!;
      const place = `${first.file.path}:${first.file.lineOf(first.at)}`;
      const cause = `a duplicate: this level already has key ${excerpt(key)} with the same value, at ${place}`;
      found.problems.push(file.problem(at, cause));
    }
    if (fields.share_threshold && !text.includes("*")) {
      found.problems.push(
        file.problem([...at, "share_threshold"], "share_threshold needs a * in the value or the key"),
      );
    }
    const path = keyOf(withEntry(list, key, value || undefined));
    const node: TreeNode = {
      order,
      rule: ruleOf(fields, path),
      level: descriptors ? levelOf(writtenIn(descriptors, file, at), path, found) : undefined,
      sharedValue: fields.share_threshold ? value || "*" : undefined,
    };
    byValue.set(value, node);
    if (!byText.has(text)) byText.set(text, node);
    if (key.includes("*")) withWildKey.set(text, node);
  });
  warnOfOverlaps(siblings, found);
  return {
    byKey: new Map([...byKey].map(([key, byValue]) => [key, choicesOf(byValue)])),
    keyWildcards: wildcardsOf(withWildKey),
    joined: choicesOf(byText),
  };
}

/** Only beside a key that starts another, such as `user` and `user_id`, can the two services choose differently. */
function warnOfOverlaps(siblings: readonly Written[], { warnings }: Findings): void {
  const byKey = new Map(siblings.map((written) => [written.fields.key, written]));
  const starts = prefixTable(new Map([...byKey.keys()].map((key) => [`${key}_`, key])));
  for (const [key, { file, at }] of byKey) {
    const shorter = longestPrefix(starts, key)?.value;
    if (shorter === undefined) continue;
    const cause =
      `Weir keeps the keys ${excerpt(shorter)} and ${excerpt(key)} apart, but envoyproxy/ratelimit joins ` +
      "a key and its value with _, and may apply the rule of one to the other";
    warnings.push(file.problem(at, cause));
  }
}

function choicesOf(byValue: ReadonlyMap<string, TreeNode>): Choices {
  return { byValue, wildcards: wildcardsOf(byValue) };
}

function wildcardsOf(byPattern: ReadonlyMap<string, TreeNode>): Wildcards {
  const byHead = new Map<string, Wildcard[]>();
  for (const [pattern, node] of byPattern) {
    const [head, ...middles] = pattern.split("*") as [string, ...string[]];
    const tail = middles.pop();
    if (tail === undefined) continue;
    if (!byHead.has(head)) byHead.set(head, []);
    byHead.get(head)!.push({ middles, tail, node });
  }
  return byHead.size > 0 ? prefixTable(byHead) : undefined;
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
    windowMs: unit ? windowOf({ unit }) : 0,
    replaces: shared(replaces?.map(({ name }) => name) ?? []),
    isShadow: fields.shadow_mode ?? false,
    isQuota: fields.quota_mode ?? false,
    reportsAfter: reportsAfter ?? fields.report_after ?? true,
    metadata: fields.metadata ?? undefined,
  };
}

/** One object for all the rules that have an equal part, so that a call finds it in the CPU's cache. */
function shared<Part>(part: Part): Part {
  const text = JSON.stringify(part);
  if (!sharedParts.has(text)) sharedParts.set(text, part);
  return sharedParts.get(text) as Part;
}
