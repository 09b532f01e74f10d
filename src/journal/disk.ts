import fs from "node:fs";
import { mkdir, open, readdir, readFile, stat, unlink } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";

/** The one directory that a file journal uses. Names are relative to it. */
export interface Disk {
  pathOf(name: string): string;
  list(): Promise<{ name: string; bytes: number }[]>;
  read(name: string): Promise<Buffer>;
  /** Opens a file for appending, and creates it if need be. */
  open(name: string): DiskFile;
  remove(name: string): Promise<void>;
  /** Makes creations and removals durable. */
  syncDirectory(): Promise<void>;
}

export interface DiskFile {
  /** Hands all the bytes to the operating system, or throws having handed over only a part. */
  append(parts: readonly Uint8Array[]): void;
  truncate(length: number): void;
  sync(): Promise<void>;
  close(): void;
}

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
    open: (name) => fileOf(fs.openSync(pathOf(name), "a", 0o600)),
    remove: (name) => unlink(pathOf(name)),
    async syncDirectory() {
      const handle = await open(directory, "r");
      await handle.sync().finally(() => handle.close());
    },
  };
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
    truncate: (length) => fs.ftruncateSync(fd, length),
    sync: () => fdatasync(fd),
    close: () => fs.closeSync(fd),
  };
}
