import { once } from "node:events";
import type { AddressInfo, Server, Socket } from "node:net";
import { formatAddress, type Address } from "../config/address.js";
import { MAX_CONNECTIONS } from "../core/bounds.js";
import { messageOf } from "../core/errors.js";

/** How long a caller has, at shutdown, to take its replies. */
const DRAIN_MS = 3000;

/** Returns the address with its real port, or says plainly why `flag`'s address cannot be had. */
export async function listen(
  server: Server,
  address: Address,
  flag: string,
  backlog = 4096,
): Promise<Address> {
  try {
    // Workers share a port, unless each asks for any free one.
    await once(server.listen({ ...address, backlog, exclusive: address.port === 0 }), "listening");
  } catch (cause) {
    const isTaken = (cause as NodeJS.ErrnoException).code === "EADDRINUSE";
    const why = isTaken
      ? `the port is already in use. Stop what is using it, or choose another with ${flag}`
      : messageOf(cause);
    throw new Error(`cannot listen on ${formatAddress(address)}: ${why}`, { cause });
  }
  return { host: address.host, port: (server.address() as AddressInfo).port };
}

/** A server's sockets, up to the bound on connections. Those whose TLS handshake is under way count too. */
export class Sockets {
  private readonly open = new Set<Socket>();

  constructor(server: Server) {
    server.maxConnections = MAX_CONNECTIONS;
    server.on("connection", (socket) => {
      this.open.add(socket.once("close", () => this.open.delete(socket)));
    });
  }

  /** Resolves once all have closed. It ends those that take too long. */
  async drained(): Promise<void> {
    const closed = [...this.open].map((socket) => new Promise((resolve) => socket.once("close", resolve)));
    const timer = setTimeout(() => this.open.forEach((socket) => socket.destroy()), DRAIN_MS);
    await Promise.all(closed);
    clearTimeout(timer);
  }
}
