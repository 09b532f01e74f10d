import { connect, createServer, type Socket } from "node:net";
import { pino } from "pino";
import { afterAll, beforeAll, onTestFinished } from "vitest";
import { WeirClient, type ClientOptions } from "../../src/client/index.js";
import { formatAddress } from "../../src/config/address.js";
import { startFront } from "../../src/node/front.js";
import { DEFAULT_SETTINGS } from "../../src/node/settings.js";
import type { Owner } from "../../src/owner/owner.js";
import { listenOnLoopback } from "../support/ports.js";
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

export const STUCK_OWNER: Owner = { run: () => new Promise<never>(() => undefined) };

/** Weir's own port, in this process, in front of an owner that does what a test needs on cue. */
export async function frontForTest(
  owner: Owner,
  { listen = { host: "127.0.0.1", port: 0 }, isServing = true, isClustered = false } = {},
) {
  const front = await startFront({
    owner,
    settings: { ...DEFAULT_SETTINGS, listen },
    logger: pino({ level: "silent" }),
    metrics: undefined,
    envoyConfig: undefined,
    acceptPeer: isClustered ? (outgoing) => outgoing : undefined,
  });
  onTestFinished(() => front.close());
  front.setServing(isServing);
  return { ...front, address: formatAddress(front.address) };
}

/** A TCP relay to a server. `mute` holds back replies on the connections that are open, and `cut` breaks those. */
export async function relayForTest(address: string) {
  const pairs: [Socket, Socket][] = [];
  const server = createServer((near) => {
    const far = connect(Number(address.split(":")[1]), "127.0.0.1");
    for (const socket of [near, far]) socket.on("error", () => undefined);
    near.pipe(far).pipe(near);
    pairs.push([near, far]);
  });
  const port = await listenOnLoopback(server);
  const cut = () => pairs.flat().forEach((socket) => socket.destroy());
  const close = () => void (server.close(), cut());
  onTestFinished(close);
  return {
    address: `127.0.0.1:${port}`,
    mute: () => pairs.forEach(([near, far]) => far.unpipe(near)),
    unmute: () => pairs.forEach(([near, far]) => far.pipe(near)),
    cut,
    close,
  };
}

/** Keeps the event loop from turning. */
export function block(ms: number) {
  for (const until = performance.now() + ms; performance.now() < until;);
}

export const times = <Item>(length: number, make: (index: number) => Item) =>
  Array.from({ length }, (_, index) => make(index));
