import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { onTestFinished, vi } from "vitest";

export const WEIR = fileURLToPath(new URL("../../dist/src/cli/main.js", import.meta.url));

const CLEAN_ENV = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !name.startsWith("WEIR_")),
);

/** Runs the built `weir` command. `prefix` is a program to run it under. */
export function spawnWeir(args: string[], { env = {}, prefix = [] as string[] } = {}) {
  const [program, ...rest] = [...prefix, process.execPath, WEIR, ...args];
  const child = spawn(program!, rest, { env: { ...CLEAN_ENV, WEIR_SKIP_WARM_UP: "true", ...env } });
  const output = { stdout: "", stderr: "" };
  const logs: Record<string, unknown>[] = [];
  createInterface(child.stdout).on("line", (line) => {
    output.stdout += `${line}\n`;
    if (line.startsWith('{"level"')) logs.push(JSON.parse(line));
  });
  child.stderr.on("data", (chunk) => (output.stderr += chunk));
  let hasExited = false;
  const exited = once(child, "close").then(([code]) => {
    hasExited = true;
    return { code: code as number | null, ...output };
  });
  return {
    child,
    pid: child.pid!,
    output,
    logs,
    exited,
    /** The first log line from index `from` whose message matches. */
    async waitForLog(pattern: RegExp, from = 0) {
      const find = () => logs.slice(from).find(({ msg }) => pattern.test(String(msg)));
      await vi.waitUntil(() => find() ?? hasExited, { timeout: 50_000, interval: 10 });
      const line = find();
      if (line) return line;
      const how = child.signalCode ?? child.exitCode;
      throw new Error(`weir ended (${how}) without logging ${pattern}:\n${output.stdout}${output.stderr}`);
    },
    stop(signal: NodeJS.Signals = "SIGTERM") {
      child.kill(signal);
      return exited;
    },
  };
}

/** Runs a `weir` command to its end. */
export function runWeir(args: string[], env = {}) {
  return spawnWeir(args, { env }).exited;
}

type SpawnOptions = Parameters<typeof spawnWeir>[1];

/** Runs `weir serve` on a free port. */
function spawnServer(args: string[], options?: SpawnOptions) {
  return spawnWeir(["serve", "--listen", "127.0.0.1:0", ...args], options);
}

/** The same, for one test: it is killed when the test ends, whether or not it has come to serve. */
export function spawnForTest(args: string[], options?: SpawnOptions) {
  const weir = spawnServer(args, options);
  onTestFinished(async () => void (await weir.stop("SIGKILL")));
  return weir;
}

async function untilServing(weir: ReturnType<typeof spawnWeir>) {
  const { address, httpAddress, metricsAddress } = await weir.waitForLog(/^serving$/).catch(async (error) => {
    await weir.stop("SIGKILL");
    throw error;
  });
  return {
    ...weir,
    address: address as string,
    httpAddress: httpAddress as string,
    metricsAddress: metricsAddress as string,
  };
}

/** Starts `weir serve` on a free port, and waits until it serves. The caller stops it. */
export function startWeir(args: string[], options?: SpawnOptions) {
  return untilServing(spawnServer(args, options));
}

/** The same, for one test: it is killed when the test ends. */
export function weirForTest(args: string[], options?: SpawnOptions) {
  return untilServing(spawnForTest(args, options));
}
