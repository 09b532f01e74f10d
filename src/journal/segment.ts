import { crc32 } from "node:zlib";
import type { Disk } from "./disk.js";
import { UnusableJournal } from "./journal.js";
import { FORMAT_VERSION } from "./record-types.js";

// The journal is one run of bytes, cut into files that are each named by the position of their first:
//
//   segment: | "WEIRJRNL" | version u32 | frame ...
//   frame:   | mark u32 | length u32 | synced f64 | group's CRC u32 | header's CRC u32 | group |
//
// `synced` is how much of the journal was known to be on disk when the frame was written. A small file
// of its own says the same of the whole journal, so that it is known even if the journal's end is gone:
//
//   synced:  | position f64 | its CRC u32 |
const MAGIC = Buffer.from("WEIRJRNL");
/** Never part of UTF-8, so no key can pass for a frame. */
const MARK = Buffer.from([0xff, 0x57, 0x52, 0xff]);
/** A version above this is damage. */
const LAST_VERSION = 255;
const LENGTH = 4;
const SYNCED = 8;
const GROUP_CRC = 16;
const HEADER_CRC = 20;
const FRAME_HEADER_BYTES = 24;

export const SEGMENT_HEADER = Buffer.concat([MAGIC, Buffer.from([FORMAT_VERSION, 0, 0, 0])]);

export const SYNCED_FILE = "synced";

export interface Segment {
  readonly start: number;
  bytes: number;
}

export interface Frame {
  readonly group: Buffer;
  readonly synced: number;
  readonly start: number;
  readonly end: number;
}

export function nameOf({ start }: Segment): string {
  return `journal-${String(start).padStart(16, "0")}.log`;
}

/** The segments among a directory's files, oldest first. */
export function segmentsIn(files: readonly { name: string; bytes: number }[]): Segment[] {
  return files
    .filter(({ name }) => /^journal-\d{16}\.log$/.test(name))
    .map(({ name, bytes }) => ({ start: Number(name.slice(8, -4)), bytes }))
    .sort((a, b) => a.start - b.start);
}

/** The format version of a segment, or zero if it has no whole header. Throws if it is too new to read. */
export function versionOf(content: Buffer, path: string): number {
  if (content.length < SEGMENT_HEADER.length || !content.subarray(0, MAGIC.length).equals(MAGIC)) return 0;
  const version = content.readUInt32LE(MAGIC.length);
  if (version <= FORMAT_VERSION) return version;
  if (version > LAST_VERSION) return 0;
  throw new UnusableJournal(
    `${path} is in journal format ${version}, and this Weir reads up to ${FORMAT_VERSION}. ` +
      "Run the newer Weir that wrote it. Nothing was changed.",
  );
}

export function syncedFile(position: number): Buffer {
  const content = Buffer.alloc(12);
  content.writeDoubleLE(position);
  content.writeUInt32LE(crc32(content.subarray(0, 8)), 8);
  return content;
}

/** The position in a directory's `synced` file, if it has one. */
export async function readSynced(disk: Disk): Promise<number | "damaged" | undefined> {
  if (!(await disk.list()).some(({ name }) => name === SYNCED_FILE)) return undefined;
  const content = await disk.read(SYNCED_FILE);
  const position = content.length < 8 ? 0 : content.readDoubleLE();
  return content.equals(syncedFile(position)) ? position : "damaged";
}

export function frameHeader(group: Uint8Array, synced: number): Buffer {
  const header = Buffer.allocUnsafe(FRAME_HEADER_BYTES);
  header.set(MARK);
  header.writeUInt32LE(group.length, LENGTH);
  header.writeDoubleLE(synced, SYNCED);
  header.writeUInt32LE(crc32(group), GROUP_CRC);
  header.writeUInt32LE(crc32(header.subarray(0, HEADER_CRC)), HEADER_CRC);
  return header;
}

/** Where the frame at `at` ends: past the content if it is cut short, or with its header if that is bad. */
export function frameEnd(content: Buffer, at: number): number {
  return at + FRAME_HEADER_BYTES + (hasHeader(content, at) ? content.readUInt32LE(at + LENGTH) : 0);
}

/** The frame at `at`, if it is whole and both checksums hold. */
export function frameAt(content: Buffer, at: number): Frame | undefined {
  if (!hasHeader(content, at)) return undefined;
  const end = at + FRAME_HEADER_BYTES + content.readUInt32LE(at + LENGTH);
  const group = content.subarray(at + FRAME_HEADER_BYTES, end);
  if (end > content.length || crc32(group) !== content.readUInt32LE(at + GROUP_CRC)) return undefined;
  return { group, synced: content.readDoubleLE(at + SYNCED), start: at, end };
}

/** Every good frame from `from` on, whatever lies between them. */
export function* framesFrom(content: Buffer, from: number): Generator<Frame> {
  for (let at = content.indexOf(MARK, from); at >= 0;) {
    const frame = frameAt(content, at);
    if (frame) yield frame;
    at = content.indexOf(MARK, frame?.end ?? at + 1);
  }
}

function hasHeader(content: Buffer, at: number): boolean {
  return (
    at + FRAME_HEADER_BYTES <= content.length &&
    crc32(content.subarray(at, at + HEADER_CRC)) === content.readUInt32LE(at + HEADER_CRC)
  );
}
