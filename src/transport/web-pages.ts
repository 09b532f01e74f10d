import type { IncomingMessage } from "node:http";
import { isIP } from "node:net";
import { isLoopback } from "../config/address.js";
import { WeirError } from "../core/errors.js";
import { quoted } from "./protocol.js";

/**
 * Throws if a request may come from a web page. A browser can reach ports that the page's author cannot,
 * so a server that asks for no token must tell the two apart.
 *
 * - A browser puts `Origin` on every POST. On a GET it proves nothing, as proxies pass on their callers'.
 * - `GET /check` needs a header that a page may send to another site only if CORS allows, and Weir never does.
 * - A page can make Weir its own site, by pointing its domain at Weir's address (DNS rebinding). `Host` then
 *   holds that domain. Over TLS the certificate stops this.
 */
export function refuseWebPages({ method, headers, socket }: IncomingMessage, listenHost: string): void {
  if (method === "POST" && headers.origin !== undefined) {
    throw needsToken("a call with an Origin header may come from a web page: leave the header out");
  }
  const { host = "" } = headers;
  if ("encrypted" in socket || !isDomain(host, listenHost)) return;
  // Services on a network call each other by domain, and for a POST the first test is enough.
  if (method === "POST" && !isLoopback(socket.localAddress ?? "::1")) return;
  throw needsToken(`a call to the host ${quoted(host)} may come from a web page: send Host: localhost`);
}

/** Whether a stranger could own the name. Nobody can register an address, or a name with no dot. */
function isDomain(host: string, listenHost: string): boolean {
  const name = host.replace(/:\d*$/, "");
  return name.includes(".") && name !== listenHost && isIP(name.replace(/^\[(.*)\]$/, "$1")) === 0;
}

function needsToken(why: string): WeirError {
  return new WeirError("TOKEN_REQUIRED", `${why}, or give the server a --token-file`);
}
