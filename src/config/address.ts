import { BlockList, isIPv6 } from "node:net";
import { quote } from "../core/errors.js";

export interface Address {
  readonly host: string;
  readonly port: number;
}

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet("127.0.0.0", 8);
LOOPBACK.addAddress("::1", "ipv6");

/** Reads `HOST:PORT`, with an IPv6 host in brackets. */
export function parseAddress(text: string): Address {
  const match = /^(?:\[([^\]]+)\]|([^:\s/]+)):(\d{1,5})$/.exec(text.trim());
  if (!match || Number(match[3]) > 65535) {
    throw new RangeError(`${quote(text)} is not HOST:PORT, such as 127.0.0.1:50051 or [::1]:50051`);
  }
  return { host: match[1] ?? match[2]!, port: Number(match[3]) };
}

export function formatAddress({ host, port }: Address): string {
  return isIPv6(host) ? `[${host}]:${port}` : `${host}:${port}`;
}

export function isLoopback(ip: string): boolean {
  return LOOPBACK.check(ip, isIPv6(ip) ? "ipv6" : "ipv4");
}
