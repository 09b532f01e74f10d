import { readInThread } from "../config/read-in-thread.js";
import type { Source } from "../config/reloading.js";
import { configPaths } from "./config-paths.js";
import type { EnvoyConfig } from "./rule-tree.js";

export function envoySource(path: string): Source<EnvoyConfig> {
  return {
    name: "Envoy configuration",
    paths: () => configPaths(path),
    load: () => readInThread("envoy/config-files.js", "readEnvoyConfig", path),
  };
}
