/**
 * Just enough of an HTTP/2 client (RFC 9113) to call one gRPC method. A general client in Node costs more
 * for each call than the Go and Rust servers do, and would be what was measured.
 *
 *   frame: | length: 3 | type: 1 | flags: 1 | stream id: 4 | payload |
 */
import { HOST } from "../harness/program.js";
import { Link } from "./link.js";

const FRAME = { data: 0, headers: 1, reset: 3, settings: 4, ping: 6, goAway: 7, windowUpdate: 8 };
const FLAG = { endStream: 1, ack: 1, endHeaders: 4 };
const PREFACE = Buffer.from("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n");
const HEAD_BYTES = 9;
const MAX_PAYLOAD_BYTES = 16_384;
const MAX_STREAMS_SETTING = 3;
const INITIAL_WINDOW_SETTING = 4;
const ERROR = { refusedStream: 7, cancel: 8 };
const DEFAULT_WINDOW_BYTES = 65_535;
const OUR_WINDOW_BYTES = 2 ** 30;
/** HPACK's indexes for POST and http, and that of the header which was entered in the server's table last. */
const POST_HTTP = [0x83, 0x86];
const NEWEST_ENTRY = 0xbe;

const CANCEL = uint32(ERROR.cancel);

export interface StreamListener {
  data(bytes: Buffer): void;
  /** `isRefused`: the server did not take the call, so a client may send it again. */
  end(isRefused: boolean): void;
}

export interface Stream {
  readonly id: number;
  readonly listener: StreamListener;
  /** Window granted by updates, less what was sent. */
  credit: number;
  receivedBytes: number;
}

/** The server wants later calls on another connection. */
export class GoAway extends Error {}

export class Http2Connection {
  readonly link: Link;
  private readonly streams = new Map<number, Stream>();
  private readonly whole = { id: 0, credit: DEFAULT_WINDOW_BYTES, receivedBytes: 0 };
  /** What waits for the server to open its window. */
  private readonly blocked: { stream: Stream; bytes: Buffer; isLast: boolean }[] = [];
  private readonly head = Buffer.alloc(HEAD_BYTES);
  private streamWindowBytes = DEFAULT_WINDOW_BYTES;
  /** Unset until the server's first settings. */
  private maxStreams: number | undefined;
  private nextId = 1;
  private readonly headers: { first: Buffer; later: Buffer };

  constructor(
    port: number,
    path: string,
    private readonly fail: (error: Error) => void,
    timeoutMs?: number,
  ) {
    this.headers = headersOf(path, timeoutMs);
    this.link = new Link(port, (bytes) => this.parse(bytes), fail);
    this.link.write(PREFACE);
    const setting = Buffer.concat([Buffer.from([0, INITIAL_WINDOW_SETTING]), uint32(OUR_WINDOW_BYTES)]);
    this.writeFrame(FRAME.settings, 0, 0, setting);
    this.writeFrame(FRAME.windowUpdate, 0, 0, uint32(OUR_WINDOW_BYTES));
  }

  /** Whether the server allows another call now. */
  get hasRoom(): boolean {
    return this.streams.size < (this.maxStreams ?? 0);
  }

  open(listener: StreamListener): Stream {
    const stream = { id: this.nextId, listener, credit: 0, receivedBytes: 0 };
    this.nextId += 2;
    this.streams.set(stream.id, stream);
    const headers = stream.id === 1 ? this.headers.first : this.headers.later;
    this.writeFrame(FRAME.headers, FLAG.endHeaders, stream.id, headers);
    return stream;
  }

  cancel({ id }: Stream): void {
    this.streams.delete(id);
    this.writeFrame(FRAME.reset, 0, id, CANCEL);
  }

  /** Copies `bytes`. Messages never share a frame, as with most gRPC clients. */
  write(stream: Stream, bytes: Buffer, isLast: boolean): void {
    const sent = this.blocked.length > 0 ? 0 : this.writeWhatFits(stream, bytes, isLast);
    if (sent < bytes.length) this.blocked.push({ stream, bytes: Buffer.from(bytes.subarray(sent)), isLast });
  }

  private writeWhatFits(stream: Stream, bytes: Buffer, isLast: boolean): number {
    const end = Math.min(bytes.length, this.whole.credit, this.streamWindowBytes + stream.credit);
    let sent = 0;
    while (sent < end) {
      const length = Math.min(end - sent, MAX_PAYLOAD_BYTES);
      const payload = length === bytes.length ? bytes : bytes.subarray(sent, sent + length);
      sent += length;
      this.writeFrame(FRAME.data, isLast && sent === bytes.length ? FLAG.endStream : 0, stream.id, payload);
    }
    this.whole.credit -= sent;
    stream.credit -= sent;
    return sent;
  }

