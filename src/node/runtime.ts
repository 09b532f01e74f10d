import { performance } from "node:perf_hooks";
import { setFlagsFromString } from "node:v8";

const PACE_INTERVAL_MS = 100;
/** The share of the time for which the event loop is busy, above which the process has none to spare. */
const SATURATED = 0.97;
/** After that, it waits this long before it counts on spare time again. */
const CALM_MS = 500;

/**
 * Tunes a process that does nothing but run Weir. Call it before it serves.
 *
 * A full collection is done in small steps between calls. On a busy host, V8's own threads would take the
 * core for tens of milliseconds instead.
 */
export function tuneRuntime(): void {
  setFlagsFromString("--no-concurrent-marking");
  setFlagsFromString("--no-concurrent-sweeping");
  setFlagsFromString("--no-concurrent-array-buffer-sweeping");
  // Moving the heap's objects is most of the longest pauses, and gains little: keys are not in the heap.
  setFlagsFromString("--no-compact");
  // With the default pool, nearly every batch's reply would be an allocation of its own.
  Buffer.poolSize = 64 * 1024;
}

/**
 * In a cluster, a call's objects live for a round trip or two. V8 would take them for long-lived and make
 * them in its old space, where collecting them costs a fifth of the node's time.
 */
export function tuneForCluster(): void {
  setFlagsFromString("--no-allocation-site-pretenuring");
}

/**
 * Each call leaves garbage in `node:http2` that only a full collection frees, and the pause at that
 * collection's end grows with the garbage. So while there is time to spare, it is spent on collecting
 * early and often. A process that is saturated leaves the pace to V8, and is a quarter faster for it.
 */
export function paceCollections(): void {
  let last = performance.eventLoopUtilization();
  let saturatedAt = -Infinity;
  let isEager = false;
  const setPace = (shouldBeEager: boolean): void => {
    if (shouldBeEager === isEager) return;
    isEager = shouldBeEager;
    setFlagsFromString(`--incremental-marking-hard-trigger=${isEager ? 6 : 0}`);
  };
  setPace(true);
  setInterval(() => {
    const now = performance.eventLoopUtilization();
    if (performance.eventLoopUtilization(now, last).utilization > SATURATED) saturatedAt = performance.now();
    setPace(performance.now() - saturatedAt > CALM_MS);
    last = now;
  }, PACE_INTERVAL_MS).unref();
}
