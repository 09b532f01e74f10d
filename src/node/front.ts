import type { Logger } from "pino";
import type { Registry } from "prom-client";
import { PeerServiceService } from "../../generated/weir/peer/v1/peer.js";
import type { Address } from "../config/address.js";
import type { Namespaces } from "../config/namespaces.js";
import { Reloading, type Source } from "../config/reloading.js";
import { WeirError } from "../core/errors.js";
import { ENVOY_HEALTH_NAME, envoyEndpoint } from "../envoy/endpoint.js";
import type { EnvoyConfig } from "../envoy/rule-tree.js";
import type { Owner } from "../owner/owner.js";
import type { AcceptPeer } from "../owner/store.js";
import { Access, tokenSource, type Live } from "../transport/access.js";
import type { Duplex } from "../transport/duplex-call.js";
import { weirEndpoints, type Service } from "../transport/endpoints.js";
import { GrpcServer } from "../transport/grpc-server.js";
import { Health } from "../transport/health.js";
import type { HttpServer } from "../transport/http-server.js";
import { createObserver } from "../transport/observer.js";
import { pipelineEndpoints } from "../transport/pipeline.js";
import { reflection } from "../transport/reflection.js";
import { tlsSource } from "../transport/tls.js";
import type { FrontMetrics } from "./call-metrics.js";
import { Closers } from "./closers.js";
import type { Settings } from "./settings.js";

/** The side of a node that callers connect to: in the owner's process, in workers, or in a user's server. */
export interface Front {
  /** Unset if the port is not Weir's own. */
  readonly address?: Address;
  readonly httpAddress?: Address | undefined;
  setServing(isServing: boolean): void;
  /** Set if it has processes of its own, whose metrics are to be added to these. */
  gatherMetrics?(own: Registry): Promise<Registry>;
  /** Resolves once every call that was taken has its reply. */
  close(): Promise<void>;
}

export interface ListeningFront extends Front {
  readonly address: Address;
}

export interface FrontParts {
  readonly owner: Owner;
  readonly settings: Settings;
  readonly logger: Logger;
  readonly metrics: FrontMetrics | undefined;
  readonly envoyConfig: { readonly current: EnvoyConfig } | undefined;
  readonly namespaces?: Live<Namespaces> | undefined;
  readonly acceptPeer: AcceptPeer | undefined;
}

/** The token files are watched until `closers` closes. */
export async function openService(parts: FrontParts, closers: Closers): Promise<Service> {
  const { owner, settings, logger, metrics, envoyConfig } = parts;
  const [callers, admins] = [
    await watch(settings.tokenFile && tokenSource("token file", settings.tokenFile), logger, closers),
    await watch(
      settings.adminTokenFile && tokenSource("admin token file", settings.adminTokenFile),
      logger,
      closers,
    ),
  ];
  const observer = createObserver(logger, metrics);
  const isShadowMode = settings.envoyShadowMode ?? false;
  const envoy = envoyConfig
    ? [envoyEndpoint(owner, envoyConfig, isShadowMode, metrics?.addEnvoy(envoyConfig, isShadowMode))]
    : [];
  const own = weirEndpoints(owner, observer);
  const state = { serving: false, clustered: parts.acceptPeer !== undefined };
  return {
    endpoints: [...own, ...pipelineEndpoints(own, state, observer), ...envoy],
    state,
    access: new Access({ callers, admins, namespaces: parts.namespaces }),
    observer,
  };
}

/** Serves on a port of Weir's own, with health and reflection. */
export function startFront(parts: FrontParts): Promise<ListeningFront> {
  const { settings, logger, envoyConfig, acceptPeer } = parts;
  return Closers.guard(async (closers) => {
    const { endpoints, access, observer, state } = await openService(parts, closers);
    const { tlsCert: cert, tlsKey: key, tlsClientCa: clientCa } = settings;
    const tls = await watch(cert && key && tlsSource({ cert, key, clientCa }), logger, closers);
    const health = new Health(["", ...servicesOf(endpoints), ...(envoyConfig ? [ENVOY_HEALTH_NAME] : [])]);
    const listed = [...endpoints, ...health.methods];
    const methods = [
      ...listed,
      ...reflection(servicesOf(listed)),
      ...(acceptPeer ? [peerService(acceptPeer)] : []),
    ];
    const server = new GrpcServer({ methods, access, observer, tls });
    let http: HttpServer | undefined;
    closers.add({ close: () => Promise.all([server.close(), http?.close()]) });
    if (settings.httpListen) {
      // Loaded only when it is wanted, since a larger heap makes every full collection's pause longer.
      const { HttpServer } = await import("../transport/http-server.js");
      http = new HttpServer({ address: settings.httpListen, methods: listed, shared: server.shared, tls });
    }
    let isClosing = false;
    const setServing = (isServing: boolean): void => {
      state.serving = isServing && !isClosing;
      health.setServing(state.serving);
    };
    return {
      address: await server.listen(settings.listen),
      httpAddress: await http?.listen(),
      setServing,
      close() {
        isClosing = true;
        setServing(false);
        return closers.close();
      },
    };
  });
}

function servicesOf(methods: readonly { readonly path: string }[]): string[] {
  return [...new Set(methods.map(({ path }) => path.split("/")[1]!))];
}

async function watch<Value>(
  source: Source<Value> | "" | undefined,
  logger: Logger,
  closers: Closers,
): Promise<Reloading<Value> | undefined> {
  return source ? closers.add(await Reloading.start(source, logger)) : undefined;
}

/** Passes a stream's bytes to the cluster and back. No token opens it: the cluster has its own proof. */
function peerService(acceptPeer: AcceptPeer): Duplex {
  return {
    path: PeerServiceService.forward.path,
    role: "anyone",
    isPeer: true,
    accept(caller) {
      const incoming = acceptPeer({
        send: (message) => caller.reply(message),
        close: () =>
          caller.close(new WeirError("TOKEN_REQUIRED", "only the cluster's own nodes may call this")),
      });
      return {
        onMessage: (message) => incoming.send(message),
        onHalfClose: () => caller.close(),
        onClose: () => incoming.close(),
      };
    },
  };
}
