import type { JetStreamManager } from "@nats-io/jetstream";
import type { Logger } from "pino";
import { messageOf } from "../core/errors.js";
import { SHARD_COUNT } from "../core/shard-of.js";
import { isTooLarge } from "./jetstream-errors.js";
import { accountLimits, ROSTER } from "./streams.js";

const MEASURE_INTERVAL_MS = 30_000;
/** The store's size is sought between these powers of two, and found to within a tenth. */
const LEAST_BITS = 21;
const MOST_BITS = 45;
const SEARCH_STEPS = 8;

/**
 * How much of JetStream's store each shard's journal may take. Equal shares need no agreement between nodes,
 * and what they leave over keeps the roster and the leases writable.
 */
export class JetStreamRoom {
  private shardBytes = Infinity;
  private measuredAt = -Infinity;

  constructor(
    private readonly manager: JetStreamManager,
    private readonly logger: Logger,
  ) {}

  /**
   * How much more a journal of `bytes` may take. While the share is unknown, or the journal has used over an eighth
   * of it, the store is measured again now and then, since its limit may have been raised.
   */
  freeBytes(bytes: number): number {
    const isInDoubt = this.shardBytes === Infinity || bytes > this.shardBytes / 8;
    if (isInDoubt && performance.now() > this.measuredAt + MEASURE_INTERVAL_MS) void this.measure();
    return this.shardBytes - bytes;
  }

  private async measure(): Promise<void> {
    this.measuredAt = performance.now();
    try {
      const { config } = await this.manager.streams.info(ROSTER.stream);
      const { copyBytes, streamBytes, needsMaxBytes } = await accountLimits(
        this.manager,
        config.num_replicas,
      );
      // Streams with a size of their own have reserved it, so nothing else can take their room.
      const storeBytes = needsMaxBytes || copyBytes < Infinity ? copyBytes : await this.serverBytes();
      this.shardBytes = Math.min(streamBytes, Math.floor(storeBytes / (SHARD_COUNT + 1)));
    } catch (error) {
      this.logger.warn({ cause: messageOf(error) }, "could not learn how much JetStream can store");
    }
  }

  /**
   * A client cannot ask for the server's storage limit. But the server refuses a stream a `max_bytes` above it, so
   * this finds the limit by a binary search on the roster's stream, and then removes the setting.
   */
  private async serverBytes(): Promise<number> {
    const reserve = (max_bytes: number): Promise<unknown> =>
      this.manager.streams.update(ROSTER.stream, { max_bytes });
    let [fits, fails] = [LEAST_BITS, MOST_BITS];
    try {
      for (let step = 0; step < SEARCH_STEPS; step++) {
        const bits = (fits + fails) / 2;
        try {
          await reserve(Math.floor(2 ** bits));
          fits = bits;
        } catch (error) {
          if (!isTooLarge(error)) throw error;
          fails = bits;
        }
      }
    } finally {
      await reserve(-1);
    }
    return 2 ** fits;
  }
}
