import type { JetStreamManager } from "@nats-io/jetstream";
import type { NatsConnection } from "@nats-io/transport-node";
import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { LEASE_MS } from "./lease.js";
import { CannotJoin } from "./nats.js";
import { RosterStream } from "./roster-stream.js";
import { newRoster } from "./roster.js";
import { ROSTER, ROSTER_CONFIG } from "./streams.js";

/**
 * Converts the roster of a cluster that Weir 0.1 stored, after which no such node can join. The shards'
 * journals are replayed as they are. Several nodes may do this at once, and any may stop halfway.
 */
export async function upgrade(
  nats: NatsConnection,
  manager: JetStreamManager,
  logger: Logger,
): Promise<void> {
  const stream = new RosterStream(nats, manager, logger);
  const stored = await stream.readAnyFormat();
  const { format, members, secret } = stored.roster;
  if (format === 1) {
    // Such a node renews its lease by rewriting the roster, so one that is alive makes the replacement fail.
    if (members.length > 0) await sleep(LEASE_MS);
    if (await stream.replace(stored, { ...newRoster(), secret })) {
      logger.info("upgraded the cluster from format 1; nodes of Weir 0.1 can no longer join it");
    } else if ((await stream.readAnyFormat()).roster.format === 1) {
      throw new CannotJoin(
        "the cluster has running nodes of Weir 0.1: stop them all first. The counts are kept",
      );
    }
  }
  const { config } = await manager.streams.info(ROSTER.stream);
  if (config.max_msgs === 1) await manager.streams.update(ROSTER.stream, ROSTER_CONFIG);
}
