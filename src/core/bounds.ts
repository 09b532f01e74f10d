/** Every bound that a caller can meet. docs/errors.md says what happens past each. */

export const MAX_KEY_BYTES = 1024;
/** Of a namespace, a policy, a tier, a rule's name or a request id. */
export const MAX_NAME_BYTES = 128;
/** Of a limit, a cost, a count or a timestamp. */
export const MAX_AMOUNT = 1e15;
/** Of a timestamp in seconds. This is the year 5138, and in milliseconds 1973, so more is a mistake of unit. */
export const MAX_SECONDS = 1e11;
export const MAX_WINDOW_MS = 366 * 24 * 3600 * 1000;
/** Of all that one log retains: sums stay exact in a double. */
export const MAX_TOTAL = Number.MAX_SAFE_INTEGER;
/** Of one request or tier. Every check judges all of them. */
export const MAX_RULES = 100;
/** Of the durations in one rule's lock-out. */
export const MAX_LOCKOUT_STEPS = 16;
/** How far ahead a request may be booked. */
export const MAX_WAIT_MS = 3600 * 1000;
/** Of the different times for which one bucket has bookings. */
export const MAX_BUCKET_BOOKINGS = 1000;
/** Of an override's reason. */
export const MAX_REASON_BYTES = 1024;
/** How long a receipt outlives its request's booking and lease. */
export const RECEIPT_MS = 10 * 60 * 1000;
/** Of the counts in one series, and in all the series of one reply. */
export const MAX_SERIES_POINTS = 24 * 3600;
export const MAX_REPLY_POINTS = 400_000;
/** Of the entries that Inspect or TopKeys lists. */
export const MAX_LISTED = 1000;

export const MAX_BATCH_ITEMS = 10_000;
export const MAX_MESSAGE_BYTES = 4 * 1024 * 1024;
/** Of the tags and lengths in one message: over three times what the fullest batch has. */
export const MAX_MESSAGE_FIELDS = 600_000;
/** Of the large messages that a process is reading, or has read and not yet run. */
export const MAX_INCOMING_BYTES = 48 * 1024 * 1024;
/** Of the large messages that wait, unread, for room among those. */
export const MAX_WAITING_MESSAGES = 512;
/** Of the batches that a process has run and whose replies their callers have not yet read. */
export const MAX_OUTGOING_BYTES = 32 * 1024 * 1024;
export const MAX_CALLS_PER_CONNECTION = 512;
export const MAX_CONNECTIONS = 10_000;
/** Of one page of a backup, and of each of the parts in which it travels. */
export const MAX_PAGE_BYTES = 1024 * 1024 * 1024;
export const MAX_PAGE_PART_BYTES = 1024 * 1024;
/** A stream is not read while this many of its items await their replies. */
export const MAX_UNSENT_ITEMS = 8192;
/** The same for a pipeline, which must go on while a failed node's share of its items waits. */
export const MAX_PIPELINED_ITEMS = 65_536;
/** How long a shard keeps room for its part of an all-or-nothing batch whose verdict does not come. */
export const HOLD_MS = 2000;
/** Of the parts that a shard holds, and again of the checks that wait for them. The largest batch fits. */
export const MAX_HELD_BYTES = 16 * 1024 * 1024;

export const COUNTER_WINDOW_SECONDS = 300;
/** How far a timestamp may lag the newest one, or lead the server's clock. */
export const CLOCK_SLACK_MS = 60_000;
/** How long past its window a limit's log outlives a write on the server's clock. */
export const SERVER_GRACE_MS = 1000;
/** The same for a write on a time line of the caller's own, which may stand still between calls. */
export const STAMPED_GRACE_MS = 3600 * 1000;
/** How long history outlives a window that was shortened or taken away, in case that was a mistake. */
export const SHORTENED_GRACE_MS = 3600 * 1000;
