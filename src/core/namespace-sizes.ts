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

/**
 * The bytes that each namespace has in one table. Callers make up namespaces, so this is a count-min sketch
 * of fixed size: a namespace adds to one cell in each of two rows, and the lesser cell is its estimate.
 */
export class NamespaceSizes {
  private cells: Float64Array | undefined;
  private total = 0;

  add(hash: number, bytes: number): void {
    const cells = (this.cells ??= new Float64Array(2 * ROW));
    cells[firstCell(hash)]! += bytes;
    cells[secondCell(hash)]! += bytes;
    this.total += bytes;
  }

  /** The part of all these tables' bytes that a namespace has, from 0 to 1. It is never too low. */
  static shareOf(hash: number, tables: Iterable<NamespaceSizes>): number {
    let [first, second, all] = [0, 0, 0];
    for (const { cells, total } of tables) {
      first += cells?.[firstCell(hash)] ?? 0;
      second += cells?.[secondCell(hash)] ?? 0;
      all += total;
    }
    return all === 0 ? 0 : Math.min(first, second) / all;
  }
}

function firstCell(hash: number): number {
  return hash >>> (32 - ROW_BITS);
}

function secondCell(hash: number): number {
  return ROW + ((hash >>> (32 - 2 * ROW_BITS)) & (ROW - 1));
}
