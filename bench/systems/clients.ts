import { Redis } from "ioredis";
import { RateLimiterRedis, RateLimiterRes } from "rate-limiter-flexible";
import { WeirClient } from "../../src/client/index.js";
import { library } from "../generator/library.js";
import { WINDOW } from "../generator/model.js";
import { HOST } from "../harness/program.js";
import type { Contender } from "./contender.js";
import { startRedis } from "./redis.js";
import { weir } from "./weir.js";

export const CALLERS = 256;

export const WEIR_CLIENT = weir(
  "Weir's TypeScript client",
  library(CALLERS, (port, { limit, windowMs }) => {
    const client = new WeirClient(`${HOST}:${port}`);
    return {
      allow: (key) => client.allow({ key, limit, windowMs }).then(({ allowed }) => allowed),
      close: () => client.close(),
    };
  }),
);

function flexible(manner: string, enableAutoPipelining: boolean): Contender {
  return {
    name: `rate-limiter-flexible (not exact)${manner}`,
    needs: ["redis-server"],
    start: startRedis,
    protocol: library(CALLERS, (port, { limit, windowMs }) => {
      const storeClient = new Redis(port, HOST, { enableAutoPipelining });
      const limiter = new RateLimiterRedis({ storeClient, points: limit, duration: windowMs / 1000 });
      return {
        allow: (key) => limiter.consume(key).then(() => true, refused),
        close: () => storeClient.disconnect(),
      };
    }),
    model: WINDOW,
    isNode: true,
  };
}

/** It rejects for a refusal as well as for an error. */
export function refused(cause: unknown): false {
  if (cause instanceof RateLimiterRes) return false;
  throw cause;
}

export const FLEXIBLE = flexible("", false);
export const FLEXIBLE_PIPELINED = flexible(", pipelined", true);
