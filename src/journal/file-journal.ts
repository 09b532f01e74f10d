import type { Logger } from "pino";
import { messageOf, WeirError } from "../core/errors.js";
import { createWhole, type Disk, type DiskFile } from "./disk.js";
import type { Journal } from "./journal.js";
import { FORMAT_VERSION } from "./record-types.js";
import { recover } from "./recover.js";
import { frameHeader, nameOf, SEGMENT_HEADER, SYNCED_FILE, syncedFile, type Segment } from "./segment.js";

export type Fsync = "second" | "always";

/** Recovery reads a segment whole. */
const SEGMENT_BYTES = 32 * 1024 * 1024;
const SYNC_INTERVAL_MS = 1000;
const PROBE = { name: "room-probe", bytes: 64 * 1024 };

/** A journal in one directory. A group has reached the operating system before its append resolves. */
export class FileJournal implements Journal {
  freeBytes = Infinity;
  private segments: Segment[] = [];
  /** The files with writes that may not be on disk. The last is the one being appended to. */
  private files: DiskFile[] = [];
  private syncedFile: DiskFile | undefined;
  private hasNewFile = true;
  /** Whether the last segment is of this format. A file holds only one, so an older Weir stops at its header. */
  private canExtend = false;
  private synced = 0;
  private syncing = Promise.resolve();
  private snapshotStart = 0;
  private failure: Error | undefined;
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly disk: Disk,
    private readonly fsync: Fsync,
    private readonly logger: Logger,
  ) {}

  get bytes(): number {
    return this.end - (this.segments[0]?.start ?? 0);
  }

  async open(apply: (group: Uint8Array) => void): Promise<void> {
    await this.checkForRoom();
    const { segments, version, synced } = await recover(this.disk, apply, this.logger);
    this.segments = segments;
    if (synced === undefined) {
      await createWhole(this.disk, SYNCED_FILE, syncedFile(0));
      await this.disk.syncDirectory();
    }
    this.syncedFile = this.disk.open(SYNCED_FILE, "overwrite");
    // The process before this one may have been killed with any of these unsynced.
    for (const segment of this.segments) this.files.push(this.disk.open(nameOf(segment)));
    this.canExtend = version === FORMAT_VERSION;
    await Promise.all([this.sync(), this.measureRoom()]);
    const keepUp = (): unknown => Promise.allSettled([this.sync(), this.measureRoom()]);
    this.timer = setInterval(keepUp, SYNC_INTERVAL_MS).unref();
  }

  async append(group: Uint8Array, beginsSnapshot: boolean): Promise<void> {
    const mostBytes = beginsSnapshot ? SEGMENT_HEADER.length : SEGMENT_BYTES;
    if (!this.canExtend || this.segments.at(-1)!.bytes > mostBytes) this.startSegment();
    if (beginsSnapshot) this.snapshotStart = this.segments.at(-1)!.start;
    this.write([frameHeader(group, this.synced), group]);
    if (this.fsync === "second") return;
    await this.sync().catch(() => {
      throw new WeirError("OUTCOME_UNKNOWN", "the journal was written but not synced; the call may count");
    });
  }

  async dropBeforeSnapshot(): Promise<void> {
    await this.sync();
    while (this.segments[0]!.start < this.snapshotStart) {
      await this.disk.remove(nameOf(this.segments[0]!));
      // One at a time, so that a power loss leaves no gap.
      await this.disk.syncDirectory();
      this.segments.shift();
    }
    await this.measureRoom();
  }

  async close(): Promise<void> {
    clearInterval(this.timer);
    try {
      if (this.syncedFile && !this.failure) {
        await this.sync();
        await this.syncedFile.sync();
      }
    } catch (error) {
      this.logger.error({ err: error }, "could not sync the journal on closing it");
    }
    await this.syncing.catch(() => undefined);
    for (const file of this.files.splice(0)) file.close();
    this.syncedFile?.close();
    this.syncedFile = undefined;
  }

  private get end(): number {
    const last = this.segments.at(-1);
    return last ? last.start + last.bytes : 0;
  }

  /** A replay is long, so a full disk should be found first. */
  private async checkForRoom(): Promise<void> {
    const file = this.disk.open(PROBE.name);
    try {
      file.append([new Uint8Array(PROBE.bytes)]);
    } catch (cause) {
      const why = `there is no room to write in ${this.disk.pathOf("")} (${messageOf(cause)})`;
      throw new Error(
        `${why}: free some on its disk, or move to another with \`weir salvage\`. No counts are lost.`,
        { cause },
      );
    } finally {
      file.close();
      await this.disk.remove(PROBE.name);
    }
  }

  private async measureRoom(): Promise<void> {
    const { end } = this;
    this.freeBytes = (await this.disk.freeBytes()) - (this.end - end);
  }

  private startSegment(): void {
    if (this.failure) throw this.failure;
    const segment = { start: this.end, bytes: 0 };
    this.files.push(this.disk.open(nameOf(segment)));
    this.segments.push(segment);
    this.hasNewFile = this.canExtend = true;
    this.write([SEGMENT_HEADER]);
  }

  private write(parts: readonly Uint8Array[]): void {
    if (this.failure) throw this.failure;
    const [file, segment] = [this.files.at(-1)!, this.segments.at(-1)!];
    try {
      file.append(parts);
    } catch (error) {
      this.failure = error as Error;
      // Nobody was told of these bytes, and a full disk has no room to move them aside.
      file.truncate(segment.bytes);
      throw error;
    }
    for (const { length } of parts) {
      segment.bytes += length;
      this.freeBytes -= length;
    }
  }

  /** Makes all that is written durable. After one failure, the disk's word is not taken again. */
  private sync(): Promise<void> {
    this.syncing = this.syncing.then(async () => {
      const { end, hasNewFile } = this;
      if (end === this.synced) return;
      const files = [...this.files];
      this.hasNewFile = false;
      try {
        for (const file of files) await file.sync();
        if (hasNewFile) await this.disk.syncDirectory();
        // This needs no sync of its own: after a power loss it may say less, which is still true.
        this.syncedFile!.overwrite(syncedFile(end));
      } catch (error) {
        throw (this.failure = error as Error);
      }
      for (const file of this.files.splice(0, files.length - 1)) file.close();
      this.synced = end;
    });
    return this.syncing;
  }
}
