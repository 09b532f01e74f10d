import { lookup } from "node:dns/promises";
import { homedir, totalmem } from "node:os";
import { join } from "node:path";
import type { LevelWithSilent } from "pino";
import { formatAddress, isLoopback, type Address } from "../config/address.js";
import { COUNTER_WINDOW_SECONDS } from "../core/bounds.js";
import type { Fsync } from "../journal/file-journal.js";

/** What `weir serve` was told, as plain data. docs/settings.md describes each. */
export interface Settings {
  readonly listen: Address;
  readonly httpListen?: Address | undefined;
  readonly dataDir?: string;
  readonly ephemeral?: boolean;
  readonly fsync?: Fsync;
  readonly maxMemory: number;
  /** In milliseconds. */
  readonly counterRetention: number;
  readonly workers: number;
  readonly skipWarmUp?: boolean;
  readonly policies?: string;
  readonly envoyConfig?: string;
  readonly envoyShadowMode?: boolean;
  readonly metricsListen?: Address;
  readonly tokenFile?: string;
  readonly adminTokenFile?: string;
  readonly allowUnauthenticated?: boolean;
  readonly tlsCert?: string;
  readonly tlsKey?: string;
  readonly tlsClientCa?: string;
  /** Comma-separated URLs, which may hold a password. */
  readonly nats?: string;
  readonly advertise?: Address;
  readonly natsReplicas?: number;
  readonly natsCreds?: string;
  readonly natsTlsCa?: string;
  readonly natsTlsCert?: string;
  readonly natsTlsKey?: string;
  readonly peerTlsCert?: string;
  readonly peerTlsKey?: string;
  readonly logLevel: LevelWithSilent;
}

export const LOG_LEVELS = ["debug", "info", "warn", "error", "silent"] as const;
export const MIN_MEMORY_BYTES = 2 ** 20;

export const DEFAULT_SETTINGS: Settings = {
  listen: { host: "127.0.0.1", port: 50051 },
  maxMemory: Math.floor(Math.min(totalmem(), process.constrainedMemory() || Infinity) / 2),
  counterRetention: COUNTER_WINDOW_SECONDS * 1000,
  workers: 1,
  logLevel: "info",
};

export function dataDirOf({ dataDir }: Settings): string {
  return dataDir ?? join(process.env.XDG_STATE_HOME || join(homedir(), ".local", "state"), "weir");
}

export function flagOf(name: keyof Settings): string {
  return `--${name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
}

const PAIRS = [
  ["tlsCert", "tlsKey"],
  ["natsTlsCert", "natsTlsKey"],
  ["peerTlsCert", "peerTlsKey"],
] as const;
const CLUSTER_ONLY = [
  "advertise",
  "natsReplicas",
  "natsCreds",
  "natsTlsCa",
  "natsTlsCert",
  "peerTlsCert",
] as const;

/** Rejects settings that contradict each other, or that would open Weir to the network by accident. */
export async function checkSettings(settings: Settings): Promise<void> {
  const { listen, tlsCert, tlsClientCa } = settings;
  if (settings.ephemeral && (settings.dataDir ?? settings.fsync) !== undefined) {
    throw new Error("--ephemeral keeps nothing on disk, so it cannot go with --data-dir or --fsync");
  }
  if (settings.nats !== undefined && (settings.ephemeral || settings.fsync)) {
    throw new Error(
      "with --nats the journal is in JetStream, and NATS's sync_interval says when it reaches the disk, " +
        "so --nats cannot go with --fsync or --ephemeral",
    );
  }
  const isSet = (name: keyof Settings): boolean => settings[name] !== undefined;
  for (const [cert, key] of PAIRS) {
    if (isSet(cert) !== isSet(key)) throw new Error(`${flagOf(cert)} and ${flagOf(key)} go together`);
  }
  if (tlsClientCa !== undefined && tlsCert === undefined) {
    throw new Error("--tls-client-ca needs --tls-cert and --tls-key");
  }
  if (isSet("peerTlsCert") && tlsCert === undefined) {
    throw new Error("--peer-tls-cert needs --tls-cert and --tls-key");
  }
  if (settings.envoyShadowMode && !isSet("envoyConfig")) {
    throw new Error("--envoy-shadow-mode needs --envoy-config");
  }
  const stray = isSet("nats") ? undefined : CLUSTER_ONLY.find(isSet);
  if (stray) throw new Error(`${flagOf(stray)} is for a cluster, and needs --nats`);

  const isGuarded = (settings.tokenFile ?? tlsClientCa) !== undefined || settings.allowUnauthenticated;
  for (const address of isGuarded ? [] : [listen, settings.httpListen]) {
    if (!address || isLoopback((await lookup(address.host)).address)) continue;
    throw new Error(
      `anyone who can reach ${formatAddress(address)} could spend or reset any limit. ` +
        "Give --token-file or --tls-client-ca, or else --allow-unauthenticated",
    );
  }
  const { address: ip } = await lookup(listen.host);
  if (isSet("nats") && !isSet("advertise") && ["0.0.0.0", "::"].includes(ip)) {
    throw new Error(
      `other nodes cannot dial ${formatAddress(listen)}: give this one's address with --advertise`,
    );
  }
}
