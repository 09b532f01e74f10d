/** Memory outside the JavaScript heap, seen both as numbers and as bytes. */
export class Bytes {
  readonly view: DataView;

  constructor(readonly array: Uint8Array) {
    this.view = new DataView(array.buffer, array.byteOffset, array.byteLength);
  }

  static zeroed(length: number): Bytes {
    return new Bytes(Buffer.alloc(length));
  }

  /** Copies `length` bytes from `from` here to `to` in `target`. The ranges must not overlap. */
  copy(from: number, length: number, target: Bytes, to: number): void {
    if (length > 192) return target.array.set(this.array.subarray(from, from + length), to);
    // Below that, making the subarray costs more than the loop.
    let done = 0;
    for (; done + 4 <= length; done += 4) {
      target.view.setInt32(to + done, this.view.getInt32(from + done, true), true);
    }
    for (; done < length; done++) target.view.setUint8(to + done, this.view.getUint8(from + done));
  }
}

/** Writes a whole number of up to 53 bits, seven to a byte, and returns where it ends. */
export function writeVarint(value: number, target: Uint8Array, at: number): number {
  const low = value | 0;
  if (value <= 0x7fff_ffff) return writeVarint32(low, target, at);
  // Bit operations see only the low 32 bits, so 28 of those go first.
  target[at] = low | 0x80;
  target[at + 1] = (low >> 7) | 0x80;
  target[at + 2] = (low >> 14) | 0x80;
  target[at + 3] = (low >> 21) | 0x80;
  return writeVarint32((value / 2 ** 28) | 0, target, at + 4);
}

function writeVarint32(value: number, target: Uint8Array, start: number): number {
  let at = start;
  let rest = value;
  for (; rest > 0x7f; rest >>>= 7) target[at++] = rest | 0x80;
  target[at] = rest;
  return at + 1;
}

/** Writes UTF-8, and returns its length. Short ASCII is copied in less time than a native call takes. */
export function writeText(text: string, target: Buffer, at: number): number {
  const { length } = text;
  if (length > 40) return target.write(text, at);
  for (let done = 0; done < length; done++) {
    const code = text.charCodeAt(done);
    if (code > 0x7f) return target.write(text, at);
    target[at + done] = code;
  }
  return length;
}
