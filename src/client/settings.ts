import { Metadata } from "@grpc/grpc-js";
import { quote, WeirError } from "../core/errors.js";
import type { ClientOptions, Decision } from "./api.js";
import { fallbackOf, type Fallback } from "./failures.js";
import { keyRequest } from "./requests.js";
import { tlsOf, type Tls } from "./tls.js";

/** The longest that one of Node's timers can wait. */
const MAX_TIMEOUT_MS = 2 ** 31 - 1;

/** A client's arguments, checked at once: a mistake found later would pass for an outage. */
export interface Settings {
  readonly addresses: readonly string[];
  readonly tls: Tls | undefined;
  readonly metadata: Metadata;
  readonly namespace: string;
  readonly timeoutMs: number;
  readonly fallback: Fallback<Decision> | undefined;
  readonly maxPendingCalls: number;
}

export function settingsOf(address: string | readonly string[], options: ClientOptions): Settings {
  const { tls, token, timeoutMs = 2000, onOutage = "reject", maxPendingCalls = 100_000 } = options;
  const addresses = [address].flat().map(checkAddress);
  if (addresses.length === 0) throw invalid("give at least one address");
  if (!(maxPendingCalls >= 1)) throw invalid(`maxPendingCalls is ${maxPendingCalls}, and must be at least 1`);
  return {
    addresses,
    tls: tls ? tlsOf(tls === true ? {} : tls) : undefined,
    metadata: metadataOf(token),
    namespace: keyRequest({ key: "any", namespace: options.namespace }, "").namespace,
    timeoutMs: checkTimeout(timeoutMs),
    fallback: fallbackOf(onOutage),
    maxPendingCalls,
  };
}

export function checkTimeout(ms: number): number {
  if (Number.isFinite(ms) && ms > 0 && ms <= MAX_TIMEOUT_MS) return ms;
  throw invalid(`timeoutMs is ${ms}, and must be a number above 0 and up to ${MAX_TIMEOUT_MS}`);
}

function checkAddress(address: unknown): string {
  const text = String(address).trim();
  if (/^[^\s/@?#,]+:\d+$/.test(text) && URL.canParse(`tcp://${text}`)) return text;
  throw invalid(`the address ${quote(text)} is not HOST:PORT, such as 127.0.0.1:50051 or [::1]:50051`);
}

function metadataOf(token: string | undefined): Metadata {
  const metadata = new Metadata();
  if (token === undefined) return metadata;
  if (!/^\s*[!-~]+\s*$/.test(token)) throw invalid("the token must be visible ASCII with no spaces");
  metadata.set("authorization", `Bearer ${token.trim()}`);
  return metadata;
}

function invalid(message: string): WeirError {
  return new WeirError("INVALID_FIELD", message);
}
