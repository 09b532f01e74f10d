import { jetstreamManager, type JetStreamManager } from "@nats-io/jetstream";
import type { NatsConnection } from "@nats-io/transport-node";
import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { messageOf } from "../core/errors.js";
import { JetStreamRoom } from "./jetstream-room.js";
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
  readonly room: JetStreamRoom;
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
      const manager = await prepare(nats, replicas, logger);
      return { nats, manager, room: new JetStreamRoom(manager, logger) };
    } catch (error) {
      await nats?.close();
      if (error instanceof CannotJoin || performance.now() > giveUpAt) throw error;
      const cause = messageOf(error);
      if (cause !== lastCause) logger.warn({ cause }, "waiting for NATS");
      lastCause = cause;
    }
  }
}

async function prepare(
  nats: NatsConnection,
  replicas: number | undefined,
  logger: Logger,
): Promise<JetStreamManager> {
  if (!checkServer(nats).jetstream) {
    throw new CannotJoin("the NATS server has JetStream off: start it with --jetstream");
  }
  const manager = await jetstreamManager(nats, { checkAPI: false, timeout: API_TIMEOUT_MS });
  try {
    const copies = await createStreams(manager, replicas);
    if (copies !== undefined) await reportNewCluster(nats, copies, logger);
  } catch (cause) {
    if (cause instanceof CannotJoin) throw cause;
    throw new Error(`JetStream is not ready for Weir's streams: ${messageOf(cause)}`, { cause });
  }
  await upgrade(nats, manager, logger);
  return manager;
}
