import { pino } from "pino";
import { onTestFinished, vi } from "vitest";
import { formatAddress } from "../../src/config/address.js";
import { startNode } from "../../src/node/node.js";
import { DEFAULT_SETTINGS, type Settings } from "../../src/node/settings.js";
import { ManualClock } from "./manual-clock.js";
import { connectForTest } from "./rpc.js";

/** A node in this process, on a free port and a manual clock. It stops when the test ends. */
export async function clockedNode(settings: Partial<Settings>, clock = new ManualClock()) {
  const listen = { host: "127.0.0.1", port: 0 };
  const all = { ...DEFAULT_SETTINGS, listen, skipWarmUp: true, ephemeral: !settings.dataDir, ...settings };
  const node = await startNode(all, pino({ level: "silent" }), clock);
  onTestFinished(() => node.close());
  await node.ready;
  const address = formatAddress(node.front.address);
  const rpc = connectForTest(address);
  const digests = async () => {
    const { policies, envoy } = await rpc.call("GetStatus");
    return `${policies?.digest} ${envoy?.digest}`;
  };
  return {
    address,
    httpAddress: node.front.httpAddress && formatAddress(node.front.httpAddress),
    metricsAddress: node.metricsAddress && formatAddress(node.metricsAddress),
    rpc,
    clock,
    setServing: (isServing: boolean) => node.front.setServing(isServing),
    close: () => node.close(),
    /** Changes the configuration's files, and waits until the node has loaded them. */
    async reload(change: () => void) {
      const before = await digests();
      change();
      await vi.waitUntil(async () => (await digests()) !== before, { timeout: 30_000 });
    },
  };
}
