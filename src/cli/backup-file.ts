// A backup is a header and then frames. Numbers are little-endian.
//
//   header   | WEIRBKUP | version, u32 | id, 16 bytes | when it began, f64 |
//   frame    | shard, u8 | length, u32 | checksum, u32 | a page of that shard |
//
// The last frame is empty, and its shard is END. Each checksum is the CRC-32 of the whole file up to the end of
// its frame, checksums aside, so a frame that is missing or out of place is found too.
import { randomBytes } from "node:crypto";
import { open, rename, rm, stat, type FileHandle } from "node:fs/promises";
import { dirname } from "node:path";
import { crc32 } from "node:zlib";
import { MAX_PAGE_BYTES } from "../core/bounds.js";
import { FORMAT_VERSION } from "../journal/record-types.js";

const MAGIC = Buffer.from("WEIRBKUP");
const VERSION_AT = 8;
const ID_AT = 12;
const TIME_AT = 28;
const HEADER_BYTES = 36;
const CHECKSUM_AT = 5;
const FRAME_BYTES = 9;
const END = 0xff;

/** A place in a file, with the checksum of all that is before it. */
interface Mark {
  readonly at: number;
  readonly checksum: number;
}

/** Writes beside its path, and takes that name only once all of it is on disk. */
export class BackupWriter {
  mark: Mark = { at: 0, checksum: 0 };

  private constructor(
    private readonly path: string,
    readonly draftPath: string,
    private readonly file: FileHandle,
  ) {}

  static async create(path: string, nowMs: number): Promise<BackupWriter> {
    // A rename would replace a device such as /dev/stdout, and would fail on a directory only at the very end.
    if ((await stat(path).catch(() => undefined))?.isFile() === false) {
      throw new Error(`${path} is not a regular file`);
    }
    const draftPath = `${path}.${randomBytes(4).toString("hex")}.partial`;
    const writer = new BackupWriter(path, draftPath, await open(draftPath, "wx", 0o600));
    const header = Buffer.concat([MAGIC], HEADER_BYTES);
    header.writeUInt32LE(FORMAT_VERSION, VERSION_AT);
    randomBytes(TIME_AT - ID_AT).copy(header, ID_AT);
    header.writeDoubleLE(nowMs, TIME_AT);
    await writer.write(header, crc32(header));
    return writer;
  }

  add(shard: number, page: Buffer): Promise<void> {
    const frame = Buffer.concat([Buffer.alloc(FRAME_BYTES), page]);
    frame.writeUInt8(shard);
    frame.writeUInt32LE(page.length, 1);
    const checksum = checksumOf(frame, page, this.mark);
    frame.writeUInt32LE(checksum, CHECKSUM_AT);
    return this.write(frame, checksum);
  }

  async finish(): Promise<void> {
    await this.add(END, Buffer.alloc(0));
    await this.file.truncate(this.mark.at); // `mark` may have been moved back.
    await this.file.sync();
    await this.file.close();
    await rename(this.draftPath, this.path);
    const directory = await open(dirname(this.path));
    await directory.sync().finally(() => directory.close());
  }

  async discard(): Promise<void> {
    await this.file.close();
    await rm(this.draftPath, { force: true });
  }

  private async write(bytes: Buffer, checksum: number): Promise<void> {
    const { at } = this.mark;
    for (let done = 0; done < bytes.length;) {
      done += (await this.file.write(bytes, done, bytes.length - done, at + done)).bytesWritten;
    }
    this.mark = { at: at + bytes.length, checksum };
  }
}

export class BackupReader {
  private constructor(
    private readonly path: string,
    private readonly file: FileHandle,
    readonly bytes: number,
    private readonly header: Buffer,
  ) {}

  static async open(path: string): Promise<BackupReader> {
    const file = await open(path);
    const stats = await file.stat();
    const header = Buffer.alloc(HEADER_BYTES);
    if (stats.isFile()) await file.read(header, 0, HEADER_BYTES, 0);
    const version = header.readUInt32LE(VERSION_AT);
    if (header.subarray(0, MAGIC.length).equals(MAGIC) && version <= FORMAT_VERSION) {
      return new BackupReader(path, file, stats.size, header);
    }
    await file.close();
    if (!header.subarray(0, MAGIC.length).equals(MAGIC)) {
      throw new Error(`${path} is not a file that weir backup wrote`);
    }
    throw new Error(
      `${path} has format ${version}, and this Weir reads up to ${FORMAT_VERSION}: use a later one`,
    );
  }

  get id(): string {
    return this.header.toString("hex", ID_AT, TIME_AT);
  }

  get takenAtMs(): number {
    return this.header.readDoubleLE(TIME_AT);
  }

  /** Throws at the first sign of damage. `end` is how much of the file has been read. */
  async *pages(): AsyncGenerator<{ shard: number; page: Buffer; end: number }> {
    for (let mark = { at: HEADER_BYTES, checksum: crc32(this.header) }; ;) {
      const frame = await this.read(mark.at, FRAME_BYTES);
      const page = await this.read(mark.at + FRAME_BYTES, frame.readUInt32LE(1));
      const checksum = checksumOf(frame, page, mark);
      if (checksum !== frame.readUInt32LE(CHECKSUM_AT)) {
        throw this.damaged(`a checksum fails at byte ${mark.at}`);
      }
      mark = { at: mark.at + FRAME_BYTES + page.length, checksum };
      if (frame[0] !== END) yield { shard: frame[0]!, page, end: mark.at };
      else if (mark.at === this.bytes) return;
      else throw this.damaged(`it should end at byte ${mark.at}`);
    }
  }

  damaged(cause: string): Error {
    return new Error(`${this.path} is damaged: ${cause}`);
  }

  close(): Promise<void> {
    return this.file.close();
  }

  private async read(at: number, length: number): Promise<Buffer> {
    if (length > MAX_PAGE_BYTES || at + length > this.bytes) {
      throw this.damaged(`it is cut short after byte ${at}`);
    }
    return (await this.file.read(Buffer.alloc(length), 0, length, at)).buffer;
  }
}

function checksumOf(frame: Buffer, page: Buffer, before: Mark): number {
  const checksum = crc32(frame.subarray(0, CHECKSUM_AT), before.checksum);
  // For an empty buffer, some versions of zlib give 0 and not the checksum so far.
  return page.length === 0 ? checksum : crc32(page, checksum);
}
