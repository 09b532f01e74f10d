/**
 * Where groups of records are kept, in order. A group is kept whole or not at all. Once `open` or
 * `append` has failed, the only thing left to do with a journal is to close it.
 */
export interface Journal {
  /** The size of what is kept, which is what `open` would have to read. */
  readonly bytes: number;

  /** How many more bytes there is room for, as far as it knows. */
  readonly freeBytes: number;

  /** Once it is open: how long ago its last group was committed, by a clock that is not this machine's. */
  readonly ageMs?: number | undefined;

  /** Passes every committed group to `apply`, oldest first. Appends may follow. */
  open(apply: (group: Uint8Array) => void): Promise<void>;

  /**
   * Commits one group; there is never a second append under way. A rejection with OUTCOME_UNKNOWN says
   * that the group may yet be found. Any other says that it will not.
   */
  append(group: Uint8Array, beginsSnapshot: boolean): Promise<void>;

  /** The snapshot that began last is complete, so the groups before it can go. Appends go on meanwhile. */
  dropBeforeSnapshot(): Promise<void>;

  close(): Promise<void>;
}

/** Keeps nothing. */
export const NO_JOURNAL: Journal = {
  bytes: 0,
  freeBytes: Infinity,
  open: () => Promise.resolve(),
  append: () => Promise.resolve(),
  dropBeforeSnapshot: () => Promise.resolve(),
  close: () => Promise.resolve(),
};

export const WAYS_OUT =
  "Restore a backup, or run `weir salvage DIR NEW_DIR` to copy what is readable from a data directory, or " +
  "move it aside to start with no counts. Nothing was changed.";

/** What is stored cannot be used, and trying again will not help. The message says what to do. */
export class UnusableJournal extends Error {
  override readonly name = "UnusableJournal";
}
