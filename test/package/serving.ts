import { spawn, type SpawnOptions } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { onTestFinished } from "vitest";

/** Starts a command that ends up running `weir serve`, for one test, and waits until it serves. */
export async function serving([program, ...args]: string[], options: SpawnOptions) {
  // A process group of its own, since npm runs the server as a grandchild.
  const child = spawn(program!, args, { ...options, detached: true, stdio: ["ignore", "pipe", "inherit"] });
  let isRunning = true;
  const closed = once(child, "close").finally(() => (isRunning = false));
  const stop = async () => {
    if (isRunning) process.kill(-child.pid!, "SIGTERM");
    return (await closed)[0] as number | null;
  };
  onTestFinished(async () => void (await stop()));

  const address = await new Promise<string>((resolve, reject) => {
    createInterface(child.stdout!).on("line", (line) => {
      if (line.includes('"msg":"serving"')) resolve(JSON.parse(line).address);
    });
    closed.then(([code]) => reject(new Error(`${program} ended with ${code} before it served`)), reject);
  });
  return { address, stop };
}
