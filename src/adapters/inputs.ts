import { createHash } from "node:crypto";
import { invalid } from "../api/field-checks.js";
import type { WeirClient } from "../client/weir-client.js";
import { MAX_AMOUNT, MAX_WINDOW_MS } from "../core/bounds.js";

// The libraries accept more than Weir does. These convert what has a meaning in Weir, and reject the rest.

/** It is not tested with `instanceof`, because `import` and `require` each load their own class. */
export function clientOf(option: string, value: unknown): WeirClient {
  const client = value as Partial<WeirClient> | null | undefined;
  if (typeof client?.allowAll === "function") return client as WeirClient;
  throw invalid(`${option} must be a WeirClient`);
}

export function nameOf(option: string, value: unknown): string {
  if (typeof value === "string" && value !== "") return value;
  throw invalid(
    `${option} is required, and must be a string: it keeps this limiter's counts apart from others`,
  );
}

/** The libraries only compare a count with the limit, so a fraction, a negative or Infinity is a limit too. */
export function limitOf(option: string, value: unknown): number {
  const limit = Math.floor(Number(value));
  if (Number.isNaN(limit)) throw invalid(`${option} must be a number`);
  return Math.min(Math.max(limit, 0), MAX_AMOUNT);
}

export function durationOf(option: string, ms: unknown): number {
  const rounded = Math.round(Number(ms));
  if (rounded >= 1 && rounded <= MAX_WINDOW_MS) return rounded;
  throw invalid(`${option} must be from 1 ms to 366 days, since Weir keeps nothing for ever`);
}

/**
 * The text itself if Weir takes it, or else its digest. An error would not do: where the library fails open,
 * a caller could pass the limit by sending a long key.
 */
export function fitted(value: unknown, maxBytes: number): string {
  const text = String(value);
  if (text !== "" && Buffer.byteLength(text) <= maxBytes && text.isWellFormed()) return text;
  return `sha256:${createHash("sha256").update(text, "utf16le").digest("hex")}`;
}
