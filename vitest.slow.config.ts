import { defineConfig } from "vitest/config";

// Tests that install and build from package registries: `npx vitest run -c vitest.slow.config.ts`.
export default defineConfig({
  test: { include: ["test/**/*.slow.ts"], maxWorkers: 2, testTimeout: 600_000, hookTimeout: 600_000 },
});
