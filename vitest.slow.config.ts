import { defineConfig } from "vitest/config";
import quick from "./vitest.config.js";

// Tests that take long, or that install and build from package registries: `npm run test:slow`.
export default defineConfig({
  test: {
    ...quick.test,
    include: ["test/**/*.slow.ts"],
    testTimeout: 600_000,
    hookTimeout: 600_000,
  },
});
