import { MAX_KEY_BYTES, MAX_NAME_BYTES } from "./bounds.js";
import { Bytes, writeText } from "./bytes.js";
import { keyedHash } from "./keyed-hash.js";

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
  private isHashed = false;
  private knownHash = 0;

  get hash(): number {
    if (!this.isHashed) this.knownHash = keyedHash(this.bytes.view, this.length);
    this.isHashed = true;
    return this.knownHash;
  }

  get paddedLength(): number {
    return (this.length + 3) & ~3;
  }

  encode({ namespace, key }: Key): this {
    const keyStart = 1 + writeText(namespace, this.buffer, 1);
    this.buffer[0] = keyStart - 1;
    return this.end(keyStart + writeText(key, this.buffer, keyStart));
  }

  load(source: Bytes, at: number, length: number): this {
    source.copy(at, length, this.bytes, 0);
    return this.end(length);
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
    const { length } = this;
    const own = this.bytes.view;
    for (let done = 0; done < length; done += 4) {
      if (view.getInt32(at + done, true) !== own.getInt32(done, true)) return false;
    }
    return true;
  }

  private end(length: number): this {
    this.length = length;
    this.isHashed = false;
    this.bytes.view.setInt32(length, 0);
    return this;
  }
}
