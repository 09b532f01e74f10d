import { createServer, type ServerResponse } from "node:http";
import type { Registry } from "prom-client";
import type { Address } from "../config/address.js";
import { messageOf } from "../core/errors.js";
import { listen } from "../server/listen.js";

export interface Probes {
  readonly address: Address;
  close(): void;
}

/** Serves /metrics, /livez and /readyz over HTTP. */
export async function startProbes(
  address: Address,
  isReady: () => boolean,
  gather: () => Promise<Registry>,
): Promise<Probes> {
  const answer = async (path: string | undefined): Promise<[status: number, body: string, type?: string]> => {
    if (path === "/livez") return [200, "ok\n"];
    if (path === "/readyz") return isReady() ? [200, "ok\n"] : [503, "not serving\n"];
    if (path !== "/metrics") return [404, "try /metrics, /livez or /readyz\n"];
    const registry = await gather();
    return [200, await registry.metrics(), registry.contentType];
  };
  const reply = (response: ServerResponse, status: number, body: string, type = "text/plain"): void =>
    void response.writeHead(status, { "content-type": type }).end(body);

  const server = createServer(({ url = "" }, response) => {
    answer(url.split("?")[0]).then(
      (answer) => reply(response, ...answer),
      (error: unknown) => reply(response, 500, `${messageOf(error)}\n`),
    );
  });
  server.maxConnections = 256;
  return {
    address: await listen(server, address, "--metrics-listen"),
    close: () => server.close().closeAllConnections(),
  };
}
