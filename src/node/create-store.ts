import { readdir } from "node:fs/promises";
import { formatAddress } from "../config/address.js";
import { segmentsIn } from "../journal/segment.js";
import type { Store, StoreResources } from "../owner/store.js";
import { dataDirOf, flagOf, type Settings } from "./settings.js";
import { SingleStore } from "./single-store.js";

/** What keeps strangers out. One node without it would let them in to the whole cluster. */
const GUARDS = ["tlsCert", "tlsClientCa", "tokenFile", "adminTokenFile"] as const;

export async function createStore(settings: Settings, resources: StoreResources): Promise<Store> {
  const directory = dataDirOf(settings);
  if (settings.nats === undefined) {
    const storage = { directory, fsync: settings.fsync ?? "second" };
    return new SingleStore(settings.ephemeral ? undefined : storage, resources);
  }
  await checkHasNoJournal(directory);
  // Loaded here so that a single node never loads the NATS client.
  const { ClusterStore } = await import("../cluster/cluster-store.js");
  const { tlsCert, tlsKey, peerTlsCert, peerTlsKey, advertise } = settings;
  return ClusterStore.connect(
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

async function checkHasNoJournal(directory: string): Promise<void> {
  const names = await readdir(directory).catch((error: unknown) => {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return [];
    throw error;
  });
  if (segmentsIn(names.map((name) => ({ name, bytes: 0 }))).length === 0) return;
  throw new Error(
    `${directory} holds a single node's counts, and a cluster would start without them. ` +
      "To leave them behind, move that directory away or give an empty one with --data-dir",
  );
}
