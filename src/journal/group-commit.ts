import { messageOf, WeirError } from "../core/errors.js";
import type { Journal } from "./journal.js";
import type { RecordWriter } from "./record-writer.js";

type Waiting = PromiseWithResolvers<void>;

/**
 * Commits whatever was recorded in one turn of the event loop, or during the last append, as one group.
 * After a failure memory is ahead of the journal, so nothing more is committed.
 */
export class GroupCommit {
  private next: Waiting | undefined;
  private last = Promise.resolve();
  private isAppending = false;
  private failure: WeirError | undefined;
  private onGroupStart: (() => void) | undefined;
  private beginsSnapshot = false;

  constructor(
    private readonly records: RecordWriter,
    private readonly journal: Journal,
    private readonly elapsedMs: () => number,
    private readonly onFailure: (cause: unknown) => void,
  ) {}

  /** Settles once everything recorded so far is committed. */
  committed(): Promise<void> {
    if (this.failure) return Promise.reject(this.failure);
    return this.records.isEmpty ? this.last : this.nextGroup();
  }

  /** Calls `write` at the start of a group, and tells the journal that this group begins a snapshot. */
  async beginSnapshot(write: () => void): Promise<void> {
    if (this.records.isEmpty) {
      this.beginsSnapshot = true;
      return write();
    }
    this.onGroupStart = write;
    await this.committed();
  }

  private nextGroup(): Promise<void> {
    if (!this.next) {
      this.next = Promise.withResolvers();
      this.next.promise.catch(() => undefined); // `onFailure` reports it, whether or not anybody waits.
      if (!this.isAppending) this.appendSoon();
    }
    return this.next.promise;
  }

  private appendSoon(): void {
    setImmediate(() => void this.append());
  }

  private async append(): Promise<void> {
    const waiting = this.next!;
    const { beginsSnapshot, onGroupStart } = this;
    const group = this.records.take(this.elapsedMs());
    this.next = this.onGroupStart = undefined;
    this.last = waiting.promise;
    this.isAppending = true;
    this.beginsSnapshot = onGroupStart !== undefined;
    onGroupStart?.();
    try {
      await this.journal.append(group, beginsSnapshot);
    } catch (cause) {
      return this.fail(waiting, cause);
    }
    this.isAppending = false;
    waiting.resolve();
    if (this.hasNext()) this.appendSoon();
  }

  private hasNext(): boolean {
    return this.next !== undefined;
  }

  private fail(waiting: Waiting, cause: unknown): void {
    const code = (cause as NodeJS.ErrnoException).code;
    // A system error's message holds a path, which is for the log and not for callers.
    const why = typeof code === "string" ? code : messageOf(cause);
    this.failure = new WeirError(
      "JOURNAL_FAILED",
      `the journal cannot be written (${why}); nothing was applied`,
    );
    waiting.reject(cause instanceof WeirError && cause.reason === "OUTCOME_UNKNOWN" ? cause : this.failure);
    this.next?.reject(this.failure);
    this.onFailure(cause);
  }
}
