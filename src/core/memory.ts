import { Bytes } from "./bytes.js";
import { WeirError } from "./errors.js";

const MIN_PAGE_BYTES = 4 * 1024;
export const MAX_PAGE_BYTES = 64 * 1024;

/** New keys stop at this share of the cap, so that a flood of them leaves known keys room to grow. */
const NEW_KEY_SHARE = 7 / 8;

/** What memory is wanted for. Restored state is never refused: the cap is checked once it is all in. */
export type Purpose = "new key" | "growth" | "restore";

/** The memory that a process's shards share, against one cap. */
export class Memory {
  usedBytes = 0;

  /** Larger pages are quicker to reach, but under a small cap their unused ends would take too much of it. */
  readonly pageBytes: number;
  /** Pages that came back. Each stays resident, and so can be used again, until the next full collection. */
  private readonly spares: WeakRef<Bytes>[] = [];

  constructor(readonly maxBytes: number) {
    const share = 2 ** Math.floor(Math.log2(maxBytes / 4096));
    this.pageBytes = Math.min(Math.max(share, MIN_PAGE_BYTES), MAX_PAGE_BYTES) | 0;
  }

  /** Whether a new key could soon be refused. */
  get isTight(): boolean {
    return !this.hasRoom(MAX_PAGE_BYTES, "new key");
  }

  hasRoom(length: number, purpose: Purpose): boolean {
    const ceiling = purpose === "new key" ? this.maxBytes * NEW_KEY_SHARE : this.maxBytes;
    return purpose === "restore" || this.usedBytes + length <= ceiling;
  }

  /** The bytes may hold anything. */
  take(length: number, purpose: Purpose): Bytes {
    if (!this.hasRoom(length, purpose)) {
      throw new WeirError(
        "MEMORY_FULL",
        `this write needs more memory, and ${this.usedBytes} of --max-memory's ${this.maxBytes} bytes ` +
          "are in use (new keys stop at seven eighths)",
      );
    }
    const bytes = length === this.pageBytes ? this.page() : Bytes.zeroed(length);
    this.usedBytes += length;
    return bytes;
  }

  give(bytes: Bytes): void {
    this.usedBytes -= bytes.array.length;
    if (bytes.array.length === this.pageBytes) this.spares.push(new WeakRef(bytes));
  }

  private page(): Bytes {
    while (this.spares.length > 0) {
      const spare = this.spares.pop()!.deref();
      if (spare) return spare;
    }
    // No other thread sees it. V8 would collect its whole heap for every few megabytes of plain buffers,
    // to no gain and with a stall each time, but it does not count shared ones.
    return new Bytes(Buffer.from(new SharedArrayBuffer(this.pageBytes)));
  }
}
