import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { HOST } from "../harness/program.js";

const READ_BUFFER = Buffer.alloc(256 * 1024);

/** Reads the whole units at the start of `bytes`, and returns their length. It must not keep `bytes`. */
export type Parse = (bytes: Buffer) => number;

/** Returns a function that takes chunks, and hands `parse` what it left last time before each. */
export function reassemble(parse: Parse): (chunk: Buffer) => void {
  let rest: Buffer | undefined;
  return (chunk) => {
    const bytes = rest ? Buffer.concat([rest, chunk]) : chunk;
    const used = parse(bytes);
    rest = used < bytes.length ? Buffer.from(bytes.subarray(used)) : undefined;
  };
}

/** A TCP connection on which all that is written in one turn shares a system call. */
export class Link {
  readonly connected: Promise<unknown>;
  private readonly socket: Socket;
  private unsent = Buffer.alloc(4096);
  private unsentBytes = 0;

  constructor(port: number, parse: Parse, fail: (error: Error) => void) {
    const take = reassemble(parse);
    const callback = (length: number): boolean => (take(READ_BUFFER.subarray(0, length)), true);
    this.socket = connect({ host: HOST, port, noDelay: true, onread: { buffer: READ_BUFFER, callback } });
    this.socket.on("error", fail).on("end", () => fail(new Error("the server closed the connection")));
    this.connected = once(this.socket, "connect");
  }

  /** Copies `bytes`. */
  write(bytes: Uint8Array): void {
    if (this.unsentBytes === 0) queueMicrotask(this.flush);
    const end = this.unsentBytes + bytes.length;
    if (end > this.unsent.length) this.unsent = Buffer.concat([this.unsent], 2 * end);
    this.unsent.set(bytes, this.unsentBytes);
    this.unsentBytes = end;
  }

  close(): void {
    this.socket.destroy();
  }

  private readonly flush = (): void => {
    this.socket.write(Buffer.from(this.unsent.subarray(0, this.unsentBytes)));
    this.unsentBytes = 0;
  };
}
