/**
 * A cell keeps only the low 16, 32 or 53 bits of a number. That is enough to tell how far the number
 * lies below a known one, as long as the distance fits in those bits.
 */

/** In bytes. */
export type Width = 2 | 4 | 8;

const MODULUS = 2 ** 53;

export function widthFor(distance: number): Width {
  return distance <= 0xffff ? 2 : distance <= 0xffff_ffff ? 4 : 8;
}

export function writeCell(view: DataView, at: number, width: Width, value: number): void {
  if (width === 2) view.setUint16(at, value, true);
  else if (width === 4) view.setUint32(at, value, true);
  else view.setFloat64(at, value, true);
}

export function readCell(view: DataView, at: number, width: Width): number {
  if (width === 2) return view.getUint16(at, true);
  return width === 4 ? view.getUint32(at, true) : view.getFloat64(at, true);
}

/** How far the cell's number lies below `known`. */
export function distanceTo(known: number, view: DataView, at: number, width: Width): number {
  // `| 0` changes no low bit, and keeps the commonest case out of floating point.
  if (width === 2) return ((known | 0) - view.getUint16(at, true)) & 0xffff;
  if (width === 4) return (known - view.getUint32(at, true)) >>> 0;
  return wrappingSum(known, -view.getFloat64(at, true));
}

/** `value + change`, modulo 2^53, without a step that a double would round. */
export function wrappingSum(value: number, change: number): number {
  if (value >= MODULUS - change) return value - (MODULUS - change);
  return value + change < 0 ? value + change + MODULUS : value + change;
}
