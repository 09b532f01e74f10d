import { spawn, type SpawnOptionsWithoutStdio } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";

/** The checkout. */
export const ROOT = fileURLToPath(new URL("../..", import.meta.url));

export type RunOptions = SpawnOptionsWithoutStdio & { input?: string };

/** Runs an outside program to its end, with no shell. */
export async function run([program, ...args]: string[], { input, ...options }: RunOptions = {}) {
  const child = spawn(program!, args, options);
  child.stdin.on("error", () => undefined).end(input); // It may end without reading.
  const [stdout, stderr, [code]] = await Promise.all([
    text(child.stdout),
    text(child.stderr),
    once(child, "close"),
  ]);
  return { code: code as number | null, stdout, stderr };
}

/** Returns its standard output, or fails with all that it printed. */
export async function mustRun(command: string[], options?: RunOptions) {
  const { code, stdout, stderr } = await run(command, options);
  if (code !== 0) throw new Error(`${command.join(" ")} ended with ${code}:\n${stdout}${stderr}`);
  return stdout;
}
