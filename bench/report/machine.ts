import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { arch, cpus, release, totalmem } from "node:os";
import { isOnPath } from "../harness/program.js";
import { table } from "./tables.js";

const PACKAGES = ["@grpc/grpc-js", "ioredis", "rate-limiter-flexible"];
const PROGRAMS = ["redis-server", "throttlecrab-server", "nats-server", "etcd"];

export function describeMachine(): string {
  const { resolve } = createRequire(import.meta.url);
  const packageVersion = (name: string): string =>
    (JSON.parse(readFileSync(resolve(`${name}/package.json`), "utf8")) as { version: string }).version;
  const rows = [
    ["Processor", `${cpus()[0]!.model}, ${arch()}, ${cpus().length} cores`],
    ["Memory", `${Math.round(totalmem() / 2 ** 30)} GiB`],
    ["Linux", /^[\d.]+/.exec(release())![0]],
    ["Node", process.versions.node],
    ...PACKAGES.map((name) => [name, packageVersion(name)]),
    ...PROGRAMS.filter(isOnPath).map((name) => [name, printedVersion(name, "--version")]),
    ...(isOnPath("gubernator") ? [["gubernator", gubernatorVersion()]] : []),
  ];
  return table(["Part", "Version"], rows, 2);
}

/**
 * What one random read among 16 MiB takes. On a shared host it grows severalfold while other machines fill the
 * processor's cache, and the systems that are measured do not all slow down alike.
 */
export function memoryWaitNs(): number {
  const lines = 2 ** 18;
  const next = new Int32Array(lines * 16);
  // A full-period generator, so that each cache line says where to read next and all are visited.
  for (let line = 0; line < lines; line++) next[line * 16] = ((line * 1_664_525 + 1) % lines) * 16;
  const startedAt = performance.now();
  let reads = 1;
  for (let at = next[0]!; at !== 0; at = next[at]!) reads++;
  return Math.round(((performance.now() - startedAt) * 1e6) / reads);
}

function printedVersion(program: string, flag: string): string {
  return /\d+\.\d+\.\d+/.exec(spawnSync(program, [flag], { encoding: "utf8" }).stdout)?.[0] ?? "unknown";
}

/** It has no flag for this, but Go writes a module's version into what it builds. */
function gubernatorVersion(): string {
  const path = spawnSync("sh", ["-c", "command -v gubernator"], { encoding: "utf8" }).stdout.trim();
  return /\nmod\t\S+\tv(\S+)/.exec(readFileSync(path, "latin1"))?.[1] ?? "unknown";
}
