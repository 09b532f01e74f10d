import { describe, expect, it } from "vitest";
import { digestOf } from "../../src/config/yaml-file.js";
import { readPolicyFile } from "../../src/policy/policy-file.js";
import { PolicySet } from "../../src/policy/policy-set.js";
import { seeded } from "../support/random.js";
import { tempDir, tempFile } from "../support/temp.js";

const read = (text: string | Uint8Array) => readPolicyFile(tempFile("p.yaml", text));
const faultOf = (text: string | Uint8Array) =>
  read(text).then(
    () => "no fault",
    (error) => error.message.replaceAll(/^.*p\.yaml/gm, "p.yaml"),
  );
/** Its body starts on line 3. */
const policy = (...lines: string[]) => `policies:\n  api:\n${lines.map((line) => `    ${line}\n`).join("")}`;
const rule = (fields: string) => policy("rules:", `  - { ${fields} }`);
const RULES = "rules: [{ limit: 1, window: 1s }]";
const TIERS = "tiers: { pro: { unlimited: true } }";

describe("a policy file", () => {
  it.each([
    ["limit: 5, window: 1h", 5, 3_600_000],
    ["limit: 0, window: 1 Hour", 0, 3_600_000],
    ['limit: "7", window: 90s', 7, 90_000],
    ["limit: 1_000, window: 1h30m", 1000, 5_400_000],
    ["limit: 1e15, window: 366d", 1e15, 366 * 86_400_000],
  ])("reads { %s }", async (fields, limit, windowMs) => {
    expect((await read(rule(fields))).definitions[0]!.rules).toEqual([{ limit, windowMs }]);
  });

  it.each([
    ["window: 1s, burst: 20", { windowMs: 1000, burst: 20 }],
    ["period: Monthly, timezone: Europe/Berlin", { period: 5, timezone: "Europe/Berlin" }],
    ["lease: 30s, name: 007", { leaseMs: 30_000, name: "007" }],
    ["period: day, per_request: yes", { period: 3, perRequest: true }],
    ["window: 1s, lockout: 1m", { windowMs: 1000, lockoutMs: [60_000] }],
    ["window: 1s, lockout: [1m, 1h]", { windowMs: 1000, lockoutMs: [60_000, 3_600_000] }],
  ])("reads a rule with { %s }", async (fields, expected) => {
    expect((await read(rule(`limit: 5, ${fields}`))).definitions[0]!.rules).toEqual([
      { limit: 5, ...expected },
    ]);
  });

  it("gives sliding rules the digest that earlier versions do, so that a mixed cluster agrees", async () => {
    const before = digestOf({ api: { rules: [{ limit: 1, windowMs: 1000 }] } });
    expect((await read(policy(RULES))).digest).toBe(before);
    expect((await read(rule("window: 1s, per_request: false, limit: 1"))).digest).toBe(before);
    expect((await read(rule("window: 1s, per_request: true, limit: 1"))).digest).not.toBe(before);
  });

  it("keeps names and keys as they were typed", async () => {
    const keys = [
      "007",
      "7",
      "1.10",
      "1.1",
      "0x1F",
      "1e3",
      "True",
      "no",
      "null",
      "12345678901234567890",
      "constructor",
    ];
    const text = policy(
      RULES,
      "tiers: { 010: { unlimited: true } }",
      "overrides:",
      ...keys.map((key) => `  ${key}: 010`),
    );
    expect((await read(text)).definitions[0]!.overrides).toEqual(new Map(keys.map((key) => [key, "010"])));
  });

  it("is the same however it was saved", async () => {
    const text = policy(RULES, "shadow: true");
    const clean = await read(text);
    const saved = [
      `\ufeff${text}`,
      text.replaceAll("\n", "\r\n"),
      text.replaceAll("\n", "\r"),
      text.replaceAll("\n", "  # note\n\n"),
      `---\n${text}---\n`,
      text.replace("true", "Yes"),
    ];
    for (const variant of saved) expect(await read(variant)).toEqual(clean);
  });

  it("follows aliases and merges, however many", async () => {
    const copies = Array.from({ length: 500 }, (_, index) => `  p${index}: { shadow: true, <<: *base }\n`);
    const { definitions } = await read(
      `policies:\n  base: &base { ${RULES}, shadow: false }\n${copies.join("")}`,
    );
    expect(definitions[500]).toMatchObject({
      name: "p499",
      shadow: true,
      rules: [{ limit: 1, windowMs: 1000 }],
    });
  });

  it.each([
    ["", "1: the file is empty"],
    ["# nothing yet\n", "1: the file is empty"],
    ["policies:\n", "1: policies is empty, and must be a map"],
    ["- a\n", "1: the file is a list, and must be a map of fields"],
    [rule("limit: 1, window: 60"), '4: window "60" has no unit'],
    [rule("limit: 1, window: 0s"), '4: window "0s" must be from 1ms to 366d'],
    [rule("limit: 1, window: 367d"), '4: window "367d" must'],
    [
      rule("limit: 1, window: 1 month"),
      '4: window "1 month" is not a fixed length of time, such as 30d; for a calendar quota, give period: month instead',
    ],
    [
      rule("limit: 1, period: 30d"),
      '4: period "30d" must be minute, hour, day, week, month or year; for any',
    ],
    [rule("limit: 1, period: day, timezone: Mars/Olympus"), '4: timezone "Mars/Olympus" is not a known'],
    [rule('limit: 1, period: day, timezone: ""'), "4: timezone is empty"],
    [rule("limit: 1, window: 1d, timezone: UTC"), "4: timezone is set without a period"],
    [rule("limit: 1, window: 1d, period: day"), "4: window and period are both set"],
    [rule("limit: 1, window: 1d, lease: 1s"), "4: window and lease are both set"],
    [rule("limit: 1, period: day, burst: 2"), "4: burst and period are both set"],
    [rule("limit: 1, window: 1s, burst: 0"), "4: burst is 0, and must be at least 1"],
    [rule("limit: 1, lease: 30"), '4: lease "30" has no unit'],
    [rule("limit: 1, window: 1s, lockout: [1h 4h]"), '4: lockout "1h 4h" could be one duration or several'],
    [rule("limit: 1, window: 1s, lockout: []"), "4: lockout is empty"],
    [rule("limit: 1, window: 1s, lockout: [1h, 0s]"), '4: lockout "0s" must be from 1ms to 366d'],
    [rule(`limit: 1, window: 1s, lockout: [${"1h, ".repeat(17)}]`), "4: lockout may have at most 16"],
    [rule(`limit: 1, window: 1s, name: ${"n".repeat(129)}`), "4: a rule's name is 129 bytes long"],
    [rule('limit: 1, window: 1s, name: "a\\nb"'), '4: name "a\\nb" has a control character'],
    [
      rule("limit: 1, window: 1s, perRequest: true"),
      '4: unknown field "perRequest": the fields here are name,',
    ],
    [
      policy("rules:", "  - { name: a, limit: 1, window: 1s }", "  - { name: a, limit: 1, period: day }"),
      '5: two rules are named "a"',
    ],
    [
      policy("rules:", "  - { limit: 1, lease: 1s }", "  - { limit: 1, lease: 2s }"),
      "5: there may be only one concurrency rule",
    ],
    [policy("rules: [{ limit: 1, lease: 1s }, ~]"), "3: item 2 of rules is empty"],
    [rule("limit: 1"), "4: window is missing"],
    [rule("window: 1s"), "4: limit is missing, and must be a whole number"],
    [
      rule("limit: -1, window: 1s"),
      '4: limit is "-1", and must be a whole number from 0 to 1000000000000000',
    ],
    [rule("limit: 1.5, window: 1s"), '4: limit is "1.5", and must be a whole number'],
    [rule("limit: 1.000, window: 1s"), '4: limit is "1.000", and must be a whole number'],
    [rule("limit: 010, window: 1s"), '4: limit is "010"'],
    [rule("limit: 2e15, window: 1s"), "4: limit is 2000000000000000, and must be a whole number from 0 to"],
    [rule("limit: 1,000, window: 1s"), '4: unknown field "000"'],
    [
      policy(RULES, "shadwo: true"),
      '4: unknown field "shadwo": the fields here are rules, unlimited, shadow,',
    ],
    [policy(RULES, "shadow: maybe"), '4: shadow is "maybe", and must be true or false'],
    [policy("shadow: true"), "2: rules is missing"],
    [policy("rules: []"), "3: rules is empty"],
    [policy("rules: [5]"), '3: item 1 of rules is "5", and must be a map of fields'],
    [policy(RULES, "unlimited: true"), "4: rules and unlimited are both set"],
    [policy(RULES, "tiers:", "  pro: {}"), "5: rules is missing"],
    [policy(RULES, TIERS, "overrides:", "  secret: toString"), '6: the policy has no tier "toString"'],
    [policy(RULES, TIERS, "overrides:", "  secret:"), "6: an override must name a tier"],
    [policy(RULES, TIERS, "overrides:", "  secret*b: pro"), "6: an override may have a * only at its end"],
    [policy(RULES, TIERS, "overrides:", "  *: pro"), "6: not valid YAML"],
    [policy(RULES, TIERS, "overrides:", "  secret: pro", '  "secret": pro'), "7: this key is a duplicate"],
    [policy(RULES, TIERS, "overrides:", "  __proto__: pro"), "6: a key cannot be __proto__"],
    [
      `policies:\n  ${"é".repeat(65)}: { ${RULES} }`,
      "2: a policy's name is 130 bytes long, and must be 1 to 128",
    ],
    [policy("rules: [{ limit: 1, win"), "4: not valid YAML"],
    ["policies:\n\tapi: {}\n", "2: not valid YAML: Tabs"],
    [`${policy(RULES)}---\n${policy(RULES)}`, "5: a second YAML document"],
    [
      policy(RULES, "shadow:\u00a0true"),
      "4: not valid YAML: Implicit map keys need to be followed by map values (line 4 has a no-break space)",
    ],
    [
      `a: &a ${"[".repeat(60)}${"]".repeat(60)}\nb: ${"[".repeat(60)}*a${"]".repeat(60)}`,
      "2: it nests more than 100",
    ],
    [`a: [${"1,".repeat(400_000)}]`, "1: it has more than 1000000 YAML tokens"],
    ["policies: &a { b: *a }", "1: this alias has no anchor before it"],
    [`policies: ${"[".repeat(1_000_000)}`, "1: it nests more than 100 levels deep"],
    [policy(RULES, '"\\e[2J": 1'), '4: unknown field "\\u001b[2J"'],
  ])("names the line and the cause of fault %#", async (text, expected) => {
    const fault = await faultOf(text);
    expect(fault).toContain(`p.yaml:${expected}`);
    expect(fault).not.toContain("secret");
  });

  it("lists the first ten faults, in order", async () => {
    const lines = (await faultOf(policy("rules:", ...Array(12).fill("  - { limit: x, window: 1s }")))).split(
      "\n",
    );
    expect(lines.map((line: string) => line.split(": ")[0])).toEqual([
      ...Array.from({ length: 10 }, (_, index) => `p.yaml:${index + 4}`),
      "and 2 more",
    ]);
  });

  it("refuses an alias bomb, a huge file, other encodings and what is no file", async () => {
    const levels = Array.from(
      { length: 30 },
      (_, at) => `a${at + 1}: &a${at + 1} [${`*a${at}, `.repeat(9)}]\n`,
    );
    expect(await faultOf(`a0: &a0 x\n${levels.join("")}`)).toMatch(/^p.yaml:8: with its aliases written out/);
    expect(await faultOf("#".repeat(4 * 2 ** 20 + 1))).toBe(
      "p.yaml: it is 4194305 bytes long, and may be at most 4 MiB",
    );
    expect(await faultOf(Buffer.from(`\ufeff${policy(RULES)}`, "utf16le"))).toContain("it is not UTF-8 text");
    await expect(readPolicyFile(tempDir())).rejects.toThrow("it is not a regular file");
    await expect(readPolicyFile(`${tempDir()}/none`)).rejects.toThrow("none: there is no such file");
  });
});

it("picks the override that a scan of them all would", () => {
  const random = seeded(5);
  const word = () =>
    Array.from({ length: random.below(6) }, () => random.pick(["a", "b", ":", "😀"])).join("");
  for (let round = 0; round < 200; round++) {
    const patterns = Array.from({ length: random.below(30) }, () => word() + random.pick(["*", "*", "a"]));
    const overrides = new Map(patterns.map((pattern) => [pattern, pattern]));
    const tiers = new Map(patterns.map((pattern) => [pattern, []]));
    const api = new PolicySet([{ name: "api", shadow: false, rules: [], tiers, overrides }]).get("api");
    for (const key of Array.from({ length: 50 }, word)) {
      const prefixes = patterns.filter(
        (pattern) => pattern.endsWith("*") && key.startsWith(pattern.slice(0, -1)),
      );
      const expected = overrides.get(key) ?? prefixes.sort((a, b) => b.length - a.length)[0] ?? "";
      expect(api.planFor(key, "").tier).toBe(expected);
    }
  }
});
