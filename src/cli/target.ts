import { Option } from "commander";
import { X509Certificate } from "node:crypto";
import type { ClientOptions, TlsOptions } from "../client/index.js";
import { formatAddress, parseAddress } from "../config/address.js";
import { parseToken, readText, readTokens } from "../config/text-files.js";
import { messageOf } from "../core/errors.js";
import { DEFAULT_SETTINGS } from "../node/settings.js";
import { parseSwitch, setting } from "./option.js";

// Beside a server, as in its container, a command sees the server's variables. They are enough to reach
// that server, and the flags here have other names so that none is mistaken for a client's own.

/** Which of the server's tokens a command needs. */
export type Role = "anyone" | "caller" | "admin";

export interface TargetFlags {
  readonly address?: string[];
  readonly tokenFile?: string;
  readonly tls?: boolean;
  readonly tlsCa?: string;
  readonly tlsServerName?: string;
  readonly tlsClientCert?: string;
  readonly tlsClientKey?: string;
}

const LOOPBACK_OF: Partial<Record<string, string>> = { "0.0.0.0": "127.0.0.1", "::": "127.0.0.1" };

export function targetOptions(): Option[] {
  const tokenFile = setting(
    "--token-file <file>",
    "send this file's first token (env: WEIR_TOKEN, WEIR_TOKEN_FILE)",
  );
  tokenFile.envVar = undefined; // `tokenOf` reads it, after the variables that beat it.
  return [
    setting(
      "--address <host:port,...>",
      "the server, or some of a cluster's nodes; by default 127.0.0.1:50051",
      (text) => text.split(",").map((part) => formatAddress(parseAddress(part))),
    ),
    tokenFile,
    // Not a toggle, which would take the key after it for its value.
    new Option("--tls", "use TLS, which the flags below imply (env: WEIR_TLS)"),
    setting("--tls-ca <file>", "trust this PEM authority, and not the system's"),
    setting("--tls-server-name <name>", "the name in the server's certificate"),
    setting("--tls-client-cert <file>", "show this PEM certificate"),
    setting("--tls-client-key <file>", "its PEM private key"),
  ];
}

export async function targetOf(flags: TargetFlags, role: Role): Promise<[string[], ClientOptions]> {
  const [token, tls] = await Promise.all([tokenOf(flags, role), tlsOf(flags)]);
  return [flags.address ?? [localAddress()], { token, tls }];
}

function variable(name: string): string | undefined {
  return process.env[name] || undefined;
}

function parsedVariable<Value>(name: string, parse: (text: string) => Value): Value | undefined {
  const text = variable(name);
  try {
    return text === undefined ? undefined : parse(text);
  } catch (cause) {
    throw new Error(`${name}: ${messageOf(cause)}`, { cause });
  }
}

function localAddress(): string {
  const { host, port } = parsedVariable("WEIR_LISTEN", parseAddress) ?? DEFAULT_SETTINGS.listen;
  return formatAddress({ host: LOOPBACK_OF[host] ?? host, port });
}

async function tokenOf({ tokenFile }: TargetFlags, role: Role): Promise<string | undefined> {
  const firstIn = async (path: string | undefined): Promise<string | undefined> =>
    path && (await readTokens(path))[0];
  const callers = variable("WEIR_TOKEN_FILE");
  const files = { anyone: undefined, caller: callers, admin: variable("WEIR_ADMIN_TOKEN_FILE") ?? callers };
  return (await firstIn(tokenFile)) ?? parsedVariable("WEIR_TOKEN", parseToken) ?? firstIn(files[role]);
}

async function tlsOf(flags: TargetFlags): Promise<TlsOptions | false> {
  const read = async (path: string | undefined): Promise<string | undefined> => path && readText(path);
  const ownCert = await read(flags.address ? undefined : variable("WEIR_TLS_CERT"));
  const showsOwnCert = ownCert && variable("WEIR_TLS_CLIENT_CA") && !flags.tlsClientCert;
  const tls = {
    ca: (await read(flags.tlsCa)) ?? ownCert,
    serverName: flags.tlsServerName ?? (ownCert && nameIn(ownCert)),
    cert: showsOwnCert ? ownCert : await read(flags.tlsClientCert),
    key: await read(showsOwnCert ? variable("WEIR_TLS_KEY") : flags.tlsClientKey),
  };
  const isAsked = flags.tls ?? parsedVariable("WEIR_TLS", parseSwitch);
  return (isAsked === true || Object.values(tls).some((value) => value !== undefined)) && tls;
}

/** A name that the certificate is valid for. It will seldom be `localhost`. */
function nameIn(pem: string): string | undefined {
  const { subjectAltName = "", subject = "" } = new X509Certificate(pem) as Partial<X509Certificate>;
  const match =
    /DNS:([^,]+)/.exec(subjectAltName) ??
    /IP Address:([^,]+)/.exec(subjectAltName) ??
    /^CN=(.+)$/m.exec(subject);
  return match?.[1]!.replace("*", "any");
}
