/** The version of the records and of the files that hold them. docs/journal-format.md describes both. */
export const FORMAT_VERSION = 1;

// A record is its type's byte and then these fields. `time` and `floor` are f64; other numbers are varints.
// A `key` is a shard, a length and that many bytes. A `log` is a label and a key.

/** key: adds to its log as the group's last TERMS say */
export const ADD = 1;
/** The same, on a log that is emptied first. */
export const ADD_FIRST = 2;
/** log, time, amount */
export const TAKE_BACK = 3;
/** log */
export const REMOVE = 4;
/** log, time (newest), stampedAt, basis, sum, runs, age of the oldest; then step and amount for each run */
export const STATE = 5;
/** shard, label, window, floor, the policy's length and bytes */
export const RETENTION = 6;
/** time: the owner's clock, last in every group */
export const CLOCK = 7;
/** First in its group. Until SNAPSHOT_END, every live log gets a STATE, among the ordinary records. */
export const SNAPSHOT_BEGIN = 8;
export const SNAPSHOT_END = 9;
/** label, time, amount, stampedAt, basis: what the ADDs after it have in common, as most in a group do */
export const TERMS = 10;
/** log, amount */
export const TAKE_BACK_NEWEST = 11;

export interface Terms {
  readonly label: number;
  readonly time: number;
  readonly amount: number;
  readonly stampedAt: number;
  readonly basis: number;
}
