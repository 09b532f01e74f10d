import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { chmod, open, readdir, rm } from "node:fs/promises";
import { connect, createServer } from "node:net";
import { join } from "node:path";

/**
 * Claims a directory, and returns the way to let it go. A claim is a listening Unix socket in it, which
 * the kernel closes however the process ends, and which other containers on the same volume can see.
 * Each claimant listens first and then looks for others, so two can never both succeed.
 */
export async function lockDirectory(directory: string): Promise<() => Promise<void>> {
  const handle = await open(directory, "r");
  // A socket's path is limited to about 100 bytes.
  const base = process.platform === "linux" ? `/proc/self/fd/${handle.fd}` : directory;
  const name = `lock-${randomBytes(4).toString("hex")}`;
  const server = createServer((socket) => socket.destroy()).unref();
  const unlock = async (): Promise<void> => {
    await new Promise((resolve) => server.close(resolve));
    await handle.close();
  };
  try {
    await once(server.listen(join(base, name)), "listening");
    await chmod(join(directory, name), 0o600);
    for (const other of await readdir(directory)) {
      if (other === name || !/^lock-[0-9a-f]{8}$/.test(other)) continue;
      if (await isListening(join(base, other))) {
        throw new Error(`another Weir is using ${directory}: stop it, or give this one another --data-dir`);
      }
      await rm(join(directory, other), { force: true });
    }
  } catch (error) {
    await unlock();
    throw error;
  }
  return unlock;
}

async function isListening(path: string): Promise<boolean> {
  const socket = connect(path);
  try {
    await once(socket, "connect");
    return true;
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    return code !== "ECONNREFUSED" && code !== "ENOENT";
  } finally {
    socket.destroy();
  }
}
