import { credentials, type ChannelCredentials } from "@grpc/grpc-js";
import { X509Certificate } from "node:crypto";
import { readFile } from "node:fs/promises";
import { createSecureContext } from "node:tls";
import type { Source } from "../config/reloading.js";
import { readKeyPair, type KeyPair } from "../transport/tls.js";
import type { Member } from "./roster.js";

export interface PeerTlsFiles {
  readonly serverCert: string;
  /** What this node presents when it dials another. */
  readonly cert: string;
  readonly key: string;
}

export interface PeerTls extends KeyPair {
  /** The server's own certificate, without its chain. */
  readonly certificate: string;
}

export function peerTlsSource({ serverCert, cert, key }: PeerTlsFiles): Source<PeerTls> {
  return {
    name: "peer certificate",
    paths: () => [serverCert, cert, key],
    load: async () => ({
      ...(await readKeyPair(cert, key)),
      certificate: new X509Certificate(await readFile(serverCert)).toString(),
    }),
  };
}

/**
 * Trusts only the certificate that the member put in the roster. That needs no authority, and no name for
 * the address that it advertises, which is often a pod's.
 */
export function credentialsFor({ certificate }: Member, own: PeerTls | undefined): ChannelCredentials {
  if (!own) return credentials.createInsecure();
  const { cert, key } = own;
  const fingerprint256 = certificate && new X509Certificate(certificate).fingerprint256;
  const context = createSecureContext({ cert, key, ca: certificate, allowPartialTrustChain: true });
  return credentials.createFromSecureContext(context, {
    checkServerIdentity: (_host, presented) =>
      presented.fingerprint256 === fingerprint256 ? undefined : new Error("it has another certificate"),
  });
}
