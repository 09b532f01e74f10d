import type { Owner } from "../routing/owner.js";
import type { Observer } from "../server/endpoint.js";
import { weirEndpoints } from "../server/endpoints.js";
import type { GrpcServerOptions } from "../server/grpc-server.js";
import type { Reloading, Source } from "../config/reloading.js";
import type { Registry } from "prom-client";
import type { Settings } from "./settings.js";

export interface FrontParts {
  readonly owner: Owner;
  readonly settings: Settings;
  readonly observer: Observer;
  readonly registry: Registry | undefined;
  readonly watch: <Value>(source: Source<Value>) => Promise<Reloading<Value>>;
}

/** The RPCs that these settings ask for. */
export function frontEndpoints({
  owner,
  observer,
}: FrontParts): Promise<Pick<GrpcServerOptions, "endpoints" | "healthAliases">> {
  return Promise.resolve({ endpoints: weirEndpoints(owner, observer), healthAliases: [] });
}
