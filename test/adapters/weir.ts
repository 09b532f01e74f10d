import { onTestFinished, vi } from "vitest";
import { WeirClient, type ClientOptions } from "../../src/client/index.js";
import { clockedNode } from "../support/clocked-node.js";
import { deadAddress } from "../support/ports.js";

function clientFor(address: string, options?: ClientOptions) {
  const client = new WeirClient(address, options);
  onTestFinished(() => client.close());
  return client;
}

/** A Weir whose time, like that of the libraries' memory stores, passes only with `pass`. */
export async function startWeir() {
  const { address, clock } = await clockedNode({});
  vi.useFakeTimers({ toFake: ["Date"], now: clock.ms });
  onTestFinished(() => void vi.useRealTimers());
  const client = clientFor(address);
  return {
    client,
    /** As another process would have. */
    otherClient: () => clientFor(address),
    pass: (ms: number) => void vi.setSystemTime((clock.ms += ms)),
    /** All that Weir has recorded for a key. */
    async recorded(key: string) {
      const { logs } = await client.inspect({ key });
      return logs.reduce((sum, log) => sum + (log.used ?? 0), 0);
    },
  };
}

export type Weir = Awaited<ReturnType<typeof startWeir>>;

/** A client whose Weir is down. */
export async function strandedClient(onOutage: ClientOptions["onOutage"]) {
  return clientFor(await deadAddress(), { onOutage, timeoutMs: 30 });
}

/** Runs a step so many times, one after another. */
export async function times<Result>(count: number, step: () => Promise<Result>) {
  const results: Result[] = [];
  while (results.length < count) results.push(await step());
  return results;
}
