import type { Logger } from "pino";
import type { Registry } from "prom-client";
import type { Address } from "../config/address.js";
import { Reloading, type Source } from "../config/reloading.js";
import { ENVOY_HEALTH_NAME, envoyEndpoint } from "../envoy/endpoint.js";
import type { EnvoyConfig } from "../envoy/rule-tree.js";
import type { Owner } from "../owner/owner.js";
import type { AcceptPeer } from "../owner/store.js";
import { Access, tokenSource } from "../transport/access.js";
import { weirEndpoints } from "../transport/endpoints.js";
import { GrpcServer } from "../transport/grpc-server.js";
import { createObserver } from "../transport/observer.js";
import { tlsSource } from "../transport/tls.js";
import { Closers } from "./closers.js";
import type { Settings } from "./settings.js";

/** The side of a node that callers connect to: in the owner's process, or in workers. */
export interface Front {
  readonly address: Address;
  setServing(isServing: boolean): void;
  /** Resolves once every call that was taken has its reply. */
  close(): Promise<void>;
}

export interface FrontParts {
  readonly owner: Owner;
  readonly settings: Settings;
  readonly logger: Logger;
  readonly registry: Registry | undefined;
  readonly envoyConfig: { readonly current: EnvoyConfig } | undefined;
  readonly acceptPeer: AcceptPeer | undefined;
}

export function startFront(parts: FrontParts): Promise<Front> {
  const { owner, settings, logger, registry, envoyConfig, acceptPeer } = parts;
  return Closers.guard(async (closers) => {
    const watch = async <Value>(source: Source<Value>): Promise<Reloading<Value>> =>
      closers.add(await Reloading.start(source, logger));
    const { tokenFile, adminTokenFile, tlsCert: cert, tlsKey: key, tlsClientCa: clientCa } = settings;
    const callers = tokenFile ? await watch(tokenSource("token file", tokenFile)) : undefined;
    const admins = adminTokenFile ? await watch(tokenSource("admin token file", adminTokenFile)) : undefined;
    const tls = cert && key ? await watch(tlsSource({ cert, key, clientCa })) : undefined;

    const observer = createObserver(logger, registry);
    const envoy = envoyConfig ? [envoyEndpoint(owner, envoyConfig, registry)] : [];
    const server = closers.add(
      new GrpcServer({
        endpoints: [...weirEndpoints(owner, observer), ...envoy],
        healthAliases: envoyConfig ? [ENVOY_HEALTH_NAME] : [],
        access: new Access(callers, admins),
        observer,
        tls,
        acceptPeer,
      }),
    );
    return {
      address: await server.listen(settings.listen),
      setServing: (isServing) => server.setServing(isServing),
      close: () => closers.close(),
    };
  });
}
