/** Memory outside the JavaScript heap, seen both as numbers and as bytes. */
export class Bytes {
  readonly view: DataView;

  constructor(readonly array: Uint8Array) {
    this.view = new DataView(array.buffer, array.byteOffset, array.byteLength);
  }

  static zeroed(length: number): Bytes {
    return new Bytes(new Uint8Array(length));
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
