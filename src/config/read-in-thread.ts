import { once } from "node:events";
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";
import { Worker } from "node:worker_threads";

/** A thread runs built code, even when this module is run from its source. */
const BUILT = pathToFileURL(createRequire(import.meta.url).resolve("weir-grpc/server"));

export interface ThreadJob {
  readonly moduleUrl: string;
  readonly name: string;
  readonly path: string;
}

/**
 * Calls a module's function on `path` in a thread of its own: parsing a large file takes far longer than
 * a caller can wait. `module` is relative to src/, and the function must return plain data.
 */
export async function readInThread<Data>(module: string, name: string, path: string): Promise<Data> {
  const workerData: ThreadJob = { moduleUrl: new URL(module, BUILT).href, name, path };
  const worker = new Worker(new URL("config/thread-main.js", BUILT), { workerData });
  const [data] = (await once(worker, "message")) as [Data];
  return data;
}
