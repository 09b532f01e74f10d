import type { Logger } from "pino";
import type { Registry } from "prom-client";
import { formatAddress, type Address } from "../config/address.js";
import type { Namespaces } from "../config/namespaces.js";
import type { Reloading } from "../config/reloading.js";
import { Memory } from "../core/memory.js";
import { SystemClock, type Clock } from "../journal/clock.js";
import type { Store, StoreResources, StoreStats } from "../owner/store.js";
import { Tally } from "../owner/tally.js";
import { Closers } from "./closers.js";
import { createStore } from "./create-store.js";
import { startFront, type Front, type FrontParts, type ListeningFront } from "./front.js";
import { startProbes } from "./probes.js";
import { loadRules, type Rules } from "./rules.js";
import { checkSettings, type Settings } from "./settings.js";
import { VERSION } from "./version.js";
import { warmUp } from "./warm-up.js";

export interface Node<Kind extends Front> {
  readonly front: Kind;
  readonly metricsAddress: Address | undefined;
  /** Resolves once it has warmed up. It answers calls before then, but health checks send it none. */
  readonly ready: Promise<void>;
  isServing(): boolean;
  /** Answers the calls that it took, syncs the journal, and lets go of everything. */
  close(): Promise<void>;
}

/** What the owner's process gives its front. */
export interface OwnerParts extends FrontParts {
  readonly owner: Store;
  readonly envoyConfig: Rules["envoyConfig"];
  readonly namespaces: Rules["namespaces"];
}

/** A node with a port of its own, as `weir serve` runs it. */
export function startNode(settings: Settings, logger: Logger, clock?: Clock): Promise<Node<ListeningFront>> {
  const openFront = async (parts: OwnerParts): Promise<ListeningFront> => {
    if (settings.workers === 1) return startFront(parts);
    const { Workers } = await import("./workers.js");
    return Workers.start(parts);
  };
  return openNode(settings, logger, openFront, clock);
}

/** Wires a node together, and resolves once it answers calls. It listens first, so that probes answer during a replay. */
export function openNode<Kind extends Front>(
  settings: Settings,
  logger: Logger,
  openFront: (parts: OwnerParts) => Promise<Kind>,
  clock?: Clock,
): Promise<Node<Kind>> {
  return Closers.guard(async (closers) => {
    await checkSettings(settings);
    let isReady = false;
    let isStoreServing = false;
    const isServing = (): boolean => isReady && isStoreServing;
    const { envoyConfig, namespaces, ...rules } = closers.add(await loadRules(settings, logger));
    const resources: StoreResources = {
      ...rules,
      clock: clock ?? closers.add(new SystemClock(logger)),
      logger,
      version: VERSION,
      memory: new Memory(settings.maxMemory),
      tally: new Tally(),
      maxLatenessMs: settings.maxLateness,
      setServing(value) {
        isStoreServing = value;
        front.setServing(isServing());
      },
    };
    if (namespaces) countApart(namespaces, resources);
    // The probes come first, so that they answer while the store waits for NATS.
    let stats = (): StoreStats => ({ keys: 0, journalBytes: 0, journalFailures: 0 });
    const { registry, metrics } = settings.metricsListen
      ? (await import("./metrics.js")).nodeMetrics(() => stats(), resources, namespaces, isServing)
      : {};
    let gather = (): Promise<Registry> => Promise.resolve(registry!);
    const probes =
      settings.metricsListen &&
      closers.add(await startProbes(settings.metricsListen, isServing, () => gather()));

    const store = closers.add(await createStore(settings, resources));
    stats = () => store.stats();
    const front: Kind = closers.add(
      await openFront({
        owner: store,
        settings,
        logger,
        metrics,
        envoyConfig,
        namespaces,
        acceptPeer: store.acceptPeer,
      }),
    );
    gather = async () => (await front.gatherMetrics?.(registry!)) ?? registry!;

    const address = front.address && formatAddress(front.address);
    const httpAddress = front.httpAddress && formatAddress(front.httpAddress);
    const metricsAddress = probes && formatAddress(probes.address);
    if (address) logger.info({ address, httpAddress, metricsAddress, version: VERSION }, "listening");
    await store.open(address ?? "");
    closers.add({ close: () => store.leave?.() });

    const closing = new AbortController();
    const becomeReady = async (): Promise<void> => {
      // Each worker has warmed up by itself.
      if (settings.workers === 1) await warmUp(settings, envoyConfig, logger, closing.signal);
      if (closing.signal.aborted) return;
      isReady = true;
      front.setServing(isServing());
      logger.info({ address, httpAddress, metricsAddress, keys: store.stats().keys }, "serving");
    };
    const ready = becomeReady();
    closers.add({
      close() {
        closing.abort();
        return ready.catch(() => undefined);
      },
    });
    return { front, metricsAddress: probes?.address, ready, isServing, close: () => closers.close() };
  });
}

/** Gives each namespace in the file a count of its memory and its decisions, now and after every reload. */
function countApart(namespaces: Reloading<Namespaces>, { memory, tally }: StoreResources): void {
  const apply = (): void => {
    const { definitions } = namespaces.current;
    memory.tables.openAccounts(definitions);
    tally.setNamespaces(definitions.map(({ name }) => name));
  };
  apply();
  namespaces.onChange(apply);
}
