import type { Logger } from "pino";
import { MAX_WINDOW_MS } from "../core/bounds.js";
import { COUNTER_LABEL } from "../core/label.js";
import { Memory } from "../core/memory.js";
import { newRetention, type Retention, type Retentions } from "../core/retention.js";
import { ALL_SHARDS } from "../core/shard-of.js";
import { Shard, type Entry } from "../core/shard.js";
import type { StoredLog } from "../core/stored-log.js";
import { AS_STORED } from "../core/timeline.js";
import type { Clock } from "./clock.js";
import type { Disk } from "./disk.js";
import { anchorAt, FORMAT_1_ANCHOR, LONGEST_MS, type Anchor } from "./elapsed-clock.js";
import { FileJournal } from "./file-journal.js";
import { RecordWriter } from "./record-writer.js";
import { Replay } from "./replay.js";
import { framesFrom, nameOf, readSynced, SEGMENT_HEADER, segmentsIn, versionOf } from "./segment.js";

const GROUP_BYTES = 1024 * 1024;
/** Stands for a policy's name that is lost. No policy file is likely to use it. */
const UNNAMED = "\0";

/** A stretch of the journal that could not be read. */
export interface Loss {
  readonly file: string;
  readonly atByte: number;
  bytes: number;
  /** The Unix times of the readable commits on either side, where there are any. */
  afterMs: number | undefined;
  beforeMs: number | undefined;
  /** It may have held keys' whole state, and not only what changed between those times. */
  readonly isInSnapshot: boolean;
}

export interface Salvaged {
  /** The entries that were copied. */
  readonly keys: number;
  /** The entries that were left behind, because their policy's name is lost. */
  readonly unnamedKeys: number;
  readonly losses: readonly Loss[];
  /** False if nothing says how long the journal was, so that more may be missing after its last byte. */
  readonly isEndKnown: boolean;
}

/** Writes all that can be read of one directory's journal into another, as one snapshot. It changes nothing in `from`. */
export async function salvage(from: Disk, to: Disk, clock: Clock, logger: Logger): Promise<Salvaged> {
  const records = new RecordWriter();
  const memory = new Memory(Infinity);
  const shards = ALL_SHARDS.map((id) => new Shard(id, memory, records));
  const replay = new PatchyReplay(shards);
  await replay.read(from);
  const { losses, isEndKnown } = replay;
  const elapsedMs = replay.elapsedMs || LONGEST_MS;
  // With no anchor, no time is taken to have passed, which frees nobody's quota early.
  const hasAnchor = replay.anchor !== FORMAT_1_ANCHOR || replay.hasFormat1;
  const anchor = hasAnchor ? replay.anchor : anchorAt(elapsedMs, clock);

  const counts = { keys: 0, unnamedKeys: 0 };
  const journal = new FileJournal(to, "second", logger);
  try {
    await journal.open(() => undefined);
    for (const shard of shards) replay.retentionOf(shard.retentions, COUNTER_LABEL);
    records.snapshotBegan(anchor, shards);
    const lastCommit = { ...AS_STORED, elapsedMs };
    for (const shard of shards) {
      const copy = (entry: Entry): void => {
        const isNamed = shard.retentions.ofLabel(entry.label)!.policy !== UNNAMED;
        counts[isNamed ? "keys" : "unnamedKeys"]++;
        if (isNamed) records.copy(shard.id, entry);
      };
      for (const steps = shard.walk(() => lastCommit, copy); !steps.next().done;) {
        if (records.length > GROUP_BYTES) await journal.append(records.take(elapsedMs), false);
      }
    }
    records.snapshotEnded();
    await journal.append(records.take(elapsedMs), false);
    await journal.dropBeforeSnapshot(); // There is nothing to drop, but this throws if the sync fails.
  } finally {
    await journal.close();
  }
  const inUnixTime = ({ afterMs, beforeMs, ...loss }: Loss): Loss => ({
    ...loss,
    afterMs: unixOf(afterMs, anchor),
    beforeMs: unixOf(beforeMs, anchor),
  });
  return { ...counts, isEndKnown, losses: losses.map(inUnixTime) };
}

function unixOf(elapsedMs: number | undefined, { steps }: Anchor): number | undefined {
  return elapsedMs && elapsedMs + steps[0]!.offsetMs;
}

/** Applies every group whose checksums hold, and notes what lies between them. Its times are elapsed times. */
class PatchyReplay extends Replay {
  readonly losses: Loss[] = [];
  hasFormat1 = false;
  isEndKnown = false;
  protected override hasBegun = true;
  /** The loss that no readable commit has followed yet. */
  private openLoss: Loss | undefined;

  async read(disk: Disk): Promise<void> {
    const segments = segmentsIn(await disk.list());
    const synced = await readSynced(disk);
    this.isEndKnown = typeof synced === "number";
    const lastEnd = typeof synced === "number" ? synced : 0;
    for (const [index, segment] of segments.entries()) {
      const file = nameOf(segment);
      const content = await disk.read(file);
      if (versionOf(content, disk.pathOf(file)) === 1) this.hasFormat1 = true;
      let at = Math.min(SEGMENT_HEADER.length, content.length);
      for (const { group, start, end } of framesFrom(content, 0)) {
        this.lose(file, at, start);
        if (group.length > 0 && !this.applies(group)) this.lose(file, start, end);
        at = end;
      }
      this.lose(file, at, Math.max(content.length, (segments[index + 1]?.start ?? lastEnd) - segment.start));
    }
    if (segments[0] && segments[0].start > 0 && !this.hasEnded && this.losses.length === 0) {
      const gone = { atByte: 0, bytes: segments[0].start, afterMs: undefined, beforeMs: undefined };
      this.losses.push({ file: `the files before ${nameOf(segments[0])}`, ...gone, isInSnapshot: true });
    }
  }

  /** Labels are given out in order, so all those below a missing one are filled in too. */
  override retentionOf(retentions: Retentions, label: number): Retention {
    for (let missing = COUNTER_LABEL; !retentions.ofLabel(label); missing += 2) {
      if (retentions.ofLabel(missing)) continue;
      retentions.set(newRetention(missing, missing === COUNTER_LABEL ? "" : UNNAMED, MAX_WINDOW_MS));
    }
    return retentions.ofLabel(label)!;
  }

  /** The record that emptied the log is lost. */
  protected override meetOldTime(log: StoredLog): void {
    log.clear();
  }

  private applies(group: Uint8Array): boolean {
    try {
      this.apply(group);
    } catch {
      return false;
    }
    if (this.openLoss) this.openLoss.beforeMs = this.elapsedMs;
    this.openLoss = undefined;
    return true;
  }

  private lose(file: string, atByte: number, end: number): void {
    if (end <= atByte) return;
    if (!this.openLoss) {
      const afterMs = this.elapsedMs || undefined;
      this.openLoss = { file, atByte, bytes: 0, afterMs, beforeMs: undefined, isInSnapshot: !this.hasEnded };
      this.losses.push(this.openLoss);
    }
    this.openLoss.bytes += end - atByte;
  }
}
