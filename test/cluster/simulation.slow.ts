import { expect, it } from "vitest";
import { TRACED_SEED } from "./simulation/cluster.js";
import { randomRun } from "./simulation/random-run.js";

// `npm test` has the first seeds. SIMULATION_SEEDS=10000 runs more.
const FIRST_SEED = 31;
const COUNT = Number(process.env.SIMULATION_SEEDS ?? 200);
const SEEDS = TRACED_SEED
  ? [Number(TRACED_SEED)]
  : Array.from({ length: COUNT }, (_, index) => FIRST_SEED + index);

it.each(SEEDS)("keeps every guarantee through simulated faults, and heals (seed %i)", async (seed) => {
  expect((await randomRun(seed)).violations.slice(0, 3)).toEqual([]);
});
