// The other side of `readInThread`. What is thrown here rejects there.
import { parentPort, workerData } from "node:worker_threads";
import type { ThreadJob } from "./read-in-thread.js";

const { moduleUrl, name, path } = workerData as ThreadJob;
const readers = (await import(moduleUrl)) as Record<string, (path: string) => Promise<unknown>>;
parentPort!.postMessage(await readers[name]!(path));
