import { connect, createServer, type Socket } from "node:net";
import { listenOnLoopback } from "../support/ports.js";

export type Cable = Awaited<ReturnType<typeof cableTo>>;

/**
 * A TCP proxy to a local port, which takes `delayMs` in each direction. While it is cut, bytes are held up and
 * nothing is closed, as in a partition.
 */
export async function cableTo(port: number, delayMs = 0) {
  const sockets = new Set<Socket>();
  let isCut = false;
  const carry = (deliver: () => unknown) => (delayMs > 0 ? setTimeout(deliver, delayMs) : deliver());
  const relay = (from: Socket, to: Socket) => {
    sockets.add(from.setNoDelay());
    from.on("data", (bytes) => carry(() => to.write(bytes))).on("error", () => undefined);
    from.on("close", () => (sockets.delete(from), carry(() => to.destroySoon())));
    if (isCut) from.pause();
  };
  const server = createServer((near) => {
    const far = connect(port, "127.0.0.1");
    relay(near, far);
    relay(far, near);
  });
  return {
    port: await listenOnLoopback(server),
    /** It can only grow, or bytes would overtake each other. */
    lengthenTo(ms: number) {
      delayMs = Math.max(delayMs, ms);
    },
    setCut(value: boolean) {
      isCut = value;
      for (const socket of sockets) socket[isCut ? "pause" : "resume"]();
    },
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
