import { pino } from "pino";
import { onTestFinished, vi } from "vitest";
import { formatAddress } from "../../src/config/address.js";
import { startNode } from "../../src/node/node.js";
import { DEFAULT_SETTINGS, type Settings } from "../../src/node/settings.js";
import { connectForTest } from "./rpc.js";

/** A clock that moves only when a test moves it. */
export function manualClock() {
  let nowMs = 1_800_000_000_000;
  return {
    now: () => nowMs,
    advanceTo: (timeMs: number) => void (nowMs = Math.max(nowMs, timeMs)),
    advance: (ms: number) => void (nowMs += ms),
  };
}

/** A node in this process, on a free port and such a clock. It stops when the test ends. */
export async function clockedNode(settings: Partial<Settings>, clock = manualClock()) {
  const listen = { host: "127.0.0.1", port: 0 };
  const all = { ...DEFAULT_SETTINGS, listen, ephemeral: !settings.dataDir, ...settings };
  const node = await startNode(all, pino({ level: "silent" }), clock);
  onTestFinished(() => node.close());
  const address = formatAddress(node.address);
  const rpc = connectForTest(address);
  const digests = async () => {
    const { policies, envoy } = await rpc.call("GetStatus");
    return `${policies?.digest} ${envoy?.digest}`;
  };
  return {
    address,
    metricsAddress: node.metricsAddress && formatAddress(node.metricsAddress),
    rpc,
    clock,
    close: () => node.close(),
    /** Changes the configuration's files, and waits until the node has loaded them. */
    async reload(change: () => void) {
      const before = await digests();
      change();
      await vi.waitUntil(async () => (await digests()) !== before, { timeout: 30_000 });
    },
  };
}
