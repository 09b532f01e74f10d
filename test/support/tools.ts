import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { describe, it } from "vitest";

export function isOnPath(program: string) {
  return (process.env.PATH ?? "").split(delimiter).some((directory) => existsSync(join(directory, program)));
}

/** Tests that need outside programs. They skip, by name, where one is missing; under .ci/run they fail. */
export function describeWith(programs: string[], name: string, tests: () => void) {
  const missing = programs.filter((program) => !isOnPath(program)).join(", ");
  if (missing === "") describe(name, tests);
  else if (!process.env.REQUIRE_TOOLS) describe.skip(`${name} (skipped: no ${missing} on PATH)`, tests);
  else {
    it(name, () => {
      throw new Error(`no ${missing} on PATH`);
    });
  }
}
