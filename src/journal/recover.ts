import { setImmediate as nextTurn } from "node:timers/promises";
import type { Logger } from "pino";
import { messageOf } from "../core/errors.js";
import { createWhole, type Disk } from "./disk.js";
import { UnusableJournal, WAYS_OUT } from "./journal.js";
import {
  frameAt,
  frameEnd,
  framesFrom,
  nameOf,
  readSynced,
  SEGMENT_HEADER,
  segmentsIn,
  SYNCED_FILE,
  versionOf,
  type Segment,
} from "./segment.js";
import { inSlices } from "./slices.js";

const SECTOR_BYTES = 512;
const PROGRESS_INTERVAL_MS = 1000;

export interface Recovered {
  readonly segments: Segment[];
  /** The format of the last of them; zero if that is not known. */
  readonly version: number;
  /** What the `synced` file says. A new directory has none, and nor has one of format 1. */
  readonly synced: number | undefined;
}

/** Replays a directory's segments, and moves a torn tail aside. Damage throws, with nothing changed. */
export async function recover(
  disk: Disk,
  apply: (group: Uint8Array) => void,
  logger: Logger,
): Promise<Recovered> {
  const segments = segmentsIn(await disk.list());
  const synced = await readSynced(disk);
  if (synced === "damaged") throw damaged(disk.pathOf(SYNCED_FILE), "it fails its checksum");
  let [version, newestVersion] = [0, 0];
  const totalBytes = segments.reduce((sum, { bytes }) => sum + bytes, 0);
  let reportAt = performance.now() + PROGRESS_INTERVAL_MS;

  for (const [index, segment] of segments.entries()) {
    const path = disk.pathOf(nameOf(segment));
    const content = await disk.read(nameOf(segment));
    version = versionOf(content, path);
    newestVersion = Math.max(newestVersion, version);
    let good = version > 0 ? SEGMENT_HEADER.length : 0;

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

    // Format 1 has no file to say, and only its oldest header is taken to have been synced, if it is all there.
    // A later format has lost the file, so that none of its bytes can be written off as torn.
    const byFormat1 = segments[0]!.start + Number(content.length >= SEGMENT_HEADER.length);
    const knownSynced = synced ?? (newestVersion > 1 ? Infinity : byFormat1);
    if (segment.start + good < knownSynced || !(await isTornTail(disk, segment, content, good, later))) {
      throw damaged(
        path,
        good === content.length && hasGap
          ? "it is cut short, or the file after it is missing"
          : `the bytes from ${good} on fail their checksum`,
      );
    }
    const droppedBytes = later.reduce((sum, { bytes }) => sum + bytes, content.length - good);
    const movedTo = await trim(disk, segment, content, good, later);
    logger.warn(
      { file: path, atByte: good, droppedBytes, movedTo },
      "trimmed a torn write from the end of the journal",
    );
    return { segments: segments.slice(0, good > 0 ? index + 1 : index), version, synced };
  }
  const last = segments.at(-1);
  const missingBytes = (synced ?? 0) - (last ? last.start + last.bytes : 0);
  if (missingBytes > 0) {
    throw last
      ? damaged(disk.pathOf(nameOf(last)), `${missingBytes} synced bytes are missing after its end`)
      : damaged(disk.pathOf(""), "it had journal files, and they are gone");
  }
  return { segments, version, synced };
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

/**
 * Moves all after `length` into other files, and returns their paths. It takes the newest first, so that
 * a crash on the way leaves a shorter torn tail.
 */
async function trim(
  disk: Disk,
  segment: Segment,
  content: Buffer,
  length: number,
  later: readonly Segment[],
): Promise<string[]> {
  const names: string[] = [];
  const nameFor = (position: number): string => (names[names.length] = `trimmed-${position}-${Date.now()}`);
  for (const dropped of [...later.toReversed(), ...(length === 0 ? [segment] : [])]) {
    const name = nameOf(dropped);
    await (dropped.bytes === 0 ? disk.remove(name) : disk.rename(name, nameFor(dropped.start)));
    await disk.syncDirectory();
  }
  if (length > 0 && length < content.length) {
    await createWhole(disk, nameFor(segment.start + length), content.subarray(length));
    await disk.syncDirectory();
    const file = disk.open(nameOf(segment));
    try {
      file.truncate((segment.bytes = length));
    } finally {
      file.close();
    }
  }
  return names.map((name) => disk.pathOf(name));
}

function damaged(path: string, how: string): UnusableJournal {
  return new UnusableJournal(`${path} is damaged: ${how}. ${WAYS_OUT}`);
}
