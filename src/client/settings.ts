import { X509Certificate } from "node:crypto";
import { createSecureContext, type SecureContext } from "node:tls";
import { invalid } from "../api/field-checks.js";
import { messageOf, quote } from "../core/errors.js";
import type { CheckOptions, ClientOptions, Decision, TlsOptions } from "./api.js";
import { fallbackOf, type Fallback } from "./failures.js";
import { fieldsOf } from "./fields.js";
import { keyRequest } from "./requests.js";

/** The longest that one of Node's timers can wait. */
const MAX_TIMEOUT_MS = 2 ** 31 - 1;

const CLIENT_OPTIONS = ["namespace", "token", "tls", "timeoutMs", "onOutage", "maxPendingCalls"];
const TLS_OPTIONS = ["ca", "cert", "key", "serverName"];
const CALL_OPTIONS = ["timeoutMs", "onOutage", "signal"];

export interface Address {
  /** As it was given. */
  readonly text: string;
  readonly host: string;
  readonly port: number;
}

export interface Tls {
  readonly context: SecureContext;
  readonly serverName: string | undefined;
}

/** A client's arguments, checked at once: a mistake found later would pass for an outage. */
export interface Settings {
  readonly addresses: readonly Address[];
  readonly tls: Tls | undefined;
  readonly token: string | undefined;
  readonly namespace: string;
  readonly timeoutMs: number | undefined;
  readonly fallback: Fallback<Decision> | undefined;
  readonly maxPendingCalls: number;
}

export function settingsOf(address: string | readonly string[], options: ClientOptions): Settings {
  fieldsOf(options, CLIENT_OPTIONS, "the options");
  const { tls, token, timeoutMs, onOutage = "reject", maxPendingCalls = 100_000 } = options;
  const addresses = [address].flat().map(addressOf);
  if (addresses.length === 0) throw invalid("give at least one address");
  if (!(maxPendingCalls >= 1)) throw invalid(`maxPendingCalls is ${maxPendingCalls}, and must be at least 1`);
  if (token !== undefined && !/^\s*[!-~]+\s*$/.test(token)) {
    throw invalid("the token must be visible ASCII with no spaces");
  }
  checkTimeout(timeoutMs);
  return {
    addresses,
    tls: tls ? tlsOf(tls === true ? {} : tls) : undefined,
    token: token?.trim(),
    namespace: keyRequest({ key: "any", namespace: options.namespace }, "").namespace,
    timeoutMs,
    fallback: fallbackOf(onOutage),
    maxPendingCalls,
  };
}

/** Throws if a call's options are wrong, or its signal has already aborted. */
export function checkCallOptions(options: CheckOptions): void {
  fieldsOf(options, CALL_OPTIONS, "the options");
  checkTimeout(options.timeoutMs);
  options.signal?.throwIfAborted();
}

function checkTimeout(ms: number | undefined): void {
  if (ms === undefined || (Number.isFinite(ms) && ms > 0 && ms <= MAX_TIMEOUT_MS)) return;
  throw invalid(`timeoutMs is ${ms}, and must be a number above 0 and up to ${MAX_TIMEOUT_MS}`);
}

function addressOf(address: unknown): Address {
  const text = String(address).trim();
  const [, host, port] = /^([^\s/@?#,]+):(\d+)$/.exec(text) ?? [];
  if (host !== undefined && URL.canParse(`http://${text}`)) {
    return { text, host: host.replace(/^\[|\]$/g, ""), port: Number(port) };
  }
  throw invalid(`the address ${quote(text)} is not HOST:PORT, such as 127.0.0.1:50051 or [::1]:50051`);
}

function tlsOf(options: TlsOptions): Tls {
  fieldsOf(options, TLS_OPTIONS, "tls");
  const { ca, cert, key, serverName } = options;
  if (serverName !== undefined && (typeof serverName !== "string" || /[^!-~]/.test(serverName))) {
    throw invalid("serverName must be a host's name or address");
  }
  try {
    for (const pem of [ca, cert]) if (pem !== undefined) new X509Certificate(pem);
    if ((cert === undefined) !== (key === undefined)) throw new Error("one of the two is missing");
    // With a partial chain, `ca` may be an intermediate or the server's own certificate.
    return { context: createSecureContext({ ca, cert, key, allowPartialTrustChain: true }), serverName };
  } catch (error) {
    throw invalid(`TLS takes a PEM authority, and a PEM certificate with its key: ${messageOf(error)}`);
  }
}
