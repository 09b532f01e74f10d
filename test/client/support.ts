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

export const times = <Item>(length: number, make: (index: number) => Item) =>
  Array.from({ length }, (_, index) => make(index));
