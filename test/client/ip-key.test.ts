import { expect, it } from "vitest";
import { ipKey } from "../../src/client/index.js";

it.each([
  "192.0.2.1",
  " 192.0.2.1\r\n",
  "192.0.2.1:5000",
  "::ffff:192.0.2.1",
  "::FFFF:C000:0201",
  "::ffff:192.0.2.1:5000",
  "[::ffff:192.0.2.1]:5000",
  "0:0:0:0:0:ffff:192.0.2.1",
  "64:ff9b::192.0.2.1",
])("reads %j as one IPv4 caller", (address) => {
  expect(ipKey(address)).toBe("192.0.2.1");
});

it.each([
  "2001:db8:0:1200::",
  "2001:DB8:0:12ff:1:2:3:4",
  "2001:0db8:0000:1234:0000:0000:0000:0001",
  "[2001:db8:0:1234::1]",
  "[2001:db8:0:1234::1]:443",
  "2001:db8:0:1234::1%eth0.100",
  "[2001:db8:0:1234::1%25br-lan_1]:443",
  "2001:db8:0:1234::192.0.2.1",
])("reads %j as one IPv6 network", (address) => {
  expect(ipKey(address)).toBe("2001:db8:0:1200::/56");
});

it("keeps other callers apart, by a prefix that can be chosen", () => {
  expect(ipKey("2001:db8:0:1300::1")).toBe("2001:db8:0:1300::/56");
  expect(ipKey("2001:db8:0:1234::1", { ipv6Prefix: 64 })).toBe("2001:db8:0:1234::/64");
  expect(ipKey("::1", { ipv6Prefix: 128 })).toBe("::1/128");
  expect(ipKey("::ffff:192.0.2.1", { ipv6Prefix: 32 })).toBe("192.0.2.1");
});

it.each([
  "",
  "unknown",
  "example.com:80",
  "192.0.2.1, 198.51.100.1",
  "192.0.2",
  "192.0.2.256",
  "0300.0.2.1",
  "3221225985",
  "192.0.2.1:",
  "192.0.2.1:65536",
  "192.0.2.1%eth0",
  "192.0.2.0/24",
  "[::1",
  "fe80::1%",
  "1".repeat(100_000),
])("refuses what is not one address (%#)", (address) => {
  expect(() => ipKey(address)).toThrow(/^".{0,100}" is not one IP address/);
});

it("names what is wrong with its other arguments", () => {
  expect(() => ipKey(undefined)).toThrow("the address is of type undefined");
  expect(() => ipKey("\x1b[2J")).toThrow('"\\u001b[2J"');
  expect(() => ipKey("192.0.2.1", { ipv6Prefix: 129 })).toThrow("ipv6Prefix is 129");
  expect(() => ipKey("192.0.2.1", { prefix: 64 } as never)).toThrow('"prefix" is not a field');
});
