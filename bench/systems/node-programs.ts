import { fileURLToPath } from "node:url";
import { ALL_ADMITTED } from "../generator/model.js";
import { freePort, HOST, isListening, launch } from "../harness/program.js";
import { tempDirectory } from "../harness/trial.js";
import type { Contender } from "./contender.js";
import { WEIR_SINGLES, WEIR_UNARY } from "./weir.js";

/** A program in this folder, which takes a port and a directory, and is called as Weir is. */
function program(like: Contender, name: string, file: string, model = like.model): Contender {
  return {
    ...like,
    name,
    model,
    async start() {
      const port = await freePort();
      const path = fileURLToPath(new URL(file, import.meta.url));
      const running = launch([process.execPath, path, HOST, `${port}`, tempDirectory()]);
      await running.ready(() => isListening(port));
      return { ports: [port], pids: [running.pid] };
    },
  };
}

export const WEIR_ON_GRPC_JS = program(WEIR_UNARY, "Weir in a grpc-js server, unary", "grpc-js-server.js");
export const IDLE_HTTP2 = program(
  WEIR_UNARY,
  "node:http2, unary, deciding nothing",
  "idle-server.js",
  ALL_ADMITTED,
);
export const IDLE_STREAM = program(
  WEIR_SINGLES,
  "node:http2, stream of 1, deciding nothing",
  "idle-server.js",
  ALL_ADMITTED,
);
