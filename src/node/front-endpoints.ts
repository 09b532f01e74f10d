import { ENVOY_HEALTH_NAME, envoyEndpoint } from "../envoy/endpoint.js";
import type { Owner } from "../routing/owner.js";
import type { Observer } from "../server/endpoint.js";
import { weirEndpoints } from "../server/endpoints.js";
import type { GrpcServerOptions } from "../server/grpc-server.js";
import type { Reloading, Source } from "../config/reloading.js";
import type { Registry } from "prom-client";
import { sharedEnvoyConfig } from "./envoy-config.js";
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
}: FrontParts): Promise<Pick<GrpcServerOptions, "endpoints" | "healthAliases">> {
  const endpoints = weirEndpoints(owner, observer);
  if (!settings.envoyConfig) return { endpoints, healthAliases: [] };
  const config = await sharedEnvoyConfig(settings);
  return {
    endpoints: [...endpoints, envoyEndpoint(owner, config, registry)],
    healthAliases: [ENVOY_HEALTH_NAME],
  };
}
