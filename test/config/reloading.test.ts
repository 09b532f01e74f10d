import { writeFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { Reloading } from "../../src/config/reloading.js";
import { SILENT } from "../support/local.js";
import { tempDir } from "../support/temp.js";

it("reports a value that a listener cannot take, tells the others, and goes on reloading", async () => {
  const path = join(tempDir(), "value");
  writeFileSync(path, "a");
  const source = { name: "value", paths: () => [path], load: () => readFile(path, "utf8") };
  const reloading = await Reloading.start(source, SILENT);
  onTestFinished(() => reloading.close());
  const seen: string[] = [];
  reloading.onChange(() => {
    if (reloading.current === "bb") throw new Error("not that");
  });
  reloading.onChange(() => seen.push(reloading.current));

  writeFileSync(path, "bb");
  await expect.poll(() => reloading.error, { timeout: 5000 }).toBe("not that");
  writeFileSync(path, "ccc");
  await expect.poll(() => [seen, reloading.error], { timeout: 5000 }).toEqual([["bb", "ccc"], ""]);
});
