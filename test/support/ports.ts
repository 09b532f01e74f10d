import { once } from "node:events";
import { createServer, type AddressInfo, type Server } from "node:net";

/** Listens on a free loopback port, and returns it. */
export async function listenOnLoopback(server: Server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return (server.address() as AddressInfo).port;
}

/** Different loopback ports, where nothing listens. */
export async function freePorts(count: number) {
  const servers = Array.from({ length: count }, () => createServer());
  const ports = await Promise.all(servers.map(listenOnLoopback));
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return ports;
}

/** A loopback address where nothing listens. */
export async function deadAddress() {
  const [port] = await freePorts(1);
  return `127.0.0.1:${port}`;
}
