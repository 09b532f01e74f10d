import {
  connect,
  credsAuthenticator,
  errors,
  type ConnectionOptions,
  type NatsConnection,
} from "@nats-io/transport-node";
import { readText } from "../config/read-text.js";
import { messageOf } from "../core/errors.js";
import { Refusal } from "./refusal.js";

/** Older servers can lose writes that they have acknowledged. */
const OLDEST_VERSION = "2.12.3";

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
  const { username = "", password = "" } = servers.find((url) => url.username !== "") ?? {};
  const [user, pass] = [decodeURIComponent(username), decodeURIComponent(password)];
  const needsTls =
    servers.some(({ protocol }) => protocol === "tls:") || (tls.caFile ?? tls.certFile) !== undefined;
  return {
    servers: servers.map(({ host }) => host),
    ...(pass ? { user, pass } : user ? { token: user } : {}),
    ...(credsFile && { authenticator: credsAuthenticator(Buffer.from(await readText(credsFile))) }),
    ...(needsTls && { tls }),
    name: "weir",
    timeout: 2000,
    pingInterval: 1000,
    reconnectTimeWait: 250,
    maxReconnectAttempts: -1,
    ignoreAuthErrorAbort: true,
    noAsyncTraces: true,
  };
}

function parseUrl(text: string, index: number): URL {
  const url = URL.parse(text.includes("://") ? text.trim() : `nats://${text.trim()}`);
  if (url && ["nats:", "tls:"].includes(url.protocol) && url.hostname !== "" && url.pathname.length <= 1)
    return url;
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
    throw new (cause instanceof errors.AuthorizationError ? Refusal : Error)(message, { cause });
  }
}

/** Throws unless there is a connection, to a server that can be trusted with the journal. */
export function checkServer({ info }: NatsConnection): NonNullable<NatsConnection["info"]> {
  if (!info) throw new Error("there is no connection to NATS");
  if (info.version.localeCompare(OLDEST_VERSION, "en", { numeric: true }) < 0) {
    throw new Refusal(
      `NATS ${info.version} can lose acknowledged writes: upgrade it to ${OLDEST_VERSION} or later`,
    );
  }
  return info;
}
