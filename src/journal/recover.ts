import { setImmediate as nextTurn } from "node:timers/promises";
import type { Logger } from "pino";
import { messageOf } from "../core/errors.js";
import type { Disk } from "./disk.js";
import { UnusableJournal } from "./journal.js";
import { FORMAT_VERSION } from "./record-types.js";
import {
  frameAt,
  frameEnd,
  framesFrom,
  nameOf,
  SEGMENT_HEADER,
  segmentsIn,
  versionOf,
  type Segment,
} from "./segment.js";
import { inSlices } from "./slices.js";

const SECTOR_BYTES = 512;
const PROGRESS_INTERVAL_MS = 1000;

/** Replays a directory's segments and trims a torn tail. Returns the segments that are left. */
export async function recover(
  disk: Disk,
  apply: (group: Uint8Array) => void,
  logger: Logger,
): Promise<Segment[]> {
  const segments = segmentsIn(await disk.list());
  const totalBytes = segments.reduce((sum, { bytes }) => sum + bytes, 0);
  let reportAt = performance.now() + PROGRESS_INTERVAL_MS;

  for (const [index, segment] of segments.entries()) {
    const path = disk.pathOf(nameOf(segment));
    const content = await disk.read(nameOf(segment));
    let good = hasKnownHeader(content, path) ? SEGMENT_HEADER.length : 0;

    const applyFrames = function* (): Generator<void> {
      for (let frame; good > 0 && (frame = frameAt(content, good)); good = frame.end) {
        try {
          if (frame.group.length > 0) apply(frame.group);
        } catch (error) {
          throw damaged(path, `the records at byte ${good} make no sense (${messageOf(error)})`);
        }
        yield;
      }
    };
    await inSlices(applyFrames(), () => {
      if (performance.now() > reportAt) {
        reportAt += PROGRESS_INTERVAL_MS;
        const percent = Math.floor((100 * (segment.start - segments[0]!.start + good)) / totalBytes);
        logger.info({ percent, totalBytes }, "replaying the journal");
      }
      return nextTurn();
    });

    const later = segments.slice(index + 1);
    const hasGap = later.length > 0 && later[0]!.start !== segment.start + content.length;
    if (good > 0 && good === content.length && !hasGap) continue;

    if (!(await isTornTail(disk, segment, content, good, later))) {
      throw damaged(
        path,
        good === content.length && hasGap
          ? "it is cut short, or the file after it is missing"
          : `the bytes from ${good} on fail their checksum`,
      );
    }
    const droppedBytes = later.reduce((sum, { bytes }) => sum + bytes, content.length - good);
    await trim(disk, segment, good, later);
    logger.warn(
      { file: path, atByte: good, droppedBytes },
      "trimmed a torn write from the end of the journal",
    );
    return segments.slice(0, good > 0 ? index + 1 : index);
  }
  return segments;
}

function hasKnownHeader(content: Buffer, path: string): boolean {
  const version = versionOf(content);
  if (version !== undefined && version > FORMAT_VERSION) {
    throw new UnusableJournal(
      `${path} is in journal format ${version}, and this Weir reads up to ${FORMAT_VERSION}. ` +
        "Run the newer Weir that wrote it. Nothing was changed.",
    );
  }
  return version !== undefined && version > 0;
}

/**
 * Whether a crash explains the bad bytes at `at`. A crash cuts the last write short, and a power loss
 * can also leave zeroed sectors with good frames after them, but only in what had not been synced.
 */
async function isTornTail(
  disk: Disk,
  segment: Segment,
  content: Buffer,
  at: number,
  later: readonly Segment[],
): Promise<boolean> {
  let hasLaterFrames = false;
  for (const next of [segment, ...later]) {
    const frames = next === segment ? framesFrom(content, at) : framesFrom(await disk.read(nameOf(next)), 0);
    for (const { synced } of frames) {
      if (synced > segment.start + at) return false;
      hasLaterFrames = true;
    }
  }
  const end = at === 0 ? SEGMENT_HEADER.length : frameEnd(content, at);
  return end > content.length || hasZeroedSector(content, at, end) || (at > 0 && !hasLaterFrames);
}

function hasZeroedSector(content: Buffer, from: number, to: number): boolean {
  for (let start = from; start < to;) {
    const end = start - (start % SECTOR_BYTES) + SECTOR_BYTES;
    if (content.subarray(start, end).every((byte) => byte === 0)) return true;
    start = end;
  }
  return false;
}

/** Newest first, so that a crash on the way leaves a shorter torn tail. */
async function trim(disk: Disk, segment: Segment, length: number, later: readonly Segment[]): Promise<void> {
  for (const dropped of [...later.toReversed(), ...(length === 0 ? [segment] : [])]) {
    await disk.remove(nameOf(dropped));
    await disk.syncDirectory();
  }
  if (length === 0) return;
  const file = disk.open(nameOf(segment));
  try {
    file.truncate(length);
  } finally {
    file.close();
  }
  segment.bytes = length;
}

function damaged(path: string, how: string): UnusableJournal {
  return new UnusableJournal(
    `${path} is damaged: ${how}. Restore the data directory from a backup, or move it aside to start ` +
      "with no counts. Nothing was changed.",
  );
}
