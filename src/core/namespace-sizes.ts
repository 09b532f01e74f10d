import { KeyBytes } from "./key-bytes.js";
import { SEED_0 } from "./keyed-hash.js";

const ROW_BITS = 13;
const ROW = 1 << ROW_BITS;

/** Of the namespace in a key's bytes, which start at `at`. */
export function namespaceHash(view: DataView, at: number): number {
  let hash = SEED_0;
  for (let index = view.getUint8(at); index > 0; index--) {
    hash = Math.imul(hash ^ (hash >>> 15) ^ view.getUint8(at + index), 0x9e3779b1);
  }
  return Math.imul(hash ^ (hash >>> 15), 0x85ebca6b);
}

/** A namespace that the operator has named, and the bytes that it has in all of a process's tables. */
export interface Account {
  readonly name: string;
  readonly maxBytes: number | undefined;
  bytes: number;
}

/** One table's part of an account. */
interface Part {
  readonly account: Account;
  bytes: number;
}

/**
 * The bytes that each namespace has in one table. Callers make up namespaces, so this is a count-min sketch
 * of fixed size: a namespace adds to one cell in each of two rows, and the lesser cell is its estimate. That
 * is never too low, and is too high only if other namespaces share both cells.
 *
 * A namespace with an account is also counted by itself, so what others add cannot touch it. An account that
 * is opened over keys that are already there starts from the estimate.
 */
export class NamespaceSizes {
  total = 0;
  private cells: Float64Array | undefined;
  private parts = new Map<number, Part>();

  add(hash: number, bytes: number): void {
    const cells = (this.cells ??= new Float64Array(2 * ROW));
    cells[firstCell(hash)]! += bytes;
    cells[secondCell(hash)]! += bytes;
    this.total += bytes;
    const part = this.parts.size === 0 ? undefined : this.parts.get(hash);
    if (!part) return;
    // Neither is too low, so an account that started too high comes right as the others' keys leave.
    const counted = Math.min(part.bytes + bytes, this.estimate(hash));
    part.account.bytes += counted - part.bytes;
    part.bytes = counted;
  }

  estimate(hash: number): number {
    const { cells } = this;
    return cells ? Math.min(cells[firstCell(hash)]!, cells[secondCell(hash)]!) : 0;
  }

  /** Moves this table's bytes out of the accounts that had them, and into these. */
  countIn(accounts: ReadonlyMap<number, Account>): void {
    const before = this.parts;
    for (const { account, bytes } of before.values()) account.bytes -= bytes;
    this.parts = new Map();
    for (const [hash, account] of accounts) {
      const bytes = before.get(hash)?.bytes ?? this.estimate(hash);
      account.bytes += bytes;
      this.parts.set(hash, { account, bytes });
    }
  }
}

/** The sizes of all of a process's tables. */
export class TableSizes {
  /** By the hash of the namespace. */
  accounts: ReadonlyMap<number, Account> = new Map();
  private readonly tables = new Set<NamespaceSizes>();

  add(table: NamespaceSizes): void {
    this.tables.add(table);
    table.countIn(this.accounts);
  }

  delete(table: NamespaceSizes): void {
    this.tables.delete(table);
    table.countIn(new Map());
  }

  /** From now on, these namespaces have accounts, and no others do. */
  openAccounts(namespaces: readonly Omit<Account, "bytes">[]): void {
    const key = new KeyBytes();
    this.accounts = new Map(
      namespaces.map(({ name, maxBytes }) => [
        namespaceHash(key.encode({ namespace: name, key: "" }).bytes.view, 0),
        { name, maxBytes, bytes: 0 },
      ]),
    );
    for (const table of this.tables) table.countIn(this.accounts);
  }

  /** The part of all the bytes that a namespace has, from 0 to 1. It is never too low. */
  shareOf(hash: number): number {
    let [own, all] = [0, 0];
    for (const table of this.tables) {
      own += table.estimate(hash);
      all += table.total;
    }
    return all === 0 ? 0 : own / all;
  }
}

function firstCell(hash: number): number {
  return hash >>> (32 - ROW_BITS);
}

function secondCell(hash: number): number {
  return ROW + ((hash >>> (32 - 2 * ROW_BITS)) & (ROW - 1));
}
