// A label tells apart the entries that one key has. Stored records depend on these numbers.
//
//   | kind, 12 bits | name, 36 bits |
//
// An odd name is the counter's (1) or a policy's. An even one is twice an inline rule's window or period.
import { MAX_WINDOW_MS } from "./bounds.js";

// Stored as logs.
/** The counter has this kind too. */
export const SLIDING = 0;
export const CONCURRENCY = 1;
// Stored as values.
export const BUCKET = 2;
export const CALENDAR = 3;
/** An inline rule's lock-out has this plus the kind of its rule. */
export const LOCKOUT = 4;
export const RECEIPT = 8;
export const OVERRIDE = 9;

export const KIND_COUNT = 10;
const KIND_UNIT = 2 ** 36;

export const COUNTER_LABEL = 1;
export const MAX_LABEL = labelFor(KIND_COUNT - 1, 2 * MAX_WINDOW_MS);

export function labelFor(kind: number, name: number): number {
  return kind === SLIDING ? name : kind * KIND_UNIT + name;
}

export function kindIn(label: number): number {
  return Math.floor(label / KIND_UNIT);
}

export function nameIn(label: number): number {
  return label - kindIn(label) * KIND_UNIT;
}

export function isInline(label: number): boolean {
  return (label & 1) === 0;
}

export function isLog(label: number): boolean {
  return label < BUCKET * KIND_UNIT;
}
