import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { copyCheckout, USER_ENV } from "../support/checkout.js";
import { mustRun, ROOT, run } from "../support/program.js";
import { tempDir } from "../support/temp.js";
import { describeWith } from "../support/tools.js";
import { serving } from "./serving.js";

const blocksOf = (page: string, language: string) =>
  [...readFileSync(join(ROOT, page), "utf8").matchAll(/^```(\w+)\n(.*?)^```/gms)]
    .filter(([, found]) => found === language)
    .map(([, , code]) => code!);

describeWith(["git", "npm", "grpcurl"], "the README", () => {
  it("takes a fresh clone to a refusal, and its other commands and the API page's work too", async () => {
    const cwd = tempDir();
    await copyCheckout(cwd);
    const [start, refuse, grpcurl] = blocksOf("README.md", "sh");
    // The port is the one change: the default may be in use on this machine.
    const env = { ...USER_ENV, XDG_STATE_HOME: tempDir(), WEIR_LISTEN: "127.0.0.1:0" };
    const { address } = await serving(["sh", "-ec", start!], { cwd, env });
    const options = { cwd, env: { ...USER_ENV, WEIR_ADDRESS: address } };
    const here = (code: string) => code.replaceAll("127.0.0.1:50051", address);

    expect((await run(["sh", "-c", refuse!], options)).stdout).toMatch(/^allowed.*\nallowed.*\nrefused.*\n$/);
    expect(await mustRun(["sh", "-ec", here(grpcurl!)], options)).toMatch(/"allowed": false.*"hits": "1"/s);
    for (const commands of blocksOf("docs/api.md", "sh")) {
      const output = await mustRun(["sh", "-ec", here(commands)], options);
      expect(output).toContain('"responses"');
      expect(output).not.toContain('"error"');
    }

    const [client] = blocksOf("README.md", "ts");
    writeFileSync(join(cwd, "try.js"), `${here(client!)}\nconsole.log(allowed, retryAfterMs);`);
    expect(await mustRun(["node", "try.js"], options)).toBe("true 0\n");
  });
});
