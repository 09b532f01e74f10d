import type { Logger } from "pino";
import { AggregatorRegistry, type Registry } from "prom-client";
import { formatAddress, type Address } from "../config/address.js";
import type { Reloading } from "../config/reloading.js";
import { Memory } from "../core/memory.js";
import type { EnvoyConfig } from "../envoy/rule-tree.js";
import { MonotonicClock, type Clock } from "../journal/clock.js";
import type { Store, StoreResources } from "../owner/store.js";
import { Tally } from "../owner/tally.js";
import { Closers } from "./closers.js";
import { createStore } from "./create-store.js";
import { startFront, type Front, type FrontParts } from "./front.js";
import { addOwnerMetrics, createRegistry } from "./metrics.js";
import { startProbes } from "./probes.js";
import { loadRules } from "./rules.js";
import { checkSettings, type Settings } from "./settings.js";
import { VERSION } from "./version.js";
import { Workers } from "./workers.js";

export interface Node<Kind extends Front> {
  readonly front: Kind;
  readonly metricsAddress: Address | undefined;
  isServing(): boolean;
  /** Answers the calls that it took, syncs the journal, and lets go of everything. */
  close(): Promise<void>;
}

/** What the owner's process gives its front. */
interface OwnerParts extends FrontParts {
  readonly owner: Store;
  readonly envoyConfig: Reloading<EnvoyConfig> | undefined;
}

/** A node with a port of its own, as `weir serve` runs it. */
export function startNode(
  settings: Settings,
  logger: Logger,
  clock: Clock = new MonotonicClock(),
): Promise<Node<Required<Front>>> {
  return openNode(settings, logger, clock, (parts) =>
    settings.workers > 1
      ? Workers.start(parts.owner, settings, logger, parts.envoyConfig)
      : startFront(parts),
  );
}

/** Wires a node together, and resolves once it serves. It listens first, so that probes answer during a replay. */
export function openNode<Kind extends Front>(
  settings: Settings,
  logger: Logger,
  clock: Clock,
  openFront: (parts: OwnerParts) => Promise<Kind>,
): Promise<Node<Kind>> {
  return Closers.guard(async (closers) => {
    await checkSettings(settings);
    let serving = false;
    const isServing = (): boolean => serving;
    const { envoyConfig, ...rules } = closers.add(await loadRules(settings, logger));
    const resources: StoreResources = {
      ...rules,
      clock,
      logger,
      version: VERSION,
      memory: new Memory(settings.maxMemory),
      tally: new Tally(),
      setServing: (value) => front.setServing((serving = value)),
    };
    const store = closers.add(await createStore(settings, resources));

    const registry = settings.metricsListen && createRegistry();
    if (registry) addOwnerMetrics(registry, store, resources, isServing);
    const parts = { owner: store, settings, logger, registry, envoyConfig, acceptPeer: store.acceptPeer };
    const front: Kind = closers.add(await openFront(parts));
    const probes =
      registry &&
      closers.add(await startProbes(settings.metricsListen, isServing, () => gather(registry, front)));

    const address = front.address && formatAddress(front.address);
    const metricsAddress = probes && formatAddress(probes.address);
    if (address) logger.info({ address, metricsAddress, version: VERSION }, "listening");
    await store.open(address ?? "");
    closers.add({ close: () => store.leave?.() });
    logger.info({ address, metricsAddress, keys: store.stats().keys }, "serving");
    return { front, metricsAddress: probes?.address, isServing, close: () => closers.close() };
  });
}

async function gather(registry: Registry, front: Front): Promise<Registry> {
  if (!(front instanceof Workers)) return registry;
  return AggregatorRegistry.aggregate([await registry.getMetricsAsJSON(), ...(await front.metrics())]);
}
