import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { connect, createServer, type AddressInfo } from "node:net";
import { delimiter, join } from "node:path";
import { serverCores } from "./cores.js";
import { checkOnLoopback } from "./proc.js";
import { afterTrial, waitFor } from "./trial.js";

export const HOST = "127.0.0.1";
const KEPT_OUTPUT_CHARS = 64 * 1024;

export interface Program {
  readonly pid: number;
  /** The end of what it has printed. */
  output(): string;
  /** Waits until `isReady`, and then checks that the program is bound to loopback alone. */
  ready(isReady: () => boolean | Promise<boolean>): Promise<void>;
  kill(): Promise<void>;
}

interface Launch {
  /** Nothing else is inherited, so no setting in the shell changes a server. */
  readonly env?: Record<string, string>;
  readonly stopSignal?: NodeJS.Signals;
}

/** Runs a program on the server's core until the trial ends. */
export function launch(argv: readonly string[], { env, stopSignal = "SIGKILL" }: Launch = {}): Program {
  const child = spawn("taskset", ["--cpu-list", serverCores(), ...argv], {
    env: { PATH: process.env.PATH, ...env },
  });
  const exited = once(child, "exit");
  let output = "";
  for (const stream of [child.stdout, child.stderr]) {
    stream.on("data", (chunk: Buffer) => (output = (output + chunk.toString()).slice(-KEPT_OUTPUT_CHARS)));
  }
  const stop = async (signal: NodeJS.Signals): Promise<void> => {
    child.kill(signal);
    await exited;
  };
  const hasEnded = (): boolean => (child.exitCode ?? child.signalCode) !== null;
  afterTrial(() => {
    if (hasEnded() && !child.killed) console.error(`${argv.join(" ")} ended by itself:\n${output}`);
    return stop(stopSignal);
  });
  return {
    pid: child.pid!,
    output: () => output,
    kill: () => stop("SIGKILL"),
    async ready(isReady) {
      await waitFor(`${argv.join(" ")} to be ready`, () => {
        if (hasEnded()) throw new Error(`${argv[0]!} did not start`);
        return isReady();
      });
      checkOnLoopback(child.pid!);
    },
  };
}

export function isOnPath(program: string): boolean {
  return (process.env.PATH ?? "").split(delimiter).some((directory) => existsSync(join(directory, program)));
}

export async function freePorts(count: number): Promise<number[]> {
  const servers = Array.from({ length: count }, () => createServer().listen(0, HOST));
  await Promise.all(servers.map((server) => once(server, "listening")));
  const ports = servers.map((server) => (server.address() as AddressInfo).port);
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return ports;
}

export async function freePort(): Promise<number> {
  return (await freePorts(1))[0]!;
}

/** Empty while the server is not yet answering. */
export function getJson(port: number, path: string): Promise<Record<string, unknown>> {
  return fetch(`http://${HOST}:${port}${path}`)
    .then((response) => response.json() as Promise<Record<string, unknown>>)
    .catch(() => ({}));
}

export function isListening(port: number): Promise<boolean> {
  const socket = connect(port, HOST);
  return once(socket, "connect")
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}