  private unblock(): void {
    for (let first; (first = this.blocked[0]); this.blocked.shift()) {
      first.bytes = first.bytes.subarray(this.writeWhatFits(first.stream, first.bytes, first.isLast));
      if (first.bytes.length > 0) return;
    }
  }

  private writeFrame(type: number, flags: number, streamId: number, payload: Buffer): void {
    this.head.writeUInt32BE(payload.length * 256 + type);
    this.head[4] = flags;
    this.head.writeUInt32BE(streamId, 5);
    this.link.write(this.head);
    this.link.write(payload);
  }

  private parse(bytes: Buffer): number {
    let at = 0;
    while (at + HEAD_BYTES <= bytes.length) {
      const end = at + HEAD_BYTES + bytes.readUIntBE(at, 3);
      if (end > bytes.length) break;
      const stream = this.streams.get(bytes.readUInt32BE(at + 5));
      const payload = bytes.subarray(at + HEAD_BYTES, end);
      if (stream) this.receiveOnStream(stream, bytes[at + 3]!, bytes[at + 4]!, payload);
      else if (bytes.readUInt32BE(at + 5) === 0) this.receive(bytes[at + 3]!, bytes[at + 4]!, payload);
      at = end;
    }
    this.unblock();
    return at;
  }

  private receiveOnStream(stream: Stream, type: number, flags: number, payload: Buffer): void {
    if (type === FRAME.data) {
      this.countReceived(this.whole, payload.length);
      this.countReceived(stream, payload.length);
      stream.listener.data(payload);
    } else if (type === FRAME.windowUpdate) {
      stream.credit += payload.readUInt32BE();
    } else if (type === FRAME.reset || (type === FRAME.headers && flags & FLAG.endStream)) {
      this.endStream(stream, type === FRAME.reset && payload.readUInt32BE() === ERROR.refusedStream);
    }
  }

  /** The calls up to the last that it names go on. */
  private receiveGoAway(lastId: number, code: number): void {
    this.fail(new GoAway(`GOAWAY with code ${code}`));
    for (const stream of this.streams.values()) if (stream.id > lastId) this.endStream(stream, true);
  }

  private endStream({ id, listener }: Stream, isRefused: boolean): void {
    this.streams.delete(id);
    listener.end(isRefused);
  }

  private receive(type: number, flags: number, payload: Buffer): void {
    if (type === FRAME.windowUpdate) this.whole.credit += payload.readUInt32BE();
    if (type === FRAME.goAway) this.receiveGoAway(payload.readUInt32BE(), payload.readUInt32BE(4));
    if (flags & FLAG.ack) return;
    if (type === FRAME.ping) this.writeFrame(type, FLAG.ack, 0, payload);
    if (type !== FRAME.settings) return;
    this.maxStreams ??= Infinity;
    for (let at = 0; at < payload.length; at += 6) {
      const [setting, value] = [payload.readUInt16BE(at), payload.readUInt32BE(at + 2)];
      if (setting === INITIAL_WINDOW_SETTING) this.streamWindowBytes = value;
      if (setting === MAX_STREAMS_SETTING) this.maxStreams = value;
    }
    this.writeFrame(type, FLAG.ack, 0, Buffer.alloc(0));
  }

  private countReceived(flow: Pick<Stream, "id" | "receivedBytes">, bytes: number): void {
    flow.receivedBytes += bytes;
    if (flow.receivedBytes < OUR_WINDOW_BYTES / 2) return;
    this.writeFrame(FRAME.windowUpdate, 0, flow.id, uint32(flow.receivedBytes));
    flow.receivedBytes = 0;
  }
}

/** In HPACK. The first call enters :path, :authority and the rest in the server's table, and later ones refer to them. */
function headersOf(path: string, timeoutMs: number | undefined): { first: Buffer; later: Buffer } {
  const text = (value: string): number[] => [value.length, ...Buffer.from(value)];
  const entries = [
    [0x44, ...text(path)],
    [0x41, ...text(HOST)],
    [0x5f, ...text("application/grpc")],
    [0x40, ...text("te"), ...text("trailers")],
    ...(timeoutMs === undefined ? [] : [[0x40, ...text("grpc-timeout"), ...text(`${timeoutMs}m`)]]),
  ];
  return {
    first: Buffer.from([...POST_HTTP, ...entries.flat()]),
    later: Buffer.from([...POST_HTTP, ...entries.map((_, index) => NEWEST_ENTRY + index).reverse()]),
  };
}

export function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}
