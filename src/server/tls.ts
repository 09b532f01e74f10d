import { ServerCredentials } from "@grpc/grpc-js";
import { X509Certificate } from "node:crypto";
import { readFile } from "node:fs/promises";
import { createSecureContext } from "node:tls";
import type { Source } from "../config/reloading.js";
import { messageOf } from "../core/errors.js";

export interface TlsFiles {
  readonly cert: string;
  readonly key: string;
  /** With this, a client needs a certificate that it signed. */
  readonly clientCa?: string | undefined;
}

export function tlsSource({ cert, key, clientCa }: TlsFiles): Source<ServerCredentials> {
  return {
    name: "TLS certificate",
    paths: () => (clientCa === undefined ? [cert, key] : [cert, key, clientCa]),
    async load() {
      const [chain, secret] = await Promise.all([readFile(cert), readFile(key)]);
      check(`${cert} and ${key} are not a PEM certificate and its key`, () => {
        new X509Certificate(chain);
        createSecureContext({ cert: chain, key: secret });
      });
      const roots = clientCa === undefined ? null : await readFile(clientCa);
      if (roots) check(`${clientCa!} is not a PEM certificate`, () => new X509Certificate(roots));
      return ServerCredentials.createSsl(roots, [{ cert_chain: chain, private_key: secret }], roots !== null);
    },
  };
}

function check(complaint: string, parse: () => unknown): void {
  try {
    parse();
  } catch (cause) {
    throw new Error(`${complaint}: ${messageOf(cause)}`, { cause });
  }
}
