import type { Logger } from "pino";
import type { ConfigStatus } from "../../generated/weir/v1/admin.js";
import { NamespacesSource, type Namespaces } from "../config/namespaces.js";
import { readInThread } from "../config/read-in-thread.js";
import type { Source } from "../config/reloading.js";
import { Reloading } from "../config/reloading.js";
import { configPaths } from "../envoy/config-paths.js";
import type { EnvoyConfig } from "../envoy/rule-tree.js";
import type { StoreResources } from "../owner/store.js";
import type { PolicyFile } from "../policy/policy-file.js";
import { PolicySet } from "../policy/policy-set.js";
import { Closers } from "./closers.js";
import { counterWindowOf, type Settings } from "./settings.js";

/** What comes from the operator's files: a part of the store's resources, and what the fronts need. */
export interface Rules extends Pick<
  StoreResources,
  "policies" | "windows" | "onWindowsChange" | "configStatus"
> {
  /** Only the owner reads these, so that a worker that starts while the files are broken has the last good one too. */
  readonly envoyConfig: Reloading<EnvoyConfig> | undefined;
  readonly namespaces: Reloading<Namespaces> | undefined;
  close(): unknown;
}

/** Rejects if a file is not valid. From then on, the last good one stays in force. */
export function loadRules(settings: Settings, logger: Logger): Promise<Rules> {
  return Closers.guard(async (closers) => {
    const { policies: policyPath, envoyConfig: envoyPath } = settings;
    const file = policyPath
      ? closers.add(await Reloading.start(policySource(policyPath), logger))
      : undefined;
    const envoy = envoyPath
      ? closers.add(await Reloading.start(envoySource(envoyPath, logger), logger))
      : undefined;
    const namespaces = settings.namespaces
      ? closers.add(await Reloading.start(new NamespacesSource(settings.namespaces, logger), logger))
      : undefined;
    if (namespaces?.current.digests.size === 0 && !settings.tokenFile && !settings.adminTokenFile) {
      logger.warn("with --namespaces every call needs a token, and there is no token file");
    }
    if (settings.envoyShadowMode) logger.warn("--envoy-shadow-mode is on: no Envoy request will be refused");
    const policies = file ?? { current: new PolicySet() };
    return {
      policies,
      envoyConfig: envoy,
      namespaces,
      windows: () =>
        new Map([
          ["", counterWindowOf(settings)],
          ...[...policies.current.byName].map(([name, policy]) => [name, policy.longestWindowMs] as const),
        ]),
      onWindowsChange: (listener) => file?.onChange(listener),
      configStatus: () => ({
        ...(file && { policies: statusOf(file, file.current.byName.keys()) }),
        ...(envoy && { envoy: statusOf(envoy, envoy.current.domains.keys()) }),
      }),
      close: () => closers.close(),
    };
  });
}

function statusOf(
  { current, loadedAtMs, error }: Reloading<{ digest: string }>,
  names: Iterable<string>,
): ConfigStatus {
  return { names: [...names], digest: current.digest, loadedAtMs, error };
}

function envoySource(path: string, logger: Logger): Source<EnvoyConfig> {
  return {
    name: "Envoy configuration",
    paths: async () => (await configPaths(path)).paths,
    async load() {
      const config = await readInThread<EnvoyConfig>("envoy/config-files.js", "readEnvoyConfig", path);
      for (const cause of config.warnings) logger.warn({ cause }, "check the Envoy configuration");
      return config;
    },
  };
}

function policySource(path: string): Source<PolicySet> {
  return {
    name: "policies",
    paths: () => [path],
    async load() {
      const file = await readInThread<PolicyFile>("policy/policy-file.js", "readPolicyFile", path);
      return new PolicySet(file.definitions, file.digest);
    },
  };
}
