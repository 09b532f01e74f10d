import { isAlias, isScalar, isSeq, type ParsedNode, type Scalar, type YAMLMap } from "yaml";
import { MAX_DEPTH, TOO_DEEP, type Fail } from "./parse-yaml.js";

/**
 * Bounds the size of the data with every alias expanded, since a small file can expand to a huge one. Each node
 * weighs `NODE_WEIGHT`, plus the length of its text if it is a scalar.
 */
const MAX_WEIGHT = 16 * 1024 * 1024;
const NODE_WEIGHT = 8;

/** The way to a value. It starts with the index of its document. */
export type Path = readonly PropertyKey[];

/**
 * YAML documents as plain data, in which a scalar is the text that was typed, so that `007` and `1.10`
 * stay as they are. `yaml`'s own conversion loses that text and the positions, and takes quadratic time
 * over keys and aliases.
 */
export class YamlData {
  readonly documents: readonly unknown[];
  /** Where each entry of each map and list starts. */
  private readonly offsets = new Map<unknown, Map<PropertyKey, number>>();
  private readonly anchors = new Map<string, { value: unknown; weight: number; height: number }>();
  private weight = 0;
  /** The greatest depth reached so far within the node that is being converted. */
  private deepest = 0;

  constructor(
    nodes: ParsedNode[],
    /** Below a field of this name, numbers and booleans keep their types. */
    private readonly typedField: string | undefined,
    private readonly fail: Fail,
  ) {
    this.documents = this.convertList(nodes, 0, false);
  }

  /** Where the value at `path` is, or else the nearest one above it. */
  offsetOf(path: Path): number {
    let [value, offset]: [unknown, number] = [this.documents, 0];
    for (const step of path) {
      const next = this.offsets.get(value)?.get(step);
      if (next === undefined) break;
      [value, offset] = [(value as Record<PropertyKey, unknown>)[step], next];
    }
    return offset;
  }

  private convert(node: ParsedNode | null, depth: number, isTyped: boolean): unknown {
    if (!node) return null;
    const [offset] = node.range;
    if (isAlias(node)) {
      const anchored = this.anchors.get(node.source);
      if (!anchored) {
        this.fail(offset, "this alias has no anchor before it; put text that starts with * in quotes");
      }
      this.weigh(anchored.weight, offset);
      this.deepest = Math.max(this.deepest, depth + anchored.height);
      if (this.deepest > MAX_DEPTH) this.fail(offset, TOO_DEEP);
      return anchored.value;
    }
    const { weight, deepest } = this;
    this.deepest = depth;
    this.weigh(NODE_WEIGHT + (isScalar(node) ? node.source.length : 0), offset);
    const value = isScalar(node)
      ? scalarOf(node, isTyped)
      : isSeq(node)
        ? this.convertList(node.items, depth + 1, isTyped)
        : this.convertMap(node, depth + 1, isTyped);
    if (node.anchor) {
      this.anchors.set(node.anchor, { value, weight: this.weight - weight, height: this.deepest - depth });
    }
    this.deepest = Math.max(this.deepest, deepest);
    return value;
  }

  private convertList(items: ParsedNode[], depth: number, isTyped: boolean): unknown[] {
    const list = items.map((item) => this.convert(item, depth, isTyped));
    this.offsets.set(list, new Map(items.map((item, index) => [index, item.range[0]])));
    return list;
  }

  private convertMap(node: YAMLMap.Parsed, depth: number, isTyped: boolean): object {
    const entries = new Map<string, unknown>();
    const offsets = new Map<string, number>();
    const merged: [source: unknown, offset: number][] = [];
    for (const { key, value } of node.items) {
      const [offset] = key.range;
      const name = this.convert(key, depth, false) ?? (key as Scalar.Parsed).source;
      if (typeof name !== "string") this.fail(offset, "a key must be text");
      if (name === "__proto__") this.fail(offset, "a key cannot be __proto__");
      if (entries.has(name)) this.fail(offset, "this key is a duplicate: it is already in the same map");
      const converted = this.convert(value, depth, isTyped || name === this.typedField);
      if (name === "<<" && (key as Scalar).type === "PLAIN") {
        for (const source of [converted].flat()) merged.push([source, offset]);
      } else {
        entries.set(name, converted);
        offsets.set(name, offset);
      }
    }
    for (const [source, offset] of merged) {
      if (typeof source !== "object" || !source || Array.isArray(source)) {
        this.fail(offset, "<< takes a map, or a list of maps");
      }
      for (const [name, value] of Object.entries(source)) {
        if (entries.has(name)) continue;
        entries.set(name, value);
        offsets.set(name, this.offsets.get(source)!.get(name)!);
      }
    }
    const map = Object.fromEntries(entries);
    this.offsets.set(map, offsets);
    return map;
  }

  private weigh(weight: number, offset: number): void {
    this.weight += weight;
    if (this.weight > MAX_WEIGHT) this.fail(offset, "with its aliases written out, the file is too large");
  }
}

function scalarOf({ value, source }: Scalar.Parsed, isTyped: boolean): unknown {
  const keepsType = value === null || (isTyped && ["number", "boolean"].includes(typeof value));
  return keepsType ? value : source;
}
