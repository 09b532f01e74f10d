import { fileURLToPath } from "node:url";
import { ALL_ADMITTED } from "../generator/model.js";
import { freePort, HOST, isListening, launch } from "../harness/program.js";
import type { Contender } from "./contender.js";
import { WEIR_UNARY } from "./weir.js";

const PROGRAM = fileURLToPath(new URL("idle-server.js", import.meta.url));

export const IDLE_GRPC_JS: Contender = {
  ...WEIR_UNARY,
  name: "grpc-js, a handler that does nothing",
  async start() {
    const port = await freePort();
    const program = launch([process.execPath, PROGRAM, `${HOST}:${port}`]);
    await program.ready(() => isListening(port));
    return { ports: [port], pids: [program.pid] };
  },
  model: ALL_ADMITTED,
};
