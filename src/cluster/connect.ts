import { randomUUID } from "node:crypto";
import { Reloading } from "../config/reloading.js";
import type { StoreResources } from "../owner/store.js";
import { ClusterStore, type Network } from "./cluster-store.js";
import { grpcDial } from "./grpc-dial.js";
import { JetStreamJournal } from "./jetstream-journal.js";
import type { NatsSettings } from "./nats.js";
import { openJetStream } from "./open-jetstream.js";
import { peerTlsSource, type PeerTlsFiles } from "./peer-tls.js";
import { RosterStream } from "./roster-stream.js";

export interface ClusterOptions {
  readonly nats: NatsSettings;
  readonly replicas: number | undefined;
  readonly advertise: string | undefined;
  readonly guards: readonly string[];
  readonly tls: PeerTlsFiles | undefined;
}

/** Makes a node of the cluster on real NATS and gRPC. It joins when it is opened. */
export async function connectCluster(
  options: ClusterOptions,
  resources: StoreResources,
): Promise<ClusterStore> {
  const { logger } = resources;
  const tls = options.tls && (await Reloading.start(peerTlsSource(options.tls), logger));
  const jetStream = await openJetStream(options.nats, options.replicas, logger);
  const { nats, manager } = jetStream;
  const network: Network = {
    roster: new RosterStream(nats, manager, logger),
    journalOf: (shard, writer) => new JetStreamJournal(jetStream, shard, writer),
    dial: grpcDial(tls),
    close() {
      tls?.close();
      return nats.close();
    },
  };
  const { advertise, guards } = options;
  const identity = { id: randomUUID(), advertise, guards, certificate: () => tls?.current.certificate };
  return new ClusterStore(identity, network, resources);
}
