import type { Logger } from "pino";
import { AggregatorRegistry, type Registry } from "prom-client";
import { formatAddress, type Address } from "../config/address.js";
import { Memory } from "../core/memory.js";
import { MonotonicClock, type Clock } from "../journal/clock.js";
import type { StoreResources } from "../owner/store.js";
import { Tally } from "../owner/tally.js";
import { Closers } from "./closers.js";
import { createStore } from "./create-store.js";
import { startFront, type Front } from "./front.js";
import { addOwnerMetrics, createRegistry } from "./metrics.js";
import { startProbes } from "./probes.js";
import { loadRules } from "./rules.js";
import { checkSettings, type Settings } from "./settings.js";
import { VERSION } from "./version.js";
import { Workers } from "./workers.js";

export interface Node {
  readonly address: Address;
  readonly metricsAddress: Address | undefined;
  /** Answers the calls that it took, syncs the journal, and lets go of everything. */
  close(): Promise<void>;
}

/** Wires a node together, and resolves once it serves. It listens first, so that probes answer during a replay. */
export function startNode(
  settings: Settings,
  logger: Logger,
  clock: Clock = new MonotonicClock(),
): Promise<Node> {
  return Closers.guard(async (closers) => {
    await checkSettings(settings);
    let isServing = false;
    const { envoyConfig, ...rules } = closers.add(await loadRules(settings, logger));
    const resources: StoreResources = {
      ...rules,
      clock,
      logger,
      version: VERSION,
      memory: new Memory(settings.maxMemory),
      tally: new Tally(),
      setServing: (value) => front.setServing((isServing = value)),
    };
    const store = closers.add(await createStore(settings, resources));

    const registry = settings.metricsListen && createRegistry();
    if (registry) addOwnerMetrics(registry, store, resources, () => isServing);
    const front: Front = closers.add(
      await (settings.workers > 1
        ? Workers.start(store, settings, logger, envoyConfig)
        : startFront({
            owner: store,
            settings,
            logger,
            registry,
            envoyConfig,
            acceptPeer: store.acceptPeer,
          })),
    );
    const probes =
      registry &&
      closers.add(
        await startProbes(
          settings.metricsListen,
          () => isServing,
          () => gather(registry, front),
        ),
      );

    const address = formatAddress(front.address);
    const metricsAddress = probes && formatAddress(probes.address);
    logger.info({ address, metricsAddress, version: VERSION }, "listening");
    await store.open(address);
    closers.add({ close: () => store.leave?.() });
    logger.info({ address, metricsAddress, keys: store.stats().keys }, "serving");
    return { address: front.address, metricsAddress: probes?.address, close: () => closers.close() };
  });
}

async function gather(registry: Registry, front: Front): Promise<Registry> {
  if (!(front instanceof Workers)) return registry;
  return AggregatorRegistry.aggregate([await registry.getMetricsAsJSON(), ...(await front.metrics())]);
}
