const SLICE_MS = 0.5;

/** Runs long work half a millisecond at a time. Between slices it awaits `pause`, which may throw to stop it. */
export async function inSlices<Step>(
  work: Iterable<Step>,
  pause: (steps: number, truthySteps: number) => Promise<unknown>,
): Promise<void> {
  let steps = 0;
  let truthySteps = 0;
  let endsAt = performance.now() + SLICE_MS;
  for (const step of work) {
    if (step) truthySteps++;
    if (++steps % 8 !== 0 || performance.now() < endsAt) continue;
    await pause(steps, truthySteps);
    steps = truthySteps = 0;
    endsAt = performance.now() + SLICE_MS;
  }
}
