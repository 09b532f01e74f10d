// An owner's side of `weir backup` and `weir restore`. Both go one shard and one page at a time. A page that is
// too large for a message, because of one very long log, travels in parts.
import { randomUUID } from "node:crypto";
import { setImmediate as nextTurn } from "node:timers/promises";
import {
  RestoreAction,
  type ReadBackupRequest,
  type ReadBackupResponse,
  type RestorePageRequest,
  type RestorePageResponse,
  type TrackRestoreRequest,
} from "../../generated/weir/v1/admin.js";
import { MAX_PAGE_PART_BYTES, MAX_PAGE_BYTES } from "../core/bounds.js";
import { WeirError } from "../core/errors.js";
import { KeyBytes } from "../core/key-bytes.js";
import { labelFor, RECEIPT } from "../core/label.js";
import type { Shard } from "../core/shard.js";
import type { Moment } from "../core/timeline.js";
import { Page, PageWriter } from "../journal/backup-page.js";
import type { Ledger } from "../journal/ledger.js";
import { inSlices } from "../journal/slices.js";

/** A reader that has gone must not hold its page, or keep the table from shrinking, for ever. */
const IDLE_MS = 60_000;
const MAX_READERS = 16;
/**
 * A restore that has begun and not ended leaves a mark, so that running it again finds no conflict with what it
 * wrote itself. The mark is stored as a receipt with no fields, under this label. No backup holds it.
 */
export const RESTORE_LABEL = labelFor(RECEIPT, 2);
const RESTORE_MARK_MS = 7 * 24 * 3600 * 1000;

const LOST_PLACE = new WeirError(
  "PLACE_LOST",
  "the shard has moved, or the last call was too long ago or went unanswered: start this shard or page again",
);

/** Where one backup stands in one shard. */
interface Reader {
  readonly steps: Generator<void>;
  readonly pages: PageWriter;
  /** What has not been sent of the last page. */
  unsent: Buffer;
  isWalked: boolean;
}

/** What is kept between the calls of a backup or a restore. Each token works once, so a lost reply cannot go unseen. */
class Paused<State> {
  private readonly byToken = new Map<string, { state: State; timer: NodeJS.Timeout }>();

  constructor(private readonly drop: (state: State) => void = () => undefined) {}

  put(state: State): string {
    const [oldest] = this.byToken.keys();
    if (this.byToken.size >= MAX_READERS) this.drop(this.take(oldest!));
    const token = randomUUID();
    this.byToken.set(token, { state, timer: setTimeout(() => this.drop(this.take(token)), IDLE_MS).unref() });
    return token;
  }

  take(token: string): State {
    const paused = this.byToken.get(token);
    if (!paused) throw LOST_PLACE;
    this.byToken.delete(token);
    clearTimeout(paused.timer);
    return paused.state;
  }
}

export class Backups {
  private readonly readers = new Paused<Reader>(({ steps }) => steps.return(undefined));
  private readonly parts = new Paused<Buffer[]>();

  constructor(private readonly ledger: Ledger) {}

  async read({ shard: id, token }: ReadBackupRequest): Promise<ReadBackupResponse> {
    const reader = token === "" ? this.newReader(id) : this.readers.take(token);
    let entries = 0;
    if (reader.unsent.length === 0) {
      await inSlices(fill(reader), this.pause);
      ({ entries } = reader.pages);
      reader.unsent = reader.pages.take(this.ledger.now());
      // A backup shows nothing that a crash could still undo.
      await this.ledger.committed();
    }
    const part = reader.unsent.subarray(0, MAX_PAGE_PART_BYTES);
    reader.unsent = reader.unsent.subarray(part.length);
    const continued = reader.unsent.length > 0;
    return { part, continued, entries, token: continued || !reader.isWalked ? this.readers.put(reader) : "" };
  }

  async restore({
    shard: id,
    part,
    continued,
    token,
    action,
  }: RestorePageRequest): Promise<RestorePageResponse> {
    const { ledger } = this;
    const parts = [...(token === "" ? [] : this.parts.take(token)), Buffer.from(part)];
    if (parts.length * MAX_PAGE_PART_BYTES > MAX_PAGE_BYTES) {
      throw new WeirError(
        "INVALID_FIELD",
        `a page may have up to ${MAX_PAGE_BYTES / MAX_PAGE_PART_BYTES} parts`,
      );
    }
    const counts = { live: 0, existing: 0, written: 0 };
    if (continued) return { ...counts, token: this.parts.put(parts) };

    const page = new Page(id);
    const visit = (exists: boolean, copy: () => void): void => {
      counts.live++;
      if (exists) counts.existing++;
      const isNew = action === RestoreAction.RESTORE_ACTION_ADD && !exists;
      if (!isNew && action !== RestoreAction.RESTORE_ACTION_OVERWRITE) return;
      copy();
      counts.written++;
    };
    try {
      await inSlices(page.read(Buffer.concat(parts)), this.pause);
      await inSlices(page.walk(ledger.shards[id]!, ledger.now, visit), this.pause);
    } finally {
      page.release();
      await ledger.committed();
    }
    return { ...counts, token: "" };
  }

  private readonly pause = (): Promise<void> => nextTurn().then(() => this.ledger.checkServing());

  private newReader(id: number): Reader {
    const { now, shards } = this.ledger;
    const pages = new PageWriter(shards[id]!);
    const steps = shards[id]!.walk(now, (entry) => {
      if (entry.label !== RESTORE_LABEL) pages.add(entry, now());
    });
    return { steps, pages, unsent: Buffer.alloc(0), isWalked: false };
  }
}

/** Says whether a restore of a backup was under way, and may change that. */
export function trackRestore(
  shard: Shard,
  { backupId, underWay }: TrackRestoreRequest,
  now: Moment,
): boolean {
  const key = new KeyBytes().encode({ namespace: "", key: backupId });
  const mark = shard.value.open(key, RESTORE_LABEL, now);
  const { isLive } = mark;
  if (underWay === false) shard.remove(mark);
  if (underWay === true) {
    shard.claimRoom(key);
    mark.begin(mark.now, false, RESTORE_MARK_MS, 0);
    shard.save(mark);
  }
  return isLive;
}

function* fill(reader: Reader): Generator<void> {
  while (!reader.pages.isFull && !(reader.isWalked = reader.steps.next().done === true)) yield;
}
