import { connect as connectHttp2, type ClientHttp2Session, type ClientHttp2Stream } from "node:http2";
import { connect as connectTcp, isIP, type Socket } from "node:net";
import { checkServerIdentity, connect as connectTls } from "node:tls";
import type { Address, Settings } from "./settings.js";

/** HTTP/2's default window of 64 KiB would have a server wait in the middle of a burst of replies. */
const WINDOW_BYTES = 4 * 1024 * 1024;

/**
 * An HTTP/2 connection to one of an address's IPs. It sends no pings and keeps no process alive. Whether it
 * still works is found out when it is needed, by the greeting on each new pipeline.
 */
export class Connection {
  /** Why it broke, if the system or the other side said. */
  failure: NodeJS.ErrnoException | undefined;
  private readonly socket: Socket;
  private readonly session: ClientHttp2Session;
  private streams = 0;
  private isRetired = false;

  constructor(
    readonly address: Address,
    ip: string,
    readonly settings: Settings,
  ) {
    const { tls } = settings;
    const onError = (error: Error): void => void (this.failure ??= error);
    this.socket = openSocket(address, ip, settings).on("error", onError).unref();
    this.session = connectHttp2(`${tls ? "https" : "http"}://${address.text}`, {
      createConnection: () => this.socket,
      settings: { enablePush: false, initialWindowSize: WINDOW_BYTES },
    });
    this.session.on("error", onError).once("connect", () => {
      if (this.isOpen) this.session.setLocalWindowSize(WINDOW_BYTES);
    });
  }

  /** Whether it can take another stream. */
  get isOpen(): boolean {
    return !this.isRetired && !this.session.closed && !this.session.destroyed;
  }

  get isConnecting(): boolean {
    return this.socket.connecting;
  }

  /** Begins a gRPC call. The connection must be open. */
  request(path: string): ClientHttp2Stream {
    const { tls, token } = this.settings;
    const stream = this.session.request({
      ":method": "POST",
      ":path": path,
      ":authority": tls?.serverName && !isIP(tls.serverName) ? tls.serverName : this.address.text,
      "content-type": "application/grpc",
      te: "trailers",
      ...(token !== undefined && { authorization: `Bearer ${token}` }),
    });
    this.streams++;
    return stream.once("close", () => {
      if (--this.streams === 0 && this.isRetired) this.close();
    });
  }

  /** Takes no more streams, and closes once those that it has are over. */
  retire(): void {
    this.isRetired = true;
    if (this.streams === 0) this.close();
  }

  close(): void {
    this.isRetired = true;
    // Node's session is not safe to destroy from inside its own read.
    setImmediate(() => {
      this.session.destroy();
      this.socket.destroy();
    });
  }
}

function openSocket({ host, port }: Address, ip: string, { tls }: Settings): Socket {
  if (!tls) return connectTcp({ host: ip, port });
  const name = tls.serverName || host;
  return connectTls({
    host: ip,
    port,
    secureContext: tls.context,
    ALPNProtocols: ["h2"],
    // The handshake may name a server, but not by its IP address.
    ...(!isIP(name) && { servername: name }),
    checkServerIdentity: (_, certificate) => checkServerIdentity(name, certificate),
  });
}
