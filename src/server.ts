// `weir-grpc/server`: a Weir in the user's own process, served by their own grpc-js server.
import type { Server } from "@grpc/grpc-js";
import { z } from "zod";
import { RateLimitServiceService } from "../generated/envoy/service/ratelimit/v3/rls.js";
import { SERVICES } from "./api/operations.js";
import { parseAddress } from "./config/address.js";
import { MAX_WINDOW_MS } from "./core/bounds.js";
import { Closers } from "./node/closers.js";
import { openService, type Front, type FrontParts } from "./node/front.js";
import { createLogger } from "./node/logger.js";
import { openNode } from "./node/node.js";
import { DEFAULT_SETTINGS, LOG_LEVELS, MIN_MEMORY_BYTES, type Settings } from "./node/settings.js";
import { GrpcJsServices } from "./transport/grpc-js.js";

/** Each is the flag of `weir serve` by the same name. */
export interface WeirOptions {
  readonly dataDir?: string | undefined;
  readonly ephemeral?: boolean | undefined;
  readonly fsync?: "second" | "always" | undefined;
  /** In bytes. */
  readonly maxMemory?: number | undefined;
  readonly counterRetentionMs?: number | undefined;
  readonly maxLatenessMs?: number | undefined;
  readonly policies?: string | undefined;
  readonly envoyConfig?: string | undefined;
  /** `HOST:PORT`. */
  readonly metricsListen?: string | undefined;
  readonly tokenFile?: string | undefined;
  readonly adminTokenFile?: string | undefined;
  readonly namespaces?: string | undefined;
  /** Required without `tokenFile` or `namespaces`: Weir cannot see who can reach your server. */
  readonly allowUnauthenticated?: boolean | undefined;
  /** The default is `warn`. */
  readonly logLevel?: "debug" | "info" | "warn" | "error" | "silent" | undefined;
}

export interface Weir {
  /** False while the journal cannot be written, and once it is closed. */
  readonly isServing: boolean;
  /** Adds the limiter, the counter and AdminService; and with `envoyConfig`, Envoy's service. */
  addToServer(server: Pick<Server, "addService">): void;
  /** Ends Weir's open streams, answers the calls that it took and syncs the journal. The server stays up. */
  close(): Promise<void>;
}

const path = z.string().min(1).optional();
/** In milliseconds. The least is also the default. */
const wholeSeconds = (least: number): z.ZodDefault<z.ZodInt> =>
  z.int().multipleOf(1000).min(least).max(MAX_WINDOW_MS).default(least);
const OPTIONS = z.strictObject({
  dataDir: path,
  ephemeral: z.boolean().optional(),
  fsync: z.enum(["second", "always"]).optional(),
  maxMemory: z.int().min(MIN_MEMORY_BYTES).default(DEFAULT_SETTINGS.maxMemory),
  counterRetentionMs: wholeSeconds(DEFAULT_SETTINGS.counterRetention),
  maxLatenessMs: wholeSeconds(DEFAULT_SETTINGS.maxLateness),
  policies: path,
  envoyConfig: path,
  metricsListen: z.string().transform(parseAddress).optional(),
  tokenFile: path,
  adminTokenFile: path,
  namespaces: path,
  allowUnauthenticated: z.boolean().optional(),
  logLevel: z.enum(LOG_LEVELS).default("warn"),
});

/** Resolves once the journal is replayed. Rejects, having opened nothing, if an option or a file is wrong. */
export async function openWeir(options: WeirOptions): Promise<Weir> {
  const settings = settingsOf(options);
  const node = await openNode(settings, createLogger(settings.logLevel), openFront);
  await node.ready;
  let closing: Promise<void> | undefined;
  return {
    get isServing() {
      return node.isServing() && !closing;
    },
    addToServer: (server) => node.front.services.addTo(server),
    close: () => (closing ??= node.close()),
  };
}

function settingsOf(options: WeirOptions): Settings {
  const { data, error } = OPTIONS.safeParse(options);
  if (error) throw new Error(`the options of openWeir are not valid:\n${z.prettifyError(error)}`);
  if ((data.tokenFile ?? data.namespaces) === undefined && !data.allowUnauthenticated) {
    throw new Error(
      "anyone who can reach your server could spend or reset any limit. " +
        "Give tokenFile or namespaces, or set allowUnauthenticated if the server keeps strangers out itself",
    );
  }
  return {
    ...DEFAULT_SETTINGS,
    ...data,
    skipWarmUp: true,
    counterRetention: data.counterRetentionMs,
    maxLateness: data.maxLatenessMs,
  };
}

function openFront(parts: FrontParts): Promise<Front & { services: GrpcJsServices }> {
  return Closers.guard(async (closers) => {
    const service = await openService(parts, closers);
    const services = closers.add(new GrpcJsServices(service, [...SERVICES, RateLimitServiceService]));
    const setServing = (isServing: boolean): void => void (service.state.serving = isServing);
    return { services, setServing, close: () => closers.close() };
  });
}
