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
  readonly dataDir?: string;
  readonly ephemeral?: boolean;
  readonly fsync?: Fsync;
  readonly maxMemory: number;
  /** In milliseconds. */
  readonly counterRetention: number;
  readonly workers: number;
  readonly policies?: string;
  readonly envoyConfig?: string;
  readonly metricsListen?: Address;
  readonly tokenFile?: string;
  readonly adminTokenFile?: string;
  readonly allowUnauthenticated?: boolean;
  readonly tlsCert?: string;
  readonly tlsKey?: string;
  readonly tlsClientCa?: string;
  readonly logLevel: LevelWithSilent;
}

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

/** Rejects settings that contradict each other, or that would open Weir to the network by accident. */
export async function checkSettings(settings: Settings): Promise<void> {
  const { listen, tlsCert, tlsKey, tlsClientCa } = settings;
  if (settings.ephemeral && (settings.dataDir ?? settings.fsync) !== undefined) {
    throw new Error("--ephemeral keeps nothing on disk, so it cannot go with --data-dir or --fsync");
  }
  if ((tlsCert === undefined) !== (tlsKey === undefined))
    throw new Error("--tls-cert and --tls-key go together");
  if (tlsClientCa !== undefined && tlsCert === undefined) {
    throw new Error("--tls-client-ca needs --tls-cert and --tls-key");
  }
  const isGuarded = (settings.tokenFile ?? tlsClientCa) !== undefined || settings.allowUnauthenticated;
  if (!isGuarded && !isLoopback((await lookup(listen.host)).address)) {
    throw new Error(
      `anyone who can reach ${formatAddress(listen)} could spend or reset any limit. ` +
        "Give --token-file or --tls-client-ca, or else --allow-unauthenticated",
    );
  }
}
