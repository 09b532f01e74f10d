import { cpSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { copyCheckout, USER_ENV } from "../support/checkout.js";
import { deadAddress } from "../support/ports.js";
import { mustRun, ROOT, run } from "../support/program.js";
import { makeTempDir, tempFile } from "../support/temp.js";
import { describeWith } from "../support/tools.js";
import { weirForTest } from "../support/weir-process.js";
import { startStandIn } from "./stand-in.js";

/** Each shell block of examples/README.md enters an example's folder, builds it, and last of all runs it. */
const EXAMPLES = [
  ...readFileSync(join(ROOT, "examples/README.md"), "utf8").matchAll(
    /^```sh\ncd examples\/(\w+)\n([^`]+)\n```/gm,
  ),
].map(([, language, commands]) => {
  const lines = commands!.split("\n");
  return { language: language!, build: lines.slice(0, -1).join("\n"), start: lines.at(-1)! };
});
type Example = (typeof EXAMPLES)[number];

const OUTAGE = { code: 14, reason: "NOT_SERVING", message: "the shard is moving" };

describeWith(["git", "go", "protoc", "python3", "mvn", "java"], "the examples", () => {
  let checkout: ReturnType<typeof makeTempDir>;
  const folderOf = ({ language }: Example) => join(checkout.path, "examples", language);
  const start = (example: Example, address: string) =>
    run(["sh", "-c", `exec ${example.start}`], {
      cwd: folderOf(example),
      env: { ...USER_ENV, WEIR_ADDRESS: address },
      timeout: 80_000,
    });
  /** What it prints, having ended well. */
  const linesOf = async (example: Example, address: string) => {
    const { code, stdout, stderr } = await start(example, address);
    expect(code, stderr).toBe(0);
    return stdout.trim().split("\n");
  };
  const UNAVAILABLE = expect.stringMatching(/^weir is unavailable/);

  beforeAll(async () => {
    checkout = makeTempDir();
    await copyCheckout(checkout.path);
    symlinkSync(join(ROOT, "node_modules"), join(checkout.path, "node_modules"));
    cpSync(join(ROOT, "dist"), join(checkout.path, "dist"), { recursive: true });
    await Promise.all(
      EXAMPLES.map((example) =>
        mustRun(["sh", "-ec", example.build], { cwd: folderOf(example), env: USER_ENV }),
      ),
    );
  });
  afterAll(() => checkout.remove());

  it("share one counter and one limit: exactly 10 of their 16 checks pass", async () => {
    const { address } = await weirForTest(["--ephemeral"]);
    const lines = [];
    for (const example of EXAMPLES) lines.push(...(await linesOf(example, address)));
    expect(lines.filter((line) => line.startsWith("hits"))).toEqual(
      [1, 2, 3, 4].map((hits) => `hits: ${hits}`),
    );
    expect(lines.filter((line) => !line.startsWith("hits"))).toEqual([
      ...Array(10).fill("allowed: true"),
      ...Array(6).fill("allowed: false"),
    ]);
  });

  it("give up on every call, at its deadline, when the server never answers", async () => {
    const never = () => undefined;
    const address = await startStandIn(never, never);
    for (const lines of await Promise.all(EXAMPLES.map((example) => linesOf(example, address)))) {
      expect(lines.length).toBeGreaterThanOrEqual(3);
      expect(lines).toEqual(lines.map(() => UNAVAILABLE));
    }
  });

  describe.each(EXAMPLES)("$language", (example) => {
    it("says so and goes on when Weir is down", async () => {
      const lines = await linesOf(example, await deadAddress());
      expect(lines).toContainEqual(UNAVAILABLE);
      expect(lines).not.toContain("allowed: false");
    });

    it("does not take a missing token for an outage", async () => {
      const { address } = await weirForTest([
        "--ephemeral",
        "--token-file",
        tempFile("tokens", "x".repeat(32)),
      ]);
      const { code, stdout, stderr } = await start(example, address);
      expect({ code, stdout }).toEqual({ code: 1, stdout: "" });
      expect(stderr).toContain("no valid token");
    });

    it.each([
      ["item", (count: number) => ({ responses: Array(count).fill({ error: OUTAGE }) })],
      ["batch", () => ({ error: OUTAGE })],
    ])("does not take a failed %s on the stream for a refusal", async (_, failure) => {
      let checks = 0;
      const address = await startStandIn(
        () => ({ responses: [{ hits: 1 }] }),
        (count) => (checks++ === 0 ? { responses: [{ allowed: true }] } : failure(count)),
      );
      const lines = await linesOf(example, address);
      expect(lines.slice(0, 2)).toEqual(["hits: 1", "allowed: true"]);
      expect(lines).toContainEqual(UNAVAILABLE);
      expect(lines).not.toContain("allowed: false");
    });
  });
});
