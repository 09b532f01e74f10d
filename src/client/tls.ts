import { credentials, type ChannelCredentials, type ChannelOptions } from "@grpc/grpc-js";
import { X509Certificate } from "node:crypto";
import { isIP } from "node:net";
import { checkServerIdentity, createSecureContext, type SecureContext } from "node:tls";
import { messageOf, WeirError } from "../core/errors.js";
import type { TlsOptions } from "./api.js";

export interface Tls {
  readonly context: SecureContext;
  readonly serverName: string | undefined;
}

export function tlsOf({ ca, cert, key, serverName }: TlsOptions): Tls {
  try {
    for (const pem of [ca, cert]) if (pem !== undefined) new X509Certificate(pem);
    if ((cert === undefined) !== (key === undefined)) throw new Error("one of the two is missing");
    // With a partial chain, `ca` may be an intermediate or the server's own certificate.
    return { context: createSecureContext({ ca, cert, key, allowPartialTrustChain: true }), serverName };
  } catch (error) {
    const complaint = "TLS takes a PEM authority, and a PEM certificate with its key";
    throw new WeirError("INVALID_FIELD", `${complaint}: ${messageOf(error)}`);
  }
}

export function securityOf(address: string, tls: Tls | undefined): [ChannelCredentials, ChannelOptions] {
  if (!tls) return [credentials.createInsecure(), {}];
  const name = tls.serverName || address.replace(/^\[|\]?:\d+$/g, "");
  return [
    credentials.createFromSecureContext(tls.context, {
      checkServerIdentity: (_, certificate) => checkServerIdentity(name, certificate),
    }),
    // grpc-js always names a server in the handshake, where an IP address is forbidden.
    { "grpc.ssl_target_name_override": isIP(name) ? "weir.invalid" : name },
  ];
}
