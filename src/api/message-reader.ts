import { unzipSync } from "node:zlib";
import { MAX_MESSAGE_BYTES } from "../core/bounds.js";
import { messageOf } from "../core/errors.js";
import { messageTooLarge, protocolError } from "./codec.js";
import { PREFIX_BYTES } from "./writer.js";

const EMPTY = Buffer.alloc(0);

/**
 * Finds a call's messages in its bytes, however HTTP/2 has cut them up.
 *
 *   | compressed, u8 | length, u32 big-endian | that many bytes |
 *
 * The unread bytes are kept in one piece, so a message that comes a byte at a time takes no more memory.
 */
export class MessageReader {
  private buffer: Buffer = EMPTY;
  private start = 0;
  private end = 0;

  constructor(readonly mayCompress: boolean) {}

  get bufferedBytes(): number {
    return this.end - this.start;
  }

  /** What the next message takes on the wire. Until its prefix has come, that is all that is known of it. */
  get nextBytes(): number {
    const { buffer, start } = this;
    return PREFIX_BYTES + (this.bufferedBytes < PREFIX_BYTES ? 0 : buffer.readUInt32BE(start + 1));
  }

  get hasMessage(): boolean {
    return this.bufferedBytes >= this.nextBytes;
  }

  push(chunk: Buffer): void {
    if (this.start === this.end) {
      this.keep(chunk, chunk.length);
      return;
    }
    if (this.end + chunk.length > this.buffer.length) {
      const { bufferedBytes } = this;
      const larger = Buffer.allocUnsafe(2 * (bufferedBytes + chunk.length));
      this.keep(larger, this.buffer.copy(larger, 0, this.start, this.end));
    }
    this.buffer.set(chunk, this.end);
    this.end += chunk.length;
  }

  /** The next message, which must be whole. Inflating it stops at the bound on a message. */
  take(): Buffer {
    const { buffer, start, nextBytes } = this;
    if ((this.start += nextBytes) === this.end) this.clear();
    const message = buffer.subarray(start + PREFIX_BYTES, start + nextBytes);
    if (buffer[start] === 0) return message;
    if (!this.mayCompress) {
      throw protocolError("a message is compressed, and the call names no grpc-encoding");
    }
    try {
      return unzipSync(message, { maxOutputLength: MAX_MESSAGE_BYTES });
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === "ERR_BUFFER_TOO_LARGE") {
        throw messageTooLarge("inflates to more");
      }
      throw protocolError(`a message cannot be decompressed: ${messageOf(error)}`);
    }
  }

  clear(): void {
    this.keep(EMPTY, 0);
  }

  private keep(buffer: Buffer, length: number): void {
    this.buffer = buffer;
    this.start = 0;
    this.end = length;
  }
}
