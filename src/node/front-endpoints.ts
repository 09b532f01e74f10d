import { ENVOY_HEALTH_NAME, envoyEndpoint } from "../envoy/endpoint.js";
import { envoySource } from "../envoy/envoy-source.js";
import type { Owner } from "../routing/owner.js";
import type { Observer } from "../server/endpoint.js";
import { weirEndpoints } from "../server/endpoints.js";
import type { GrpcServerOptions } from "../server/grpc-server.js";
import type { Reloading, Source } from "../config/reloading.js";
import type { Registry } from "prom-client";
import { watchedEnvoyConfigs } from "./rules.js";
import type { Settings } from "./settings.js";

export interface FrontParts {
  readonly owner: Owner;
  readonly settings: Settings;
  readonly observer: Observer;
  readonly registry: Registry | undefined;
  readonly watch: <Value>(source: Source<Value>) => Promise<Reloading<Value>>;
}

/** The RPCs that these settings ask for. */
export async function frontEndpoints({
  owner,
  settings,
  observer,
  registry,
  watch,
}: FrontParts): Promise<Pick<GrpcServerOptions, "endpoints" | "healthAliases">> {
  const endpoints = weirEndpoints(owner, observer);
  if (!settings.envoyConfig) return { endpoints, healthAliases: [] };
  const config = watchedEnvoyConfigs.get(settings) ?? (await watch(envoySource(settings.envoyConfig)));
  return {
    endpoints: [...endpoints, envoyEndpoint(owner, config, registry)],
    healthAliases: [ENVOY_HEALTH_NAME],
  };
}
