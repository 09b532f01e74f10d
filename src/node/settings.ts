import { lookup } from "node:dns/promises";
import { homedir, totalmem } from "node:os";
import { join } from "node:path";
import type { LevelWithSilent } from "pino";
import { formatAddress, isLoopback, type Address } from "../config/address.js";
import { CLOCK_SLACK_MS, COUNTER_WINDOW_SECONDS, MAX_WINDOW_MS } from "../core/bounds.js";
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
  /** In milliseconds. */
  readonly maxLateness: number;
  readonly workers: number;
  readonly skipWarmUp?: boolean;
  readonly policies?: string;
  readonly envoyConfig?: string;
  readonly envoyShadowMode?: boolean;
  readonly metricsListen?: Address;
  readonly tokenFile?: string;
  readonly adminTokenFile?: string;
  readonly namespaces?: string;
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
  maxLateness: CLOCK_SLACK_MS,
  workers: 1,
  logLevel: "info",
};

export function dataDirOf({ dataDir }: Settings): string {
  return dataDir ?? join(process.env.XDG_STATE_HOME || join(homedir(), ".local", "state"), "weir");
}

/** How long counters keep their hits: a late hit is answered with the count in the window before it. */
export function counterWindowOf({ counterRetention, maxLateness }: Settings): number {
  return counterRetention + maxLateness - CLOCK_SLACK_MS;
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
  if (counterWindowOf(settings) > MAX_WINDOW_MS) {
    throw new Error("--counter-retention and the part of --max-lateness over 1m may add up to at most 366d");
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

  const isGuarded =
    isSet("tokenFile") || isSet("namespaces") || isSet("tlsClientCa") || settings.allowUnauthenticated;
  for (const address of isGuarded ? [] : [listen, settings.httpListen]) {
    if (!address || isLoopback((await lookup(address.host)).address)) continue;
    throw new Error(
      `anyone who can reach ${formatAddress(address)} could spend or reset any limit. ` +
        "Give --namespaces, --token-file or --tls-client-ca, or else --allow-unauthenticated",
    );
  }
  const { address: ip } = await lookup(listen.host);
  if (isSet("nats") && !isSet("advertise") && ["0.0.0.0", "::"].includes(ip)) {
    throw new Error(
      `other nodes cannot dial ${formatAddress(listen)}: give this one's address with --advertise`,
    );
  }
}
