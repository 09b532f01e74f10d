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
  /** What the operator should know about files that are valid, a line each. */
  readonly warnings: readonly string[];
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
  /** The limit's window, or 0 with none. */
  readonly windowMs: number;
  readonly replaces: readonly string[];
  readonly isShadow: boolean;
  readonly isQuota: boolean;
  readonly reportsAfter: boolean;
  readonly metadata: Record<string, unknown> | undefined;
}

/**
 * Sibling descriptors. envoyproxy/ratelimit knows each by one text, `key_value` or the key alone, so there
 * a `*` works in a key too, and `key: user_ann` matches the entry (user, ann). Weir looks by key first,
 * which is faster and keeps `user` apart from `user_id`, and by that text if it finds nothing.
 */
export interface Level {
  readonly byKey: ReadonlyMap<string, Choices>;
  /** Those with a `*` in their key, by their joined text. */
  readonly keyWildcards: Wildcards;
  /** All of them, by their joined text. */
  readonly joined: Choices;
}

export interface Choices {
  /** The empty value stands for the key alone. */
  readonly byValue: ReadonlyMap<string, TreeNode>;
  readonly wildcards: Wildcards;
}

/** By the text before the first `*`, so that a value meets few of them. Unset if there are none. */
export type Wildcards = PrefixTable<readonly Wildcard[]> | undefined;

export interface Wildcard {
  /** The text between one `*` and the next. */
  readonly middles: readonly string[];
  readonly tail: string;
  readonly node: TreeNode;
}

export interface TreeNode {
  /** Its place among its siblings: the first wildcard that matches wins. */
  readonly order: number;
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
    const node: TreeNode | undefined =
      level && (chooseByKey(level, key, value) ?? chooseJoined(level, key, value));
    if (!node) return undefined;
    list = withEntry(list, key, node.sharedValue ?? value);
    ({ level, rule } = node);
  }
  return rule && { rule, key: keyOf(list) };
}

export function* rulesIn({ byKey }: Level): Generator<EnvoyRule> {
  for (const { byValue } of byKey.values()) {
    for (const { rule, level } of byValue.values()) {
      if (rule) yield rule;
      if (level) yield* rulesIn(level);
    }
  }
}

function chooseByKey({ byKey, keyWildcards }: Level, key: string, value: string): TreeNode | undefined {
  const choices = byKey.get(key);
  const exact = value === "" ? undefined : choices?.byValue.get(value);
  if (exact) return exact;
  const inValue = firstMatch(choices?.wildcards, value);
  const inKey = keyWildcards && firstMatch(keyWildcards, `${key}_${value}`);
  return earlier(inValue, inKey) ?? choices?.byValue.get("");
}

function chooseJoined(
  { joined: { byValue, wildcards } }: Level,
  key: string,
  value: string,
): TreeNode | undefined {
  const text = `${key}_${value}`;
  return byValue.get(text) ?? firstMatch(wildcards, text) ?? byValue.get(key);
}

function firstMatch(wildcards: Wildcards, text: string): TreeNode | undefined {
  let first: TreeNode | undefined;
  for (let head = wildcards && longestPrefix(wildcards, text); head; head = head.shorter) {
    const from = head.text.length;
    first = earlier(first, head.value.find((wildcard) => matchesFrom(wildcard, text, from))?.node);
  }
  return first;
}

function earlier(one: TreeNode | undefined, other: TreeNode | undefined): TreeNode | undefined {
  return one && (!other || one.order < other.order) ? one : other;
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
