import { jetstreamManager, type JetStreamManager } from "@nats-io/jetstream";
import type { NatsConnection } from "@nats-io/transport-node";
import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { messageOf } from "../core/errors.js";
import { reportNewCluster } from "./loss-watch.js";
import { CannotJoin, checkServer, connectNats, natsOptions, type NatsSettings } from "./nats.js";
import { createStreams } from "./streams.js";
import { upgrade } from "./upgrade.js";

/** NATS is often started at the same moment, and then has leaders to elect. */
const PATIENCE_MS = 30_000;
const RETRY_MS = 250;
const API_TIMEOUT_MS = 2000;

export interface JetStream {
  readonly nats: NatsConnection;
  readonly manager: JetStreamManager;
}

/** Connects, and makes the streams if the cluster is new. */
export async function openJetStream(
  settings: NatsSettings,
  replicas: number | undefined,
  logger: Logger,
): Promise<JetStream> {
  const options = await natsOptions(settings);
  const giveUpAt = performance.now() + PATIENCE_MS;
  for (let lastCause = ""; ; await sleep(RETRY_MS)) {
    let nats: NatsConnection | undefined;
    try {
      nats = await connectNats(options);
      return { nats, manager: await prepare(nats, replicas, logger) };
    } catch (error) {
      await nats?.close();
      if (error instanceof CannotJoin || performance.now() > giveUpAt) throw error;
      if (messageOf(error) !== lastCause) {
        logger.warn({ cause: (lastCause = messageOf(error)) }, "waiting for NATS");
      }
    }
  }
}

async function prepare(
  nats: NatsConnection,
  replicas: number | undefined,
  logger: Logger,
): Promise<JetStreamManager> {
  const { jetstream, cluster } = checkServer(nats);
  if (!jetstream) throw new CannotJoin("the NATS server has JetStream off: start it with --jetstream");
  const copies = replicas ?? (cluster === undefined ? 1 : 3);
  if (copies > 1 && cluster === undefined) {
    throw new CannotJoin(`--nats-replicas is ${copies}, but the NATS server is not part of a cluster`);
  }
  const manager = await jetstreamManager(nats, { checkAPI: false, timeout: API_TIMEOUT_MS });
  try {
    if (await createStreams(manager, copies)) await reportNewCluster(nats, copies, logger);
  } catch (cause) {
    throw new Error(`JetStream is not ready for --nats-replicas ${copies}: ${messageOf(cause)}`, {
      cause,
    });
  }
  await upgrade(nats, manager, logger);
  return manager;
}
