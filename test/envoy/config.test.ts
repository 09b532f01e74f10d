import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { validateKey } from "../../src/api/validate.js";
import { readEnvoyConfig } from "../../src/envoy/config-files.js";
import { keyOf, namespaceOf, withEntry } from "../../src/envoy/names.js";
import { matchEntries } from "../../src/envoy/rule-tree.js";
import { writeConfigMap } from "../support/config-map.js";
import { seeded } from "../support/random.js";
import { tempDir, tempFile } from "../support/temp.js";

/** Its descriptors start on line 3. */
const fileOf = (...lines: string[]) => `domain: d\ndescriptors:\n${lines.join("\n")}\n`;
const limited = (fields: string) => fileOf("- key: a", `  rate_limit: { ${fields} }`);
const LIMIT = "rate_limit: { unit: Second, requests_per_unit: 1 }";

async function matcher(text: string) {
  const { level } = (await readEnvoyConfig(tempFile("d.yaml", text))).domains.get("d")!;
  return (...entries: [string, string][]) =>
    matchEntries(
      level,
      entries.map(([key, value]) => ({ key, value })),
    );
}

describe("an Envoy configuration", () => {
  it.each([
    ["descriptors: []", "1: domain is missing"],
    ['domain: ""', "1: domain is empty"],
    [fileOf("- value: x"), "3: key is missing"],
    [fileOf('- key: ""'), "3: key is empty"],
    [
      fileOf("- { key: a, value: 1 }", '- { key: a, value: "1" }'),
      '4: a duplicate: this level already has key "a"',
    ],
    [fileOf("- key: a", "  descriptors:", "  - key: b", "  - key: b"), "6: a duplicate"],
    [fileOf("- key: a", "  ratelimit: {}"), '4: unknown field "ratelimit"'],
    [fileOf("- key: a", "  share_threshold: true"), "4: share_threshold needs a value with a *"],
    [limited("unit: fortnight, requests_per_unit: 1"), '4: unit is "fortnight", and must be second, minute'],
    [limited("requests_per_unit: 1"), "4: unit is missing"],
    [limited("unit: day, requests_per_unit: 4294967296"), "4: requests_per_unit is 4294967296, and must be"],
    [limited("unit: day, unlimited: true"), "4: unlimited and unit are both set"],
    [limited("unit: day, shadow_mode: true"), '4: unknown field "shadow_mode"'],
    [limited('unit: day, replaces: [name: ""]'), "4: a name in replaces is empty"],
    [limited("unit: day, name: x, replaces: [name: x]"), "4: replaces has the rule's own name"],
  ])("names the line and the cause of fault %#", async (text, expected) => {
    await expect(readEnvoyConfig(tempFile("d.yaml", text))).rejects.toThrow(`d.yaml:${expected}`);
  });

  it("takes a generated file, with every field written out", async () => {
    const match = await matcher(
      `name: d\n${fileOf(
        '- { key: a, value: "", rate_limit: null, shadow_mode: false, detailed_metric: yes, value_to_metric: no,',
        "    descriptors: [{ key: b, value: , descriptors: [], rate_limit:",
        '      { requests_per_unit: 5, unit: HOUR, unlimited: false, name: "", replaces: [] } }] }',
      )}`,
    );
    expect(match(["a", "x"], ["b", "y"])).toMatchObject({
      key: "a=x,b=y",
      rule: { path: "a,b", limit: { requestsPerUnit: 5, unit: 3 } },
    });
  });

  it("keeps values as they were typed", async () => {
    const values = ["200", "true", "1.10", "007", "no"];
    const match = await matcher(fileOf(...values.map((value) => `- { key: a, value: ${value}, ${LIMIT} }`)));
    expect([...values, "1.1", "7"].filter((value) => match(["a", value]))).toEqual(values);
  });

  it("loads each file of a directory once, and each domain from one file", async () => {
    const directory = tempDir();
    await expect(readEnvoyConfig(directory)).rejects.toThrow("it holds no .yaml or .yml file");
    writeConfigMap(directory, { "a.yaml": "domain: a", "b.YML": "domain: b", "README.md": "# Limits" });
    mkdirSync(join(directory, "team"));
    symlinkSync("..", join(directory, "team", "loop"));
    writeFileSync(join(directory, "team", "c.yaml"), "domain: c");
    expect([...(await readEnvoyConfig(directory)).domains.keys()]).toEqual(["a", "b", "c"]);
    writeFileSync(join(directory, "z.yaml"), "\ndomain: a");
    await expect(readEnvoyConfig(directory)).rejects.toThrow(
      /z\.yaml:2: the domain "a" is a duplicate.*a\.yaml/,
    );
  });
});

describe("matching", () => {
  it("takes only the last entry's node, and never backtracks", async () => {
    const match = await matcher(
      fileOf(`- { key: a, ${LIMIT}, descriptors: [{ key: b, ${LIMIT} }] }`, "- { key: a, value: exempt }"),
    );
    expect(match(["a", "x"])?.rule.path).toBe("a");
    expect(match(["a", "x"], ["b", "y"])?.rule.path).toBe("a,b");
    expect(match(["a", "x"], ["b", "y"], ["c", "z"])).toBeUndefined();
    expect(match(["a", "exempt"])).toBeUndefined();
    expect(match(["a", "exempt"], ["b", "y"])).toBeUndefined();
    expect(match(["A", "x"])).toBeUndefined();
    expect(match()).toBeUndefined();
  });

  it("gives a shared wildcard's values one key, nested limits included", async () => {
    const match = await matcher(
      fileOf(
        `- { key: a, value: "x/*", share_threshold: true, descriptors: [{ key: b, value: "y*", ${LIMIT} }] }`,
      ),
    );
    expect(match(["a", "x/1"], ["b", "y1"])?.key).toBe("a=x/*,b=y1");
  });

  it("tries the exact value, then wildcards in order, then the key, as regular expressions would", async () => {
    const random = seeded(6);
    const word = (letters: string) =>
      Array.from({ length: random.below(6) }, () => random.pick([...letters])).join("");
    for (let round = 0; round < 60; round++) {
      const values = [...new Set(Array.from({ length: 8 }, () => word("aabb*")))];
      const match = await matcher(
        fileOf(...values.map((value) => `- { key: k, value: "${value}", ${LIMIT} }`)),
      );
      for (const value of Array.from({ length: 100 }, () => word("aaabbb*"))) {
        const expected =
          values.find((exact) => exact !== "" && exact === value) ??
          values.find(
            (wild) => wild.includes("*") && new RegExp(`^${wild.replaceAll("*", ".*")}$`).test(value),
          ) ??
          values.find((alone) => alone === "");
        expect(match(["k", value])?.rule.path).toBe(
          expected === undefined ? undefined : expected ? `k=${expected}` : "k",
        );
      }
    }
  });
});

it("gives different entries different keys, and all of them valid", () => {
  const random = seeded(7);
  const word = () =>
    Array.from({ length: random.below(3) }, () => random.pick([..."a_,=%#😀", "%2C", "é".repeat(600)])).join(
      "",
    );
  const entriesByKey = new Map<string, string>();
  for (let round = 0; round < 20_000; round++) {
    const entries = Array.from({ length: 1 + random.below(2) }, () => [word(), word()] as const);
    const key = keyOf(entries.reduce((list, [key, value]) => withEntry(list, key, value), ""));
    validateKey({ namespace: namespaceOf(word()), key });
    expect(entriesByKey.get(key) ?? JSON.stringify(entries)).toBe(JSON.stringify(entries));
    entriesByKey.set(key, JSON.stringify(entries));
  }
});
