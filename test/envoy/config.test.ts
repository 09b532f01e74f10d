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

function readFiles(files: Record<string, string>) {
  const directory = tempDir();
  for (const [name, text] of Object.entries(files)) writeFileSync(join(directory, name), text);
  return readEnvoyConfig(directory);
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
    [fileOf("- key: a", "  share_threshold: true"), "4: share_threshold needs a *"],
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

  it("loads each file of a directory once", async () => {
    const directory = tempDir();
    writeConfigMap(directory, { "a.yaml": "domain: a", "b.YML": "domain: b" });
    mkdirSync(join(directory, "team"));
    symlinkSync("..", join(directory, "team", "loop"));
    writeFileSync(join(directory, "team", "c.yaml"), "domain: c");
    const { domains, warnings } = await readEnvoyConfig(directory);
    expect([[...domains.keys()], warnings]).toEqual([["a", "b", "c"], []]);
  });

  it("may be an empty directory, with a warning", async () => {
    const { domains, warnings } = await readFiles({});
    expect([domains.size, warnings]).toEqual([0, [expect.stringContaining("every request passes")]]);
  });

  it("loads a domain whatever its file is called, and names each file that it skips", async () => {
    const skipped = {
      ".hidden.yaml": "domain: hidden",
      "README.md": "For example:\n```\ndomain: example\n```",
      "a.yaml.bak": "domain: a",
      "a.yaml~": "domain: a",
      "notes.txt": "The domain: a",
      "package.json": '{ "name": "limits" }',
    };
    const { domains, warnings } = await readFiles({
      "a.yaml": "domain: a",
      "b.json": JSON.stringify({ name: "b", domain: "b", descriptors: [{ key: "k" }] }, null, "\t"),
      "c.conf": "\ufeffdomain: c\r\n",
      d: "# Generated\ndomain: d",
      ...skipped,
    });
    expect([...domains.keys()]).toEqual(["a", "b", "c", "d"]);
    expect(warnings).toEqual(Object.keys(skipped).map((name) => expect.stringContaining(`${name}: skipped`)));
  });

  it.each([
    ["b.json", ""],
    ["b.json", '{ "domain": "b", '],
    ["b.conf", "domain: b\nlimits: []"],
  ])("does not skip a broken %s", async (name, text) => {
    await expect(readFiles({ [name]: text })).rejects.toThrow(`${name}:`);
  });

  it("merges a domain from several files and documents, but takes a descriptor only once", async () => {
    const rule = (value: string) => fileOf(`- { key: k, value: "${value}", ${LIMIT} }`);
    const files = {
      "a.yaml": `---\n${rule("a*")}---\ndomain: e\n---\n${rule("b")}---\n`,
      "b.yaml": rule("*"),
    };
    const { domains } = await readFiles(files);
    const pathOf = (value: string) => matchEntries(domains.get("d")!.level, [{ key: "k", value }])?.rule.path;
    expect([...domains.keys()]).toEqual(["d", "e"]);
    expect(["ab", "b", "c"].map(pathOf)).toEqual(["k=a*", "k=b", "k=*"]);
    await expect(readFiles({ ...files, "c.yaml": rule("b") })).rejects.toThrow(
      /c\.yaml:3: a duplicate.*a\.yaml:10/,
    );
    await expect(readFiles({ "a.yaml": "domain: a\n---\ndomain: b\nx: 1" })).rejects.toThrow(
      "a.yaml:4: unknown",
    );
  });

  it("bounds a file's aliases over all of its documents", async () => {
    const document = `domain: d\na: &a ${"x".repeat(10_000)}\nb: [${"*a,".repeat(1000)}]\n---\n`;
    await expect(readFiles({ "a.yaml": document.repeat(2) })).rejects.toThrow("the file is too large");
  });

  it("warns of keys that envoyproxy/ratelimit would not keep apart", async () => {
    const { warnings } = await readFiles({
      "a.yaml": fileOf("- key: user", "- key: user_ann", "- key: a_b"),
    });
    expect(warnings).toEqual([expect.stringMatching(/a\.yaml:4: .*"user".*"user_ann"/)]);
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

  it("takes a * in a key as a wildcard, in its place among the others", async () => {
    const match = await matcher(
      fileOf(
        ...[
          "key: x-host",
          "key: x-host, value: a*",
          "key: x-h*",
          "key: x-host, value: b*",
          "key: x-host, value: c",
          "key: y*, value: v",
          "key: z*, share_threshold: true",
        ].map((fields) => `- { ${fields}, ${LIMIT} }`),
      ),
    );
    expect(match(["x-hello", "1"])).toMatchObject({ key: "x-hello=1", rule: { path: "x-h*" } });
    const paths = ["a1", "b1", "c", "d"].map((value) => match(["x-host", value])?.rule.path);
    expect(paths).toEqual(["x-host=a*", "x-h*", "x-host=c", "x-h*"]);
    expect([match(["y1", "v"])?.key, match(["y1", "w"]), match(["x", "h"])]).toEqual([
      "y1=v",
      undefined,
      undefined,
    ]);
    expect(match(["z1", "v"])?.key).toBe("z1=*");
  });

  it("matches a key and a value joined with _, if nothing matches them apart", async () => {
    const rules = ["key: user_ann", "key: a, value: b_c", "key: remote, value: '*'", "key: remote_port"];
    const match = await matcher(fileOf(...rules.map((fields) => `- { ${fields}, ${LIMIT} }`)));
    expect(match(["user", "ann"])).toMatchObject({ key: "user=ann", rule: { path: "user_ann" } });
    expect(match(["user", "bob"])).toBeUndefined();
    expect(match(["a_b", "c"])?.rule.path).toBe("a=b_c");
    expect(match(["a_b_c", "any"])?.rule.path).toBe("a=b_c");
    expect(match(["remote_address", "1"])?.rule.path).toBe("remote=*");
    expect(match(["remote_port", "1"])?.rule.path).toBe("remote_port");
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
