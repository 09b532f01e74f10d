import { spawn } from "node:child_process";
import { once } from "node:events";
import { connect } from "node:net";
import { dirname } from "node:path";
import { onTestFinished, vi } from "vitest";
import { tempFile } from "./temp.js";

export const portOf = (address: string) => Number(address.split(":")[1]);

/** Runs a proxy for one test, and waits until it listens. */
export async function startProxy(address: string, program: string, args: string[]) {
  const proxy = spawn(program, args);
  const closed = once(proxy, "close");
  onTestFinished(async () => void (proxy.kill("SIGKILL"), await closed));
  let log = "";
  proxy.stderr.on("data", (chunk) => (log += chunk));
  await vi.waitFor(
    async () => {
      const socket = connect(portOf(address), "127.0.0.1");
      await once(socket, "connect").catch(() => Promise.reject(new Error(log)));
      socket.destroy();
    },
    { timeout: 30_000 },
  );
  return { address, log: () => log };
}

/** nginx with these lines in its `http` block, one of which listens on `address`. */
export function startNginx(address: string, lines: string) {
  const temporaries = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(
    (kind) => `${kind}_temp_path .;`,
  );
  const config = tempFile(
    "nginx.conf",
    `daemon off; master_process off; pid nginx.pid; error_log stderr;
    events {}
    http {
      access_log off; ${temporaries.join(" ")}
      ${lines}
    }`,
  );
  return startProxy(address, "nginx", ["-p", dirname(config), "-c", config]);
}
