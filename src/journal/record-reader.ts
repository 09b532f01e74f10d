import { Bytes } from "../core/bytes.js";

/** Reads the fields of a group's records. Each read throws a RangeError if the field is cut or out of range. */
export class RecordReader {
  readonly bytes: Bytes;
  private at = 0;

  constructor(group: Uint8Array) {
    this.bytes = new Bytes(group);
  }

  get remaining(): number {
    return this.bytes.array.length - this.at;
  }

  varint(least: number, most: number): number {
    const { view } = this.bytes;
    let byte = view.getUint8(this.at++);
    let value = byte & 0x7f;
    for (let scale = 128; byte >= 0x80; scale *= 128) {
      byte = view.getUint8(this.at++);
      value += (byte & 0x7f) * scale;
    }
    return this.within(value, least, most);
  }

  float(least: number, most: number): number {
    const value = this.bytes.view.getFloat64(this.skip(8), true);
    return this.within(Number.isInteger(value) ? value : NaN, least, most);
  }

  text(most: number): string {
    const start = this.skip(this.varint(0, most));
    return Buffer.from(this.bytes.array.subarray(start, this.at)).toString();
  }

  /** Passes over `length` bytes, and returns where they start. */
  skip(length: number): number {
    this.at += this.within(length, 0, this.remaining);
    return this.at - length;
  }

  within(value: number, least: number, most: number): number {
    if (value >= least && value <= most) return value;
    throw new RangeError(`${value}, at byte ${this.at} of a group, is not from ${least} to ${most}`);
  }
}
