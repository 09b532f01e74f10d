import { execFileSync } from "node:child_process";
import { allowedCores } from "./proc.js";
import { afterTrial } from "./trial.js";

const [SERVER_CORE = 0, GENERATOR_CORE = SERVER_CORE] = allowedCores();

let isPinned = true;

/** Where the next server is to run, as `taskset` writes it. */
export function serverCores(): string {
  return isPinned ? `${SERVER_CORE}` : `${SERVER_CORE},${GENERATOR_CORE}`;
}

export function pinGenerator(): void {
  isPinned = true;
  moveGenerator(`${GENERATOR_CORE}`);
}

/** For the rest of this trial, the servers and the generator share both cores. */
export function unpin(): void {
  isPinned = false;
  moveGenerator(serverCores());
  afterTrial(pinGenerator);
}

function moveGenerator(cores: string): void {
  const move = (): unknown =>
    execFileSync("taskset", ["--all-tasks", "--cpu-list", "--pid", cores, `${process.pid}`]);
  try {
    move();
  } catch {
    move(); // It fails if one of Node's short-lived threads ends meanwhile.
  }
}
