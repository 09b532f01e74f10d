import {
  connect,
  credsAuthenticator,
  errors,
  type ConnectionOptions,
  type NatsConnection,
} from "@nats-io/transport-node";
import { checkServerIdentity, type PeerCertificate } from "node:tls";
import { readText } from "../config/text-files.js";
import { messageOf } from "../core/errors.js";

/** Older servers can lose writes that they have acknowledged. */
const OLDEST_VERSION = "2.12.3";
const COLLATOR = new Intl.Collator("en", { numeric: true });

export interface NatsSettings {
  readonly urls: string;
  readonly credsFile?: string | undefined;
  readonly tls: { readonly caFile?: string; readonly certFile?: string; readonly keyFile?: string };
}

/** No error repeats a URL, which may hold a password. */
export async function natsOptions({ urls, credsFile, tls }: NatsSettings): Promise<ConnectionOptions> {
  const servers = urls
    .split(",")
    .filter((url) => url.trim() !== "")
    .map(parseUrl);
  if (servers.length === 0) throw new Error("--nats has no URL");
  const { user, pass } = servers.find((server) => server.user !== "") ?? {};
  const needsTls = servers.some(({ isTls }) => isTls) || (tls.caFile ?? tls.certFile) !== undefined;
  const hosts = servers.map(({ host }) => host);
  return {
    servers: hosts,
    ...(pass ? { user, pass } : user ? { token: user } : {}),
    ...(credsFile && { authenticator: credsAuthenticator(Buffer.from(await readText(credsFile))) }),
    ...(needsTls && { tls: { ...tls, ...acceptingOnly(hosts) } }),
    name: "weir",
    timeout: 2000,
    pingInterval: 1000,
    reconnectTimeWait: 250,
    maxReconnectAttempts: -1,
    ignoreAuthErrorAbort: true,
    noAsyncTraces: true,
  };
}

/** Left to itself, the client checks the certificate of a server given by IP address against "localhost". */
function acceptingOnly(hosts: readonly string[]): { checkServerIdentity: typeof checkServerIdentity } {
  const names = hosts.map((host) => host.replace(/:\d+$|[[\]]/g, ""));
  return {
    checkServerIdentity(_name: string, certificate: PeerCertificate) {
      const mismatches = names.map((name) => checkServerIdentity(name, certificate));
      return mismatches.includes(undefined) ? undefined : mismatches[0];
    },
  };
}

function parseUrl(text: string, index: number): { host: string; isTls: boolean; user: string; pass: string } {
  try {
    const url = new URL(text.includes("://") ? text.trim() : `nats://${text.trim()}`);
    const [user, pass] = [decodeURIComponent(url.username), decodeURIComponent(url.password)];
    const isPlain = url.hostname !== "" && url.pathname.length <= 1 && url.search + url.hash === "";
    if (isPlain && /^(nats|tls):$/.test(url.protocol)) {
      return { host: url.host, isTls: url.protocol === "tls:", user, pass };
    }
  } catch {
    // The parser's own error holds the URL.
  }
  throw new Error(
    `URL ${index + 1} of --nats is not like nats://HOST:4222 or tls://USER:PASSWORD@HOST:4222 ` +
      "(percent-encode any punctuation in a password)",
  );
}

export async function connectNats(options: ConnectionOptions): Promise<NatsConnection> {
  try {
    return await connect(options);
  } catch (cause) {
    const message = `cannot connect to NATS at ${String(options.servers)}: ${messageOf(cause)}`;
    throw new (cause instanceof errors.AuthorizationError ? CannotJoin : Error)(message, { cause });
  }
}

/** Throws unless there is a connection, to a server that can be trusted with the journal. */
export function checkServer({ info }: NatsConnection): NonNullable<NatsConnection["info"]> {
  if (!info) throw new Error("there is no connection to NATS");
  if (isTooOld(info.version)) {
    throw new CannotJoin(
      `NATS ${info.version} can lose acknowledged writes: upgrade it to ${OLDEST_VERSION} or later`,
    );
  }
  return info;
}

function isTooOld(version: string): boolean {
  return COLLATOR.compare(version, OLDEST_VERSION) < 0 || version.startsWith(`${OLDEST_VERSION}-`);
}

/** This node cannot be part of the cluster as things are set up, and trying again will not help. */
export class CannotJoin extends Error {
  override readonly name = "CannotJoin";
}
