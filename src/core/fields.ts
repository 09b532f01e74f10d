// The fields of a stored value. A number is a varint, and a text is its length and its UTF-8. A list has a
// count and then, for each item, a tag and whatever that calls for.
import { Bytes, writeText, writeVarint } from "./bytes.js";

export type Item = string | number | boolean | undefined;

/** Each of these is its own tag, by its place here. */
const CONSTANTS: readonly Item[] = [undefined, false, true, ""];
const TEXT = 4;
const NUMBER = 5;
/** A tag from here on is a small number, plus this. */
const SMALL = 6;

const MAX_NUMBER_BYTES = 8;

export class FieldWriter {
  private buffer = Buffer.alloc(1024);
  bytes = new Bytes(this.buffer);
  length = 0;

  restart(length: number): this {
    this.length = length;
    return this;
  }

  /** A whole number that is not negative. */
  number(value: number): this {
    this.makeRoom(MAX_NUMBER_BYTES);
    this.length = writeVarint(value, this.buffer, this.length);
    return this;
  }

  /** A whole number, with its sign in the lowest bit. */
  signed(value: number): this {
    return this.number(value < 0 ? 1 - 2 * value : 2 * value);
  }

  text(text: string): this {
    this.number(Buffer.byteLength(text)).makeRoom(3 * text.length);
    this.length += writeText(text, this.buffer, this.length);
    return this;
  }

  list(items: readonly Item[]): this {
    this.number(items.length);
    for (const item of items) {
      if (typeof item === "number") {
        if (item < 0x80 - SMALL) this.number(SMALL + item);
        else this.number(NUMBER).number(item);
      } else if (typeof item === "string" && item !== "") {
        this.number(TEXT).text(item);
      } else {
        this.number(item === undefined ? 0 : item === "" ? 3 : item ? 2 : 1);
      }
    }
    return this;
  }

  private makeRoom(needed: number): void {
    if (this.length + needed <= this.buffer.length) return;
    this.buffer = Buffer.concat([this.buffer], 2 * (this.length + needed));
    this.bytes = new Bytes(this.buffer);
  }
}

/** Past the end, every field reads as zero or empty. */
export class FieldReader {
  private view: DataView = new DataView(new ArrayBuffer(0));
  private at = 0;
  private end = 0;

  aim(view: DataView, at: number, end: number): this {
    this.view = view;
    this.at = at;
    this.end = end;
    return this;
  }

  get hasMore(): boolean {
    return this.at < this.end;
  }

  number(): number {
    const { view, end } = this;
    let { at } = this;
    let value = 0;
    for (let scale = 1, byte = 0x80; byte >= 0x80 && at < end; scale *= 128) {
      byte = view.getUint8(at++);
      value += (byte & 0x7f) * scale;
    }
    this.at = at;
    return value;
  }

  signed(): number {
    const value = this.number();
    return value % 2 === 0 ? value / 2 : (1 - value) / 2;
  }

  text(): string {
    const length = Math.min(this.number(), this.end - this.at);
    this.at += length;
    return Buffer.from(this.view.buffer, this.view.byteOffset + this.at - length, length).toString();
  }

  list(): Item[] {
    return Array.from({ length: Math.min(this.number(), this.end - this.at) }, () => {
      const tag = this.number();
      if (tag >= SMALL) return tag - SMALL;
      return tag === NUMBER ? this.number() : tag === TEXT ? this.text() : CONSTANTS[tag];
    });
  }
}
