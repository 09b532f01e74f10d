import { jetstreamManager } from "@nats-io/jetstream";
import { connect as connectNats } from "@nats-io/transport-node";
import { tmpdir } from "node:os";
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { expect, onTestFinished, vi } from "vitest";
import { connect, type RpcOptions } from "../support/rpc.js";
import { spawnForTest, startWeir, weirForTest } from "../support/weir-process.js";
import { startNats, type NatsOptions } from "./nats.js";

/** A cluster's node never makes its data directory. This keeps it from finding the user's. */
const NO_STATE = { XDG_STATE_HOME: join(tmpdir(), randomUUID()) };

export type Node = Awaited<ReturnType<typeof startNode>>;

export function startNode(url: string, ...args: string[]) {
  return startWeir(["--nats", url, ...args], { env: NO_STATE });
}

export function nodeForTest(url: string, ...args: string[]) {
  return weirForTest(["--nats", url, ...args], { env: NO_STATE });
}

/** A node whose wall clock is wrong by `skewMs`. */
export function skewedNodeForTest(url: string, skewMs: number, ...args: string[]) {
  const script = `const { now } = Date; Date.now = () => now() + ${skewMs};`;
  const NODE_OPTIONS = `--import=data:text/javascript,${encodeURIComponent(script)}`;
  return weirForTest(["--nats", url, ...args], { env: { ...NO_STATE, NODE_OPTIONS } });
}

/** JetStream's API, for a test that looks at the streams or damages them. */
export async function managerForTest(url: string) {
  const connection = await connectNats({ servers: url.split(",") });
  onTestFinished(() => connection.close());
  return jetstreamManager(connection);
}

export async function natsForTest(options?: NatsOptions, size = 1) {
  const nats = await startNats(size, options);
  onTestFinished(nats.stop);
  return nats;
}

/** Waits until these nodes serve every shard, in even shares. Returns the status. */
export async function untilBalanced(nodes: { address: string }[], options?: RpcOptions) {
  const rpc = connect(nodes[0]!.address, options);
  const check = async () => {
    const status = await rpc.call("GetStatus");
    const shards: { owner: string; serving: boolean }[] = status.shards;
    const shares = nodes.map(({ address }) => shards.filter((s) => s.serving && s.owner === address).length);
    expect(shares.sort((a, b) => b - a)).toEqual(
      nodes.map((_, rank) => Math.ceil((16 - rank) / nodes.length)),
    );
    return status;
  };
  return vi.waitFor(check, { timeout: 50_000, interval: 50 }).finally(() => rpc.close());
}

/** What a node says as it refuses to start. */
export async function refusalOf(url: string, ...args: string[]) {
  const { code, stdout, stderr } = await spawnNode(url, ...args).exited;
  expect(code).toBe(1);
  return stdout + stderr;
}

/** A node that may never come to serve. */
export function spawnNode(url: string, ...args: string[]) {
  return spawnForTest(["--nats", url, ...args], { env: NO_STATE });
}
