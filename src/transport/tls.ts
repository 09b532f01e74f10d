import { X509Certificate } from "node:crypto";
import { readFile } from "node:fs/promises";
import { createSecureContext, type SecureContextOptions, type Server, type TlsOptions } from "node:tls";
import type { Source } from "../config/reloading.js";
import { messageOf } from "../core/errors.js";
import type { Live } from "./access.js";

export interface TlsFiles {
  readonly cert: string;
  readonly key: string;
  /** With this, a client needs a certificate that it signed. */
  readonly clientCa?: string | undefined;
}

export function tlsSource({ cert, key, clientCa }: TlsFiles): Source<SecureContextOptions> {
  return {
    name: "TLS certificate",
    paths: () => (clientCa === undefined ? [cert, key] : [cert, key, clientCa]),
    async load() {
      const pair = await readKeyPair(cert, key);
      if (clientCa === undefined) return pair;
      const ca = await readFile(clientCa);
      check(`${clientCa} is not a PEM certificate`, () => new X509Certificate(ca));
      return { ...pair, ca };
    },
  };
}

export type LiveTls = Live<SecureContextOptions>;

/** Makes a server whose new connections get the certificate that was loaded last. */
export function serveTls<Secure extends Server>(
  tls: LiveTls,
  create: (options: TlsOptions) => Secure,
): Secure {
  const server = create({
    ...tls.current,
    requestCert: tls.current.ca !== undefined,
    rejectUnauthorized: true,
  });
  tls.onChange(() => server.setSecureContext(tls.current));
  return server;
}

export interface KeyPair {
  readonly cert: Buffer;
  readonly key: Buffer;
}

export async function readKeyPair(certPath: string, keyPath: string): Promise<KeyPair> {
  const [cert, key] = await Promise.all([readFile(certPath), readFile(keyPath)]);
  check(`${certPath} and ${keyPath} are not a PEM certificate and its key`, () => {
    new X509Certificate(cert);
    createSecureContext({ cert, key });
  });
  return { cert, key };
}

function check(complaint: string, parse: () => unknown): void {
  try {
    parse();
  } catch (cause) {
    throw new Error(`${complaint}: ${messageOf(cause)}`, { cause });
  }
}
