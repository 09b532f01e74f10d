import { isIP } from "node:net";
import ipaddr from "ipaddr.js";
import { quote, WeirError } from "../core/errors.js";
import type { IpKeyOptions } from "./api.js";
import { fieldsOf, number, wrongType } from "./fields.js";

/** Providers commonly give one home a /56, in which it can pick any address. */
const DEFAULT_IPV6_PREFIX = 56;
/** Where IPv4 addresses appear in IPv6: on a dual-stack socket, and behind a NAT64 gateway. */
const IPV4_CARRIERS = ["::ffff:0:0/96", "64:ff9b::/96"].map((range) => ipaddr.IPv6.parseCIDR(range));
/** A port follows brackets or a dotted address. After a bare IPv6 address it could not be told from a group. */
const WITH_PORT = /^(?:\[(?<bracketed>.*)\]|(?<dotted>[^%]*\.\d+))(?::(?<port>\d{1,5}))?$/;
const MAX_PORT = 65_535;
/** An address with a zone and a port is shorter than this. */
const MOST_CHARACTERS = 100;

/**
 * One key for all the ways to write a caller's address: `192.0.2.1` for IPv4, and a network such as
 * `2001:db8::/56` for IPv6. It drops brackets, ports and zones, and throws INVALID_FIELD for anything else.
 */
export function ipKey(address: string | undefined, options: IpKeyOptions = {}): string {
  const prefix = prefixOf(options);
  const ip = parse(address);
  if (!(ip instanceof ipaddr.IPv6)) return ip.toString();
  if (IPV4_CARRIERS.some((range) => ip.match(range))) {
    return ipaddr.fromByteArray(ip.toByteArray().slice(-4)).toString();
  }
  const network = ipaddr.IPv6.networkAddressFromCIDR(`${ip.toString()}/${prefix}`);
  return `${network.toRFC5952String()}/${prefix}`;
}

function parse(address: unknown): ipaddr.IPv4 | ipaddr.IPv6 {
  if (typeof address !== "string") throw wrongType("the address", address, "a string");
  const text = address.trim();
  if (text.length <= MOST_CHARACTERS) {
    const { bracketed, dotted, port = "0" } = WITH_PORT.exec(text)?.groups ?? {};
    const host = (bracketed ?? dotted ?? text).replace(/(?<=:.*)%[\w.~-]+$/, "");
    // Node is the judge, since the library also takes forms such as `0x7f.1`, which no socket reports.
    if (isIP(host) && !host.includes("%") && Number(port) <= MAX_PORT) return ipaddr.parse(host);
  }
  const shown = quote(text.slice(0, MOST_CHARACTERS));
  throw new WeirError("INVALID_FIELD", `${shown} is not one IP address, such as 192.0.2.1 or 2001:db8::1`);
}

function prefixOf(options: IpKeyOptions): number {
  const { ipv6Prefix } = fieldsOf(options, ["ipv6Prefix"], "the options");
  const prefix = number("ipv6Prefix", ipv6Prefix) ?? DEFAULT_IPV6_PREFIX;
  if (Number.isInteger(prefix) && prefix >= 1 && prefix <= 128) return prefix;
  throw new WeirError("INVALID_FIELD", `ipv6Prefix is ${prefix}, and must be an integer from 1 to 128`);
}
