// The cluster's streams in JetStream: what they are called, how they are made, and how replicas are read.
import { DiscardPolicy, type JetStreamManager, type StreamConfig, type StreamInfo } from "@nats-io/jetstream";
import type { Msg, NatsConnection } from "@nats-io/transport-node";
import { ALL_SHARDS, SHARD_COUNT } from "../core/shard-of.js";
import { isStreamNotFound, isNotClustered, isTooLarge, isTooManyStreams } from "./jetstream-errors.js";
import { CannotJoin } from "./nats.js";

const DEFAULT_REPLICAS = 3;
/** Where the account makes streams reserve their room: how much of it they take, and the most for each. */
const RESERVED_SHARE = 3 / 4;
const MOST_RESERVED_BYTES = 1024 * 1024 * 1024;

export const ROSTER = { stream: "WEIR_ROSTER", subject: "weir.roster", leasePrefix: "weir.lease." };

/** The last message on each subject is kept: the roster, and one heartbeat for each lease. */
export const ROSTER_CONFIG = {
  subjects: [ROSTER.subject, `${ROSTER.leasePrefix}*`],
  max_msgs: -1,
  max_msgs_per_subject: 1,
  allow_direct: true,
};

export function journalStreamOf(shard: number): { stream: string; prefix: string } {
  return { stream: `WEIR_SHARD_${shard}`, prefix: `weir.journal.${shard}.` };
}

/**
 * Sends a batched Direct Get, which any replica of the stream may answer. Unlike a consumer it needs no election
 * and leaves nothing behind, and unlike the client's `getBatch` it ends even if the replica dies halfway.
 */
export async function directGet(
  nats: NatsConnection,
  stream: string,
  request: object,
  maxWaitMs: number,
): Promise<Msg[]> {
  const options = { strategy: "sentinel", maxWait: maxWaitMs } as const;
  const replies = await nats.requestMany(`$JS.API.DIRECT.GET.${stream}`, JSON.stringify(request), options);
  // An empty reply is a status, such as the end of the batch.
  return (await Array.fromAsync(replies)).filter(({ data }) => data.length > 0);
}

/** What the NATS account allows streams that have some number of replicas. */
export interface AccountLimits {
  readonly streams: number;
  /** The most that one replica of all the streams together may take. */
  readonly copyBytes: number;
  /** The most that one replica of a single stream may take. */
  readonly streamBytes: number;
  readonly needsMaxBytes: boolean;
}

export async function accountLimits(manager: JetStreamManager, replicas: number): Promise<AccountLimits> {
  const account = await manager.getAccountInfo();
  const tier = account.tiers?.[`R${replicas}` as "R1"];
  const { limits } = tier ?? account;
  // A tier's limits are for one copy, and a plain account's for all the copies together.
  const bound = (limit: number, copies = 1): number => (limit > 0 ? Math.floor(limit / copies) : Infinity);
  return {
    streams: bound(limits.max_streams),
    copyBytes: bound(limits.max_storage, tier ? 1 : replicas),
    streamBytes: bound(limits.storage_max_stream_bytes, tier ? 1 : replicas),
    needsMaxBytes: limits.max_bytes_required,
  };
}

/**
 * Makes the streams if the cluster is new, and returns how many replicas they got. The roster's comes last,
 * and once it is there nothing is made again: a shard whose stream has gone stays out of service, and does not
 * quietly start from nothing.
 */
export async function createStreams(
  manager: JetStreamManager,
  replicas: number | undefined,
): Promise<number | undefined> {
  const roster = await infoOf(manager, ROSTER.stream);
  if (roster) {
    await raiseReplicas(manager, roster.config.num_replicas, replicas);
    return undefined;
  }
  try {
    return await addStreams(manager, replicas ?? DEFAULT_REPLICAS);
  } catch (error) {
    // Only a request for replicas shows whether the server is alone: a lone leaf node reports a cluster name too.
    if (!isNotClustered(error)) throw error;
    if (replicas === undefined) return addStreams(manager, 1);
    throw notClustered(replicas);
  }
}

async function addStreams(manager: JetStreamManager, replicas: number): Promise<number> {
  const limits = await accountLimits(manager, replicas);
  const count = SHARD_COUNT + 1;
  const tooFew = new CannotJoin(
    `Weir needs ${count} streams, and the NATS account has no room for that many: raise its max_streams`,
  );
  if (limits.streams < count) throw tooFew;
  const add = async (config: Partial<StreamConfig> & { name: string }, maxBytes: number): Promise<void> => {
    // A full stream must refuse a write, and never drop its oldest.
    const size = limits.needsMaxBytes && { max_bytes: maxBytes, discard: DiscardPolicy.New };
    if (!(await infoOf(manager, config.name))) {
      await manager.streams.add({ ...config, ...size, num_replicas: replicas });
    }
  };
  try {
    const maxBytes = Math.floor(
      Math.min(limits.streamBytes, (limits.copyBytes * RESERVED_SHARE) / count, MOST_RESERVED_BYTES),
    );
    await Promise.all(
      ALL_SHARDS.map(journalStreamOf).map(({ stream, prefix }) =>
        add({ name: stream, subjects: [`${prefix}*`], allow_direct: true }, maxBytes),
      ),
    );
    await add({ name: ROSTER.stream, ...ROSTER_CONFIG }, maxBytes);
    return replicas;
  } catch (cause) {
    if (isTooManyStreams(cause)) throw tooFew;
    if (!limits.needsMaxBytes || !isTooLarge(cause)) throw cause;
    const message =
      "JetStream cannot reserve room for Weir's streams: give the NATS account a max_file that is free";
    throw new CannotJoin(message, { cause });
  }
}

async function raiseReplicas(manager: JetStreamManager, current: number, wanted = current): Promise<void> {
  if (wanted < current) {
    throw new CannotJoin(
      `--nats-replicas is ${wanted}, but the cluster's streams have ${current}, and Weir never lowers that: ` +
        "give that many, or leave the flag out",
    );
  }
  if (wanted === current) return;
  // A lone server accepts any replica count in an update, and ignores it. It does reject the count in a request
  // to create a stream, so one is sent first, only to see whether it fails in that way.
  await manager.streams.add({ name: ROSTER.stream, num_replicas: wanted }).catch((error: unknown) => {
    if (isNotClustered(error)) throw notClustered(wanted);
  });
  // The roster's comes last, so that a node that stops halfway leaves the rest to the next.
  for (const stream of [...ALL_SHARDS.map((shard) => journalStreamOf(shard).stream), ROSTER.stream]) {
    await manager.streams.update(stream, { num_replicas: wanted }).catch((error: unknown) => {
      if (!isStreamNotFound(error)) throw error;
    });
  }
}

function notClustered(replicas: number): CannotJoin {
  return new CannotJoin(`--nats-replicas is ${replicas}, but the NATS server is not part of a cluster`);
}

async function infoOf({ streams }: JetStreamManager, stream: string): Promise<StreamInfo | undefined> {
  return streams.info(stream).catch((error: unknown) => {
    if (!isStreamNotFound(error)) throw error;
    return undefined;
  });
}
