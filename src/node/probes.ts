import { createServer } from "node:http";
import type { Registry } from "prom-client";
import type { Address } from "../config/address.js";
import { messageOf } from "../core/errors.js";
import { listen } from "../transport/listen.js";

const MAX_CONNECTIONS = 256;

export interface Probes {
  readonly address: Address;
  close(): void;
}

interface Page {
  readonly status: number;
  readonly body: string;
  readonly type: string;
}

/** Serves /metrics, /livez and /readyz over HTTP. */
export async function startProbes(
  address: Address,
  isReady: () => boolean,
  gather: () => Promise<Registry>,
): Promise<Probes> {
  const pageAt = async (path: string | undefined): Promise<Page> => {
    switch (path) {
      case "/livez":
        return plain(200, "ok");
      case "/readyz":
        return isReady() ? plain(200, "ok") : plain(503, "not serving");
      case "/metrics": {
        const registry = await gather();
        return { status: 200, body: await registry.metrics(), type: registry.contentType };
      }
      default:
        return plain(404, "try /metrics, /livez or /readyz");
    }
  };

  const server = createServer(({ url }, response) => {
    void pageAt(url?.split("?")[0])
      .catch((error: unknown) => plain(500, messageOf(error)))
      .then(({ status, body, type }) => response.writeHead(status, { "content-type": type }).end(body));
  });
  server.maxConnections = MAX_CONNECTIONS;
  return {
    address: await listen(server, address, "--metrics-listen"),
    close: () => server.close().closeAllConnections(),
  };
}

function plain(status: number, line: string): Page {
  return { status, body: `${line}\n`, type: "text/plain; charset=utf-8" };
}
