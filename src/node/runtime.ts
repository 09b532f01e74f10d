import { setFlagsFromString } from "node:v8";

const V8_FLAGS = [
  // A full collection is done in small steps between calls. On a busy host, V8's own threads would take the
  // core for tens of milliseconds instead.
  "--no-concurrent-marking",
  "--no-concurrent-sweeping",
  "--no-concurrent-array-buffer-sweeping",
  // Moving the heap's objects is most of the longest pauses, and gains little: keys are not in the heap.
  "--no-compact",
  // The pause at a full collection's end grows with the garbage, so one comes before there is much.
  "--heap-growing-percent=100",
  // A call's objects live for a few turns, or a round trip or two in a cluster. V8 would take them for
  // long-lived and make them in its old space, where only a full collection frees them and all that they hold.
  "--no-allocation-site-pretenuring",
  // The last and costliest compiling is then done during the warm-up, and not a few seconds into real load.
  "--invocation-count-for-turbofan=1000",
];

/** Tunes a process that does nothing but run Weir. Call it before it serves. */
export function tuneRuntime(): void {
  for (const flag of V8_FLAGS) setFlagsFromString(flag);
  // With the default pool, nearly every batch's reply would be an allocation of its own.
  Buffer.poolSize = 64 * 1024;
}
