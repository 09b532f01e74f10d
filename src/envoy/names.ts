// How domains and descriptors become namespaces and keys. Stored usage depends on it: it cannot change.
import { createHash } from "node:crypto";
import { MAX_KEY_BYTES, MAX_NAME_BYTES } from "../core/bounds.js";

/** Of a name that is too long, in UTF-16 units: with the hash, it fits a namespace. */
const KEPT_LENGTH = 24;

export function namespaceOf(domain: string): string {
  return fitted(`envoy:${escape(domain, IN_VALUE)}`, MAX_NAME_BYTES);
}

/** Adds `key=value`, or a key alone, to a list with commas. No two lists of entries give the same text. */
export function withEntry(list: string, key: string, value: string | undefined): string {
  const entry =
    value === undefined ? escape(key, IN_KEY) : `${escape(key, IN_KEY)}=${escape(value, IN_VALUE)}`;
  return list === "" ? entry : `${list},${entry}`;
}

export function keyOf(list: string): string {
  return fitted(list, MAX_KEY_BYTES);
}

const IN_KEY = /[%,=]/;
const IN_VALUE = /[%,]/;

function escape(text: string, special: RegExp): string {
  return special.test(text) ? text.replace(new RegExp(special, "g"), encodeURIComponent) : text;
}

/** Escaped text never holds "%#", so a hashed name is unlike any other. */
function fitted(text: string, mostBytes: number): string {
  if (text.length * 3 <= mostBytes || Buffer.byteLength(text) <= mostBytes) return text;
  return `${text.slice(0, KEPT_LENGTH).toWellFormed()}%#${createHash("sha256").update(text).digest("base64url")}`;
}
