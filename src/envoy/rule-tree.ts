// A domain's rules as plain data, and the walk that finds a descriptor's.
import type {
  RateLimitDescriptor_Entry as Entry,
  RateLimitResponse_RateLimit as RateLimit,
} from "../../generated/envoy/service/ratelimit/v3/rls.js";
import { longestPrefix, type PrefixTable } from "../policy/prefix-table.js";
import { keyOf, withEntry } from "./names.js";

export interface EnvoyConfig {
  readonly domains: ReadonlyMap<string, Domain>;
  readonly digest: string;
}

export interface Domain {
  readonly name: string;
  readonly namespace: string;
  readonly level: Level;
}

export interface EnvoyRule {
  /** Its place in the tree, such as `plan=free,user`. A reload leaves it the same. */
  readonly path: string;
  readonly name: string;
  /** Unset if it is unlimited. */
  readonly limit: RateLimit | undefined;
  readonly replaces: readonly string[];
  readonly isShadow: boolean;
  readonly isQuota: boolean;
  readonly reportsAfter: boolean;
  readonly metadata: Record<string, unknown> | undefined;
}

/** Sibling descriptors, by key. */
export type Level = ReadonlyMap<string, Choices>;

export interface Choices {
  /** The empty value stands for the key alone. */
  readonly byValue: ReadonlyMap<string, TreeNode>;
  /** By the text before the first `*`, so that a value meets few of them. */
  readonly wildcards: PrefixTable<readonly Wildcard[]>;
}

export interface Wildcard {
  /** Its place in the file: the first that matches wins. */
  readonly order: number;
  /** The text between one `*` and the next. */
  readonly middles: readonly string[];
  readonly tail: string;
  readonly node: TreeNode;
}

export interface TreeNode {
  readonly rule: EnvoyRule | undefined;
  readonly level: Level | undefined;
  /** With `share_threshold`, the pattern: it stands for every value in the log's key. */
  readonly sharedValue: string | undefined;
}

export interface Match {
  readonly rule: EnvoyRule;
  readonly key: string;
}

/** The rule of the node that the last entry reaches. There is no backtracking. */
export function matchEntries(root: Level, entries: readonly Entry[]): Match | undefined {
  let level: Level | undefined = root;
  let rule: EnvoyRule | undefined;
  let list = "";
  for (const { key, value } of entries) {
    const choices: Choices | undefined = level?.get(key);
    const node: TreeNode | undefined = choices && choose(choices, value);
    if (!node) return undefined;
    list = withEntry(list, key, node.sharedValue ?? value);
    ({ level, rule } = node);
  }
  return rule && { rule, key: keyOf(list) };
}

function choose({ byValue, wildcards }: Choices, value: string): TreeNode | undefined {
  const exact = value === "" ? undefined : byValue.get(value);
  if (exact) return exact;
  let first: Wildcard | undefined;
  for (let head = longestPrefix(wildcards, value); head; head = head.shorter) {
    const from = head.text.length;
    const found = head.value.find((wildcard) => matchesFrom(wildcard, value, from));
    if (found && (!first || found.order < first.order)) first = found;
  }
  return first?.node ?? byValue.get("");
}

/** Taking each middle at its earliest place is never wrong, so one pass is enough. */
function matchesFrom({ middles, tail }: Wildcard, value: string, from: number): boolean {
  if (!value.endsWith(tail)) return false;
  let at = from;
  for (const middle of middles) {
    const found = value.indexOf(middle, at);
    if (found < 0) return false;
    at = found + middle.length;
  }
  return at + tail.length <= value.length;
}
