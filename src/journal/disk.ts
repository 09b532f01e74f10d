import fs from "node:fs";
import { mkdir, open, readdir, readFile, rename, stat, statfs, unlink } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";

/** The one directory that a file journal uses. Names are relative to it. */
export interface Disk {
  pathOf(name: string): string;
  list(): Promise<{ name: string; bytes: number }[]>;
  read(name: string): Promise<Buffer>;
  /** Opens a file for appending, and creates it if need be; or opens one that exists, to `overwrite` it. */
  open(name: string, purpose?: "overwrite"): DiskFile;
  rename(from: string, to: string): Promise<void>;
  remove(name: string): Promise<void>;
  /** Makes creations, renamings and removals durable. */
  syncDirectory(): Promise<void>;
  freeBytes(): Promise<number>;
}

export interface DiskFile {
  /** Hands all the bytes to the operating system, or throws having handed over only a part. */
  append(parts: readonly Uint8Array[]): void;
  /** Replaces the file's first bytes. */
  overwrite(bytes: Uint8Array): void;
  truncate(length: number): void;
  sync(): Promise<void>;
  close(): void;
}

const DRAFT = "draft";
const fdatasync = promisify(fs.fdatasync);

/** Creates the directory if need be. Only its owner can read what goes into it. */
export async function openDisk(directory: string): Promise<Disk> {
  await mkdir(directory, { recursive: true, mode: 0o700 });
  const pathOf = (name: string): string => join(directory, name);
  return {
    pathOf,
    async list() {
      const files = (await readdir(directory, { withFileTypes: true })).filter((entry) => entry.isFile());
      return Promise.all(files.map(async ({ name }) => ({ name, bytes: (await stat(pathOf(name))).size })));
    },
    read: (name) => readFile(pathOf(name)),
    open: (name, purpose) => fileOf(fs.openSync(pathOf(name), purpose ? "r+" : "a", 0o600)),
    rename: (from, to) => rename(pathOf(from), pathOf(to)),
    remove: (name) => unlink(pathOf(name)),
    async syncDirectory() {
      const handle = await open(directory, "r");
      await handle.sync().finally(() => handle.close());
    },
    async freeBytes() {
      const { blocks, bavail, bsize } = await statfs(directory);
      return blocks === 0 ? Infinity : bavail * bsize; // Some file systems have no size.
    },
  };
}

/** Makes a file that is never seen in part. It is durable once the directory is synced. */
export async function createWhole(disk: Disk, name: string, content: Uint8Array): Promise<void> {
  const file = disk.open(DRAFT);
  try {
    file.truncate(0);
    file.append([content]);
    await file.sync();
  } finally {
    file.close();
  }
  await disk.rename(DRAFT, name);
}

function fileOf(fd: number): DiskFile {
  return {
    // Synchronous on purpose: every reply waits for this write anyway, and it only reaches the page
    // cache, in less time than a trip through the thread pool takes.
    append(parts) {
      const written = fs.writevSync(fd, parts);
      const length = parts.reduce((sum, part) => sum + part.length, 0);
      if (written < length) fs.writeFileSync(fd, Buffer.concat(parts).subarray(written));
    },
    overwrite: (bytes) => void fs.writeSync(fd, bytes, 0, bytes.length, 0),
    truncate: (length) => fs.ftruncateSync(fd, length),
    sync: () => fdatasync(fd),
    close: () => fs.closeSync(fd),
  };
}
