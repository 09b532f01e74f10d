import { setFlagsFromString } from "node:v8";

/**
 * Tunes a process that does nothing but run Weir. Call it before the server's modules are loaded.
 *
 * Each call leaves garbage in `node:http2` that only a full collection frees, and that collection's pause
 * grows with the garbage. So the heap may grow by only a little between two of them. Marking is done in
 * small steps between calls: on a busy host, marking threads would take the core for tens of milliseconds.
 */
export function tuneRuntime(): void {
  setFlagsFromString("--heap-growing-percent=30");
  setFlagsFromString("--no-concurrent-marking");
  // With the default pool, nearly every batch's reply would be an allocation of its own.
  Buffer.poolSize = 64 * 1024;
}
