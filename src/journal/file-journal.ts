import type { Logger } from "pino";
import { WeirError } from "../core/errors.js";
import type { Disk, DiskFile } from "./disk.js";
import type { Journal } from "./journal.js";
import { recover } from "./recover.js";
import { frameHeader, nameOf, SEGMENT_HEADER, type Segment } from "./segment.js";

export type Fsync = "second" | "always";

/** Recovery reads a segment whole. */
const SEGMENT_BYTES = 32 * 1024 * 1024;
const SYNC_INTERVAL_MS = 1000;
const PROBE = { name: "room-probe", bytes: 64 * 1024 };

/** A journal in one directory. A group has reached the operating system before its append resolves. */
export class FileJournal implements Journal {
  private segments: Segment[] = [];
  /** The files with writes that may not be on disk. The last is the one being appended to. */
  private files: DiskFile[] = [];
  private hasNewFile = true;
  private hasAppended = false;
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
    this.segments = await recover(this.disk, apply, this.logger);
    // The process before this one may have been killed with any of these unsynced.
    for (const segment of this.segments) this.files.push(this.disk.open(nameOf(segment)));
    if (this.segments.length === 0) this.startSegment();
    await this.sync();
    this.timer = setInterval(() => void this.sync().catch(() => undefined), SYNC_INTERVAL_MS).unref();
  }

  async append(group: Uint8Array, beginsSnapshot: boolean): Promise<void> {
    const { bytes } = this.segments.at(-1)!;
    if (bytes > (beginsSnapshot ? SEGMENT_HEADER.length : SEGMENT_BYTES)) this.startSegment();
    if (beginsSnapshot) this.snapshotStart = this.segments.at(-1)!.start;
    this.write([frameHeader(group, this.synced), group]);
    this.hasAppended = true;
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
  }

  async close(): Promise<void> {
    clearInterval(this.timer);
    try {
      if (this.hasAppended && !this.failure) {
        // An empty frame vouches for all before it: damage there will not pass for a torn tail.
        await this.sync();
        await this.append(new Uint8Array(), false);
        await this.sync();
      }
    } catch (error) {
      this.logger.error({ err: error }, "could not sync the journal on closing it");
    }
    await this.syncing.catch(() => undefined);
    for (const file of this.files.splice(0)) file.close();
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
    } finally {
      file.close();
      await this.disk.remove(PROBE.name);
    }
  }

  private startSegment(): void {
    if (this.failure) throw this.failure;
    const segment = { start: this.end, bytes: 0 };
    this.files.push(this.disk.open(nameOf(segment)));
    this.segments.push(segment);
    this.hasNewFile = true;
    this.write([SEGMENT_HEADER]);
  }

  /** What a failed write leaves behind is a torn tail, which the next `open` trims. */
  private write(parts: readonly Uint8Array[]): void {
    if (this.failure) throw this.failure;
    try {
      this.files.at(-1)!.append(parts);
    } catch (error) {
      throw (this.failure = error as Error);
    }
    for (const { length } of parts) this.segments.at(-1)!.bytes += length;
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
      } catch (error) {
        throw (this.failure = error as Error);
      }
      for (const file of this.files.splice(0, files.length - 1)) file.close();
      this.synced = end;
    });
    return this.syncing;
  }
}
