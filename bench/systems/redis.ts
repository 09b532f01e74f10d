import { Redis } from "ioredis";
import { createHash } from "node:crypto";
import { WINDOW } from "../generator/model.js";
import { BY_128, type Shape } from "../generator/protocol.js";
import { resp } from "../generator/resp.js";
import { blankKey } from "../generator/template.js";
import { freePort, HOST, isListening, launch } from "../harness/program.js";
import { tempDirectory } from "../harness/trial.js";
import type { Contender, Server } from "./contender.js";
import { SCRIPTS } from "./redis-scripts.js";

/** With no persistence, and the scripts loaded. */
export async function startRedis(): Promise<Server> {
  const port = await freePort();
  const program = launch([
    ...["redis-server", "--bind", HOST, "--port", `${port}`],
    ...["--dir", tempDirectory(), "--save", "", "--appendonly", "no"],
  ]);
  await program.ready(() => isListening(port));
  const client = new Redis(port, HOST);
  const loading = Object.values(SCRIPTS).map((script) => client.script("LOAD", script));
  await Promise.all(loading).finally(() => client.disconnect());
  return { ports: [port], pids: [program.pid] };
}

export function redis(log: keyof typeof SCRIPTS, manner = "pipelined", shape: Shape = BY_128): Contender {
  const digest = createHash("sha1").update(SCRIPTS[log]).digest("hex");
  return {
    name: `Redis ${log}, ${manner}`,
    needs: ["redis-server"],
    start: startRedis,
    protocol: resp(shape, {
      words: (rule) => ["EVALSHA", digest, 1, blankKey(rule), rule.limit, rule.windowMs],
      replyLines: 1,
    }),
    model: WINDOW,
  };
}

export const REDIS_LIST = redis("list");
export const REDIS_SORTED_SET = redis("sorted set");
export const REDIS_PIPELINED = [REDIS_LIST, REDIS_SORTED_SET];
