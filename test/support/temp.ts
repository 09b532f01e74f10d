import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";

export function makeTempDir() {
  const path = mkdtempSync(join(tmpdir(), "weir-test-"));
  return { path, remove: () => rmSync(path, { recursive: true, force: true, maxRetries: 3 }) };
}

/** A directory that is removed when the test ends. */
export function tempDir() {
  const { path, remove } = makeTempDir();
  onTestFinished(remove);
  return path;
}

export function tempFile(name: string, content: string | Uint8Array) {
  const path = join(tempDir(), name);
  writeFileSync(path, content);
  return path;
}
