import { once } from "node:events";
import type { AddressInfo, Server } from "node:net";
import { formatAddress, type Address } from "../config/address.js";
import { messageOf } from "../core/errors.js";

/** Returns the address with its real port, or says plainly why `flag`'s address cannot be had. */
export async function listen(server: Server, address: Address, flag: string): Promise<Address> {
  try {
    // Workers share a port, unless each asks for any free one.
    await once(server.listen({ ...address, backlog: 4096, exclusive: address.port === 0 }), "listening");
  } catch (cause) {
    const isTaken = (cause as NodeJS.ErrnoException).code === "EADDRINUSE";
    const why = isTaken
      ? `the port is already in use. Stop what is using it, or choose another with ${flag}`
      : messageOf(cause);
    throw new Error(`cannot listen on ${formatAddress(address)}: ${why}`, { cause });
  }
  return { host: address.host, port: (server.address() as AddressInfo).port };
}
