import { MAX_KEY_BYTES, MAX_NAME_BYTES } from "./bounds.js";
import { Bytes } from "./bytes.js";

export const MAX_KEY_BYTES_LENGTH = 1 + MAX_NAME_BYTES + MAX_KEY_BYTES;

export interface Key {
  readonly namespace: string;
  readonly key: string;
}

/**
 * One namespace and key at a time, as the table and the journal hold them:
 *
 *   | namespace's length, u8 | namespace | key | zeros, to a multiple of four |
 */
export class KeyBytes {
  private readonly buffer = Buffer.alloc(MAX_KEY_BYTES_LENGTH + 4);
  readonly bytes = new Bytes(this.buffer);
  /** Without the zeros. */
  length = 0;

  get paddedLength(): number {
    return (this.length + 3) & ~3;
  }

  encode({ namespace, key }: Key): void {
    const keyStart = this.write(namespace, 1);
    this.buffer[0] = keyStart - 1;
    this.end(this.write(key, keyStart));
  }

  load(source: Bytes, at: number, length: number): void {
    source.copy(at, length, this.bytes, 0);
    this.end(length);
  }

  decode(): Key {
    const keyStart = 1 + this.buffer[0]!;
    return {
      namespace: this.buffer.toString("utf8", 1, keyStart),
      key: this.buffer.toString("utf8", keyStart, this.length),
    };
  }

  /** Whether the same bytes, zeros included, stand at `at`. */
  matches(view: DataView, at: number): boolean {
    for (let done = 0; done < this.length; done += 4) {
      if (view.getInt32(at + done, true) !== this.bytes.view.getInt32(done, true)) return false;
    }
    return true;
  }

  private end(length: number): void {
    this.length = length;
    this.bytes.view.setInt32(length, 0);
  }

  /** Returns where the text ends. Short ASCII is copied in less time than a native call takes. */
  private write(text: string, at: number): number {
    const { buffer } = this;
    let done = 0;
    if (text.length <= 40) {
      for (let code; done < text.length && (code = text.charCodeAt(done)) < 0x80; done++) {
        buffer[at + done] = code;
      }
    }
    return at + (done === text.length ? done : buffer.write(text, at));
  }
}
