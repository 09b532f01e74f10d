import { MAX_KEY_BYTES, MAX_NAME_BYTES } from "./bounds.js";
import { Bytes, writeText } from "./bytes.js";
import { keyedHash, SEED_1 } from "./keyed-hash.js";

export const MAX_KEY_BYTES_LENGTH = 1 + MAX_NAME_BYTES + MAX_KEY_BYTES + MAX_NAME_BYTES + 2;

/** These end a qualifier. No UTF-8 has such bytes, so a plain key never does. */
const ID = 0xfe;
const NAME = 0xff;

export interface Key {
  readonly namespace: string;
  readonly key: string;
}

/**
 * One namespace and key at a time, as the table and the journal hold them:
 *
 *   | namespace's length, u8 | namespace | key | zeros, to a multiple of four |
 *
 * A key that has several entries under one label tells them apart by a qualifier, such as a rule's name or a
 * request's id. That comes before the zeros:
 *
 *   | ... key | qualifier | its length, u8 | ID or NAME |
 */
export class KeyBytes {
  private readonly buffer = Buffer.alloc(MAX_KEY_BYTES_LENGTH + 4);
  readonly bytes = new Bytes(this.buffer);
  /** Without the zeros. */
  length = 0;
  /** Without the qualifier too. */
  baseLength = 0;
  /** Of a qualifier that is a name; else zero. */
  nameHash = 0;
  private isHashed = false;
  private knownHash = 0;
  /** What `withId` last made, and for which id. That is empty once this key has changed. */
  private identified: KeyBytes | undefined;
  private id = "";

  /** A name is left out, so that all of a key's rules can be found from the key. An id is not: there may be millions. */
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
    this.end(length);
    const marker = this.buffer[length - 1]!;
    if (marker < ID) return this;
    const baseLength = Math.max(1, length - 2 - this.buffer[length - 2]!);
    if (marker === ID) return this.endQualifier(baseLength, undefined);
    // The hash is of whole words, so it needs the zeros in the qualifier's place.
    const word = this.bytes.view.getInt32(baseLength);
    this.bytes.view.setInt32(baseLength, 0);
    const hash = keyedHash(this.bytes.view, baseLength);
    this.bytes.view.setInt32(baseLength, word);
    return this.endQualifier(baseLength, hash);
  }

  /** Becomes `base`, which has no qualifier, with this one. */
  qualify(base: KeyBytes, qualifier: string, isId: boolean): this {
    const { buffer } = this;
    base.bytes.copy(0, base.paddedLength, this.bytes, 0);
    const end = base.length + writeText(qualifier, buffer, base.length);
    buffer[end] = end - base.length;
    buffer[end + 1] = isId ? ID : NAME;
    return this.end(end + 2).endQualifier(base.length, isId ? undefined : base.hash);
  }

  /** This key, qualified by a request's id. It is good until this key changes or is asked for another id. */
  withId(id: string): KeyBytes {
    const key = (this.identified ??= new KeyBytes());
    return id === this.id ? key : key.qualify(this, (this.id = id), true);
  }

  get qualifier(): string {
    return this.buffer.toString("utf8", this.baseLength, Math.max(this.baseLength, this.length - 2));
  }

  decode(): Key {
    const keyStart = 1 + this.buffer[0]!;
    return {
      namespace: this.buffer.toString("utf8", 1, keyStart),
      key: this.buffer.toString("utf8", keyStart, this.baseLength),
    };
  }

  /** Whether it is the same key as `base`, whatever its qualifier. */
  isOf(base: KeyBytes): boolean {
    return (
      this.baseLength === base.length &&
      this.buffer.compare(base.buffer, 0, base.length, 0, base.length) === 0
    );
  }

  /** A copy, with no qualifier. */
  base(): KeyBytes {
    return new KeyBytes().load(this.bytes, 0, this.baseLength);
  }

  startsWith(prefix: Buffer): boolean {
    const start = 1 + this.buffer[0]!;
    const end = start + prefix.length;
    return (
      start === end ||
      (end <= this.baseLength && this.buffer.compare(prefix, 0, prefix.length, start, end) === 0)
    );
  }

  isIn(namespace: Buffer): boolean {
    return (
      this.buffer[0] === namespace.length &&
      this.buffer.compare(namespace, 0, namespace.length, 1, 1 + namespace.length) === 0
    );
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
    this.length = this.baseLength = length;
    this.nameHash = 0;
    if (this.id !== "") this.id = "";
    this.isHashed = false;
    this.bytes.view.setInt32(length, 0);
    return this;
  }

  /** `baseHash` is given for a name. */
  private endQualifier(baseLength: number, baseHash: number | undefined): this {
    this.baseLength = baseLength;
    if (baseHash === undefined) return this;
    this.knownHash = baseHash;
    this.isHashed = true;
    let hash = SEED_1;
    for (let at = baseLength; at < this.length; at++) {
      hash = Math.imul(hash ^ (hash >>> 15) ^ this.buffer[at]!, 0x9e3779b1);
    }
    this.nameHash = hash;
    return this;
  }
}
