import type { Load, Rule } from "./load.js";
import type { Outcome } from "./session.js";

/** The least and the most that `count` checks on one new key may score, within `seconds`. */
export type Model = (count: number, rule: Rule, seconds: number) => readonly [least: number, most: number];

/** Within one window, an exact log and a fixed window admit the same. */
export const WINDOW: Model = (count, { limit, windowMs }, seconds) => [
  Math.min(count, limit),
  Math.min(count, limit * Math.ceil((seconds * 1000) / windowMs)),
];

export const REFILLING: Model = (count, { limit, windowMs }, seconds) => [
  Math.min(count, limit),
  Math.min(count, limit + Math.ceil((limit * seconds * 1000) / windowMs)),
];

export function exactly(score: (count: number) => number): Model {
  return (count) => [score(count), score(count)];
}

export const ALL_ADMITTED = exactly((count) => count);
export const NONE_ADMITTED = exactly(() => 0);

/** Throws unless the outcome is what the model gives for the keys that were sent. */
export function checkScore(model: Model, load: Load, { decisions, score, seconds }: Outcome): void {
  if (Number.isNaN(score)) throw new Error("the server answered with an error");
  const counts = new Uint32Array(load.keys);
  for (let index = 0; index < decisions; index++) counts[load.idAt(index) % load.keys]!++;
  let [least, most] = [0, 0];
  for (const count of counts) {
    const range = model(count, load, seconds);
    least += range[0];
    most += range[1];
  }
  if (score < least || score > most) {
    throw new Error(`${decisions} checks scored ${score}, where ${least} to ${most} is right`);
  }
}
