import { Bytes } from "./bytes.js";
import { quote, WeirError } from "./errors.js";
import { TableSizes, type Account } from "./namespace-sizes.js";

const MIN_PAGE_BYTES = 1024;
export const MAX_PAGE_BYTES = 64 * 1024;

/** Below this part of the cap, nothing is refused. */
const OPEN_TO_ALL = 7 / 8;

/** What memory is wanted for. Restored state is never refused: the cap is checked once it is all in. */
export type Purpose = "new key" | "growth" | "restore";

/**
 * The part of the cap at which a namespace stops, given its share of what is in use. A flood of new keys
 * leaves known keys room to grow, and a namespace leaves room for both to any that is under a quarter its size.
 */
function ceilingFor(purpose: Purpose, share: number): number {
  return 1 - Math.sqrt(share) / (purpose === "growth" ? 16 : 8);
}

/** Under a namespace's own cap too, a flood of new keys leaves known keys room to grow. */
function hasRoomIn({ bytes, maxBytes = Infinity }: Account, length: number, purpose: Purpose): boolean {
  return bytes + length <= maxBytes * (purpose === "growth" ? 1 : OPEN_TO_ALL);
}

/** The memory that a process's shards share, against one cap for all and any that namespaces have of their own. */
export class Memory {
  usedBytes = 0;
  /** Each table puts its own here for as long as it lives. */
  readonly tables = new TableSizes();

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
    for (const account of this.tables.accounts.values()) {
      if (!hasRoomIn(account, account.bytes / 16, "new key")) return true;
    }
    return !this.hasRoomForAll(MAX_PAGE_BYTES);
  }

  hasRoomForAll(length: number): boolean {
    return this.usedBytes + length <= this.maxBytes * OPEN_TO_ALL;
  }

  /** Throws unless the namespace with this hash may have a block of `blockBytes`, which may take a new page. */
  checkRoom(blockBytes: number, purpose: Purpose, namespace: number): void {
    if (purpose === "restore") return;
    const { accounts } = this.tables;
    const account = accounts.size === 0 ? undefined : accounts.get(namespace);
    if (account && !hasRoomIn(account, blockBytes, purpose)) {
      throw new WeirError(
        "MEMORY_FULL",
        `this write needs more memory, and namespace ${quote(account.name)} has ${account.bytes} of its ` +
          `max_memory's ${account.maxBytes!} bytes in use on this node` +
          (purpose === "growth" ? "" : "; the last eighth is kept for known keys"),
      );
    }
    const length = Math.max(blockBytes, this.pageBytes);
    if (this.hasRoomForAll(length)) return;
    const share = this.tables.shareOf(namespace);
    if (this.usedBytes + length <= this.maxBytes * ceilingFor(purpose, share)) return;
    throw new WeirError(
      "MEMORY_FULL",
      `this write needs more memory, and ${this.usedBytes} of --max-memory's ${this.maxBytes} bytes are in ` +
        `use, about ${Math.round(100 * share)}% of them by its namespace; the rest is kept for known keys ` +
        "and smaller namespaces",
    );
  }

  /** The bytes may hold anything. */
  take(length: number): Bytes {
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
