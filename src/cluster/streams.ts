import { JetStreamApiCodes, JetStreamApiError, type JetStreamManager } from "@nats-io/jetstream";
import { errors } from "@nats-io/transport-node";
import { ALL_SHARDS } from "../core/shard-of.js";

export const ROSTER = { stream: "WEIR_ROSTER", subject: "weir.roster", leasePrefix: "weir.lease." };

/** The last message on each subject is kept: the roster, and one heartbeat for each lease. */
export const ROSTER_CONFIG = {
  subjects: [ROSTER.subject, `${ROSTER.leasePrefix}*`],
  max_msgs: -1,
  max_msgs_per_subject: 1,
  allow_direct: true,
};

export function journalOf(shard: number): { stream: string; prefix: string } {
  return { stream: `WEIR_SHARD_${shard}`, prefix: `weir.journal.${shard}.` };
}

/**
 * Makes the streams if the cluster is new, and says whether it was. The roster's comes last, and once it is
 * there nothing is made again: a shard whose stream has gone stays out of service, and does not quietly
 * start from nothing.
 */
export async function createStreams({ streams }: JetStreamManager, replicas: number): Promise<boolean> {
  try {
    await streams.info(ROSTER.stream);
    return false;
  } catch (error) {
    if (!isMissing(error)) throw error;
  }
  await Promise.all(
    ALL_SHARDS.map(journalOf).map(({ stream, prefix }) =>
      streams.add({ name: stream, subjects: [`${prefix}*`], num_replicas: replicas, allow_direct: true }),
    ),
  );
  await streams.add({ name: ROSTER.stream, num_replicas: replicas, ...ROSTER_CONFIG });
  return true;
}

export function isMissing(error: unknown): boolean {
  return codeOf(error) === JetStreamApiCodes.StreamNotFound;
}

/** Whether a publish was turned down because somebody else had written to the stream. */
export function isOutrun(error: unknown): boolean {
  const code = codeOf(error);
  return (
    code === JetStreamApiCodes.StreamWrongLastSequence ||
    code === JetStreamApiCodes.StreamWrongLastSequenceUnknown
  );
}

/** Whether a publish reached no stream, as happens during an election. */
export function isUnheard(error: unknown): boolean {
  return error instanceof Error && error.cause instanceof errors.RequestError && error.cause.isNoResponders();
}

function codeOf(error: unknown): number | undefined {
  return error instanceof JetStreamApiError ? error.code : undefined;
}
