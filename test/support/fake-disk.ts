import type { Disk, DiskFile } from "../../src/journal/disk.js";
import type { Random } from "./random.js";

interface File {
  parts: Buffer[];
  syncedBytes: number;
  /** What is on the disk, if an overwrite has not been synced. */
  overwritten?: Buffer;
}

const SECTOR = 512;
const contentOf = (file: File) => (file.parts = [Buffer.concat(file.parts)])[0]!;

/** A directory in memory that knows what has been synced, and can fail or lose power at any step. */
export class FakeDisk implements Disk {
  /** Called before each step that changes the disk. It may throw, to fail that step. */
  beforeStep: (step: string) => void = () => undefined;
  /** Appends fail with ENOSPC once the files fill this. */
  capacity = Infinity;
  private readonly files = new Map<string, File>();
  private durable = new Map<string, File>();

  constructor(contents: Record<string, Buffer> = {}) {
    for (const [name, content] of Object.entries(contents)) {
      this.files.set(name, { parts: [content], syncedBytes: content.length });
    }
    this.durable = new Map(this.files);
  }

  /** What the next process would see after `kill -9`. */
  contents() {
    return Object.fromEntries([...this.files].map(([name, file]) => [name, contentOf(file)]));
  }

  /** What it might see after a power loss: any unsynced sector, length, creation or removal may be lost. */
  afterPowerLoss(random: Random) {
    const contents: Record<string, Buffer> = {};
    for (const [name, file] of new Map([...this.durable, ...this.files])) {
      if (!(this.durable.has(name) && this.files.has(name)) && random.chance(0.5)) continue;
      const written = file.overwritten && random.chance(0.5) ? file.overwritten : contentOf(file);
      const length = random.chance(0.5)
        ? written.length
        : file.syncedBytes + random.below(written.length - file.syncedBytes + 1);
      const content = Buffer.from(written.subarray(0, length));
      for (let at = file.syncedBytes; at < length; at += SECTOR - (at % SECTOR)) {
        if (random.chance(0.2)) content.fill(0, at, Math.min(length, at + SECTOR - (at % SECTOR)));
      }
      contents[name] = content;
    }
    return new FakeDisk(contents);
  }

  pathOf = (name: string) => `fake/${name}`;
  list = async () => Object.entries(this.contents()).map(([name, { length }]) => ({ name, bytes: length }));
  read = async (name: string) => contentOf(this.files.get(name)!);

  open(name: string): DiskFile {
    this.beforeStep("open");
    const file = this.files.get(name) ?? { parts: [], syncedBytes: 0 };
    this.files.set(name, file);
    return {
      append: (parts) => {
        const bytes = Buffer.concat(parts);
        file.parts.push(bytes.subarray(0, bytes.length >> 1));
        this.beforeStep("append");
        if (this.capacity < Infinity && this.usedBytes + bytes.length / 2 > this.capacity) {
          throw Object.assign(new Error("no space left on device"), { code: "ENOSPC" });
        }
        file.parts.push(bytes.subarray(bytes.length >> 1));
      },
      overwrite: (bytes) => {
        this.beforeStep("overwrite");
        file.overwritten ??= contentOf(file);
        file.parts = [Buffer.from(bytes)];
      },
      truncate: (length) => {
        this.beforeStep("truncate");
        file.parts = [contentOf(file).subarray(0, length)];
        file.syncedBytes = Math.min(file.syncedBytes, length);
      },
      sync: async () => {
        const length = file.parts.reduce((sum, part) => sum + part.length, 0);
        await new Promise(setImmediate);
        this.beforeStep("sync");
        file.syncedBytes = length;
        delete file.overwritten;
      },
      close: () => undefined,
    };
  }

  get usedBytes() {
    return [...this.files.values()].flatMap(({ parts }) => parts).reduce((sum, part) => sum + part.length, 0);
  }

  freeBytes = async () => this.capacity - this.usedBytes;

  async rename(from: string, to: string) {
    this.beforeStep("rename");
    this.files.set(to, this.files.get(from)!);
    this.files.delete(from);
  }

  async remove(name: string) {
    this.beforeStep("remove");
    this.files.delete(name);
  }

  async syncDirectory() {
    this.beforeStep("sync the directory");
    this.durable = new Map(this.files);
  }
}
