import { createServer, type AddressInfo } from "node:net";
import { afterAll, beforeAll, onTestFinished } from "vitest";
import { WeirClient, type ClientOptions } from "../../src/client/index.js";
import { startWeir } from "../support/weir-process.js";

/** A client that is patient enough for a loaded machine, and is closed when the test ends. */
export function clientForTest(address: string | string[], options: ClientOptions = {}) {
  const client = new WeirClient(address, { timeoutMs: 30_000, ...options });
  onTestFinished(() => client.close());
  return client;
}

/** One server for all of a file's tests. */
export function sharedWeir(args: string[] = []) {
  const shared = { address: "" };
  let weir: Awaited<ReturnType<typeof startWeir>>;
  beforeAll(async () => {
    weir = await startWeir(["--ephemeral", ...args]);
    shared.address = weir.address;
  });
  afterAll(async () => void (await weir.stop("SIGKILL")));
  return shared;
}

/** A loopback address where nothing listens. */
export async function deadAddress() {
  const server = createServer();
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
  const { port } = server.address() as AddressInfo;
  await new Promise((resolve) => server.close(resolve));
  return `127.0.0.1:${port}`;
}

export const times = <Item>(length: number, make: (index: number) => Item) =>
  Array.from({ length }, (_, index) => make(index));
