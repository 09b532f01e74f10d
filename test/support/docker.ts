import { spawnSync } from "node:child_process";
import { describe } from "vitest";

/** Asks the docker command, so that DOCKER_HOST and contexts count. A client with no engine fails. */
export function hasDockerEngine() {
  const version = ["version", "--format", "{{.Server.Version}}"];
  return spawnSync("docker", version, { stdio: "ignore", timeout: 20_000 }).status === 0;
}

/** Tests that need a Docker engine. They skip, by name, where none answers: under .ci/run too. */
export function describeWithDocker(name: string, tests: () => void) {
  if (hasDockerEngine()) describe(name, tests);
  else describe.skip(`${name} (skipped: no Docker engine answers)`, tests);
}
