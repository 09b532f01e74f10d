import { fileURLToPath } from "node:url";
import { ALL_ADMITTED } from "../generator/model.js";
import { freePort, HOST, isListening, launch } from "../harness/program.js";
import type { Contender } from "./contender.js";
import { WEIR_SINGLES, WEIR_UNARY } from "./weir.js";

function idle(like: Contender, name: string, file: string): Contender {
  return {
    ...like,
    name,
    async start() {
      const port = await freePort();
      const program = launch([
        process.execPath,
        fileURLToPath(new URL(file, import.meta.url)),
        `${HOST}:${port}`,
      ]);
      await program.ready(() => isListening(port));
      return { ports: [port], pids: [program.pid] };
    },
    model: ALL_ADMITTED,
  };
}

export const IDLE_GRPC_JS = idle(WEIR_UNARY, "grpc-js, a handler that does nothing", "idle-server.js");
export const IDLE_STREAM = idle(
  WEIR_SINGLES,
  "grpc-js, stream of 1, deciding nothing",
  "idle-stream-server.js",
);
