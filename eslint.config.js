import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import ts from "typescript-eslint";

/** The folders of src/, lowest first. A folder may import only from those before it. */
const LAYERS = [
  "core",
  "api",
  "client",
  "adapters",
  "config",
  "policy",
  "journal",
  "owner",
  "transport",
  "envoy",
  "cluster",
  "node",
  "cli",
];

const oneWayImports = LAYERS.map((layer, index) => {
  const higher = LAYERS.slice(index + 1).map((name) => `../${name}/*`);
  const patterns = higher.length > 0 ? [{ group: higher, message: "Imports run one way: see LAYERS." }] : [];
  patterns.push({ regex: "(^|/)src/", message: "Name a layer as ../LAYER, so that LAYERS can be checked." });
  if (layer === "core") {
    patterns.push({ regex: "^(?!\\.\\.?/)|^\\.\\./\\.\\./", message: "The core imports only itself." });
  }
  return { files: [`src/${layer}/**`], rules: { "no-restricted-imports": ["error", { patterns }] } };
});

export default defineConfig(
  { ignores: ["dist", "generated", ".tools"] },
  js.configs.recommended,
  ts.configs.recommended,
  { rules: { curly: ["error", "multi-line"] } },
  {
    files: ["src/**"],
    extends: [ts.configs.strictTypeChecked],
    languageOptions: { parserOptions: { project: "tsconfig.build.json" } },
    rules: {
      "@typescript-eslint/explicit-function-return-type": ["error", { allowExpressions: true }],
      "@typescript-eslint/no-confusing-void-expression": "off",
      "@typescript-eslint/no-non-null-assertion": "off",
      "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
    },
  },
  {
    files: ["src/core/**"],
    rules: {
      "no-restricted-globals": [
        "error",
        ...["Date", "performance", "process", "console", "setTimeout", "setInterval", "setImmediate"],
      ],
    },
  },
  oneWayImports,
);
