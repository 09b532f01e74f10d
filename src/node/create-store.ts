import { readdir } from "node:fs/promises";
import type { Logger } from "pino";
import { formatAddress } from "../config/address.js";
import { segmentsIn } from "../journal/segment.js";
import type { Store, StoreResources } from "../owner/store.js";
import { dataDirOf, flagOf, type Settings } from "./settings.js";
import { SingleStore } from "./single-store.js";

/** What keeps strangers out. One node without it would let them in to the whole cluster. */
const GUARDS = ["tlsCert", "tlsClientCa", "tokenFile", "adminTokenFile", "namespaces"] as const;

export async function createStore(settings: Settings, resources: StoreResources): Promise<Store> {
  const directory = dataDirOf(settings);
  if (settings.nats === undefined) {
    const storage = { directory, fsync: settings.fsync ?? "second" };
    return new SingleStore(settings.ephemeral ? undefined : storage, resources);
  }
  if (await holdsJournal(directory)) leaveJournalBehind(settings, resources.logger);
  // Loaded here so that a single node never loads the NATS client.
  const { connectCluster } = await import("../cluster/connect.js");
  const { tlsCert, tlsKey, peerTlsCert, peerTlsKey, advertise } = settings;
  return connectCluster(
    {
      nats: {
        urls: settings.nats,
        credsFile: settings.natsCreds,
        tls: { caFile: settings.natsTlsCa, certFile: settings.natsTlsCert, keyFile: settings.natsTlsKey },
      },
      replicas: settings.natsReplicas,
      advertise: advertise && formatAddress(advertise),
      guards: GUARDS.filter((name) => settings[name] !== undefined).map(flagOf),
      tls:
        tlsCert && tlsKey
          ? { serverCert: tlsCert, cert: peerTlsCert ?? tlsCert, key: peerTlsKey ?? tlsKey }
          : undefined,
    },
    resources,
  );
}

async function holdsJournal(directory: string): Promise<boolean> {
  const names = await readdir(directory).catch((error: unknown) => {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return [];
    throw error;
  });
  return segmentsIn(names.map((name) => ({ name, bytes: 0 }))).length > 0;
}

/** Whoever names the directory expects its counts to be used. The default one may hold only an old trial's. */
function leaveJournalBehind(settings: Settings, logger: Logger): void {
  const directory = dataDirOf(settings);
  if (settings.dataDir !== undefined) {
    throw new Error(
      `${directory} holds a single node's counts, and a cluster would start without them. ` +
        "To leave them behind, move that directory away or give an empty one with --data-dir",
    );
  }
  logger.warn(
    { directory },
    "the default data directory holds a single node's counts, which a cluster does not use",
  );
}
