import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import { defineConfig } from "vitest/config";
import { SkippedReporter } from "./test/support/skipped-reporter.js";

/** Where `.ci/run install` puts the outside programs. */
const tools = join(process.env.XDG_CACHE_HOME ?? join(homedir(), ".cache"), "weir-ci");

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    env: { PATH: [join(tools, "bin"), process.env.PATH, join(tools, "conda/bin")].join(delimiter) },
    reporters: ["default", new SkippedReporter()],
    maxWorkers: 2, // Most tests wait for other processes, so two run well even on two cores.
    testTimeout: 60_000,
    hookTimeout: 60_000,
  },
});
