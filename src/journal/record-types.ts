import type { Header } from "../core/stored-log.js";

/** The version of the records and of the files that hold them. docs/journal-format.md describes both. */
export const FORMAT_VERSION = 2;

// A record is its type's byte and then these fields. Times are f64; other numbers are varints.
// A `key` is a shard, a length and that many bytes. A `log` is a label and a key.
// A `header` is a clock (plus BOOKED), stampedAt and basis. A `text` is a length and that many bytes.

/** key: adds to its log as the group's last TERMS say */
export const ADD = 1;
/** The same, on a log that is emptied first. */
export const ADD_FIRST = 2;
/** log, time, amount */
export const TAKE_BACK = 3;
/** label, key */
export const REMOVE = 4;
/** time: the elapsed time, last in every group */
export const CLOCK = 7;
/** First in its group. Until SNAPSHOT_END, every live log gets a STATE, among the ordinary records. */
export const SNAPSHOT_BEGIN = 8;
export const SNAPSHOT_END = 9;
/** log, amount */
export const TAKE_BACK_NEWEST = 11;
/** label, time, amount, header, and if booked how far ahead: what the ADDs after it have in common */
export const TERMS = 12;
/** log, time (newest), header, sum, runs, age of the oldest; then step and amount for each run */
export const STATE = 13;
/** shard, label, window, time (floor), text (policy), wanted window, time (when it is shortened) */
export const RETENTION = 14;
/** text (boot id), time (of the boot), steps; then time and offset for each */
export const ANCHOR = 15;
/** label, key, and a value's body as `StoredValue` lays it out */
export const VALUE = 16;

// Format 1 had these instead. Its header has no clock, and its retention ends with the policy.
export const STATE_1 = 5;
export const RETENTION_1 = 6;
export const TERMS_1 = 10;

export interface Terms extends Header {
  readonly label: number;
  readonly time: number;
  readonly amount: number;
  readonly aheadMs: number;
}
