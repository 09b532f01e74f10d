import { setTimeout as sleep } from "node:timers/promises";
import type { Context } from "../api/context.js";
import { OPERATIONS, type OperationName, type Request, type Response } from "../api/operations.js";
import { messageOf, WeirError } from "../core/errors.js";
import { ALL_SHARDS } from "../core/shard-of.js";
import { lockDirectory } from "../journal/directory-lock.js";
import { openDisk } from "../journal/disk.js";
import { FileJournal, type Fsync } from "../journal/file-journal.js";
import { NO_JOURNAL, UnusableJournal, type Journal } from "../journal/journal.js";
import type { Ledger } from "../journal/ledger.js";
import { Batcher } from "../owner/batcher.js";
import { RETRY_MS, ShardHost } from "../owner/shard-host.js";
import { ShardQueue } from "../owner/shard-queue.js";
import type { Store, StoreResources, StoreStats } from "../owner/store.js";

/** Calls that come during a replay wait this long for it. */
const START_WAIT_MS = 2000;
const LONGEST_RETRY_MS = 5000;

export interface Storage {
  readonly directory: string;
  readonly fsync: Fsync;
}

/** Every shard in this process, on one journal. If that fails, the shards are rebuilt from it when they can be. */
export class SingleStore implements Store {
  private readonly queue = new ShardQueue(
    new WeirError("NOT_SERVING", "the server is replaying its journal; nothing was applied"),
    START_WAIT_MS,
  );
  private readonly batcher = new Batcher(this.queue);
  private readonly host: ShardHost;
  private newJournal = (): Journal => NO_JOURNAL;
  private unlock: (() => Promise<void>) | undefined;
  private recovering: Promise<void> | undefined;
  private isClosed = false;

  /** With no storage, nothing outlives the process. */
  constructor(
    private readonly storage: Storage | undefined,
    private readonly resources: StoreResources,
  ) {
    this.host = new ShardHost({
      resources,
      windows: () => resources.windows(),
      expected: ALL_SHARDS,
      hasLease: () => true,
      onChange: () => undefined,
      onFailure: (cause) => void (this.recovering = this.recover(cause)),
    });
    resources.onWindowsChange(() => this.host.retain());
  }

  run<Name extends OperationName>(
    name: Name,
    request: Request<Name>,
    context: Context,
  ): Promise<Response<Name>> {
    // The status matters most when nothing else can be answered.
    return (OPERATIONS[name].route === "node" ? this.host : this.batcher).run(name, request, context);
  }

  async open(address: string): Promise<void> {
    const { storage } = this;
    const { memory, logger } = this.resources;
    this.host.address = address;
    if (storage) {
      const disk = await openDisk(storage.directory);
      this.unlock = await lockDirectory(storage.directory);
      this.newJournal = () => new FileJournal(disk, storage.fsync, logger);
    }
    const ledger = await this.host.take(ALL_SHARDS, this.newJournal());
    if (ledger.liveBytes > memory.maxBytes) {
      throw new UnusableJournal(
        `the stored state takes ${memory.usedBytes} bytes, more than --max-memory's ` +
          `${memory.maxBytes}. Raise --max-memory. Nothing was dropped.`,
      );
    }
    this.serve(ledger);
  }

  stats(): StoreStats {
    return this.host.stats();
  }

  async close(): Promise<void> {
    this.isClosed = true;
    await this.recovering;
    this.queue.giveUp(new WeirError("NOT_SERVING", "the server has stopped; nothing was applied"));
    await this.host.releaseAll();
    await this.unlock?.();
  }

  private serve(ledger: Ledger): void {
    this.queue.direct({ owner: this.host, term: this.host.terms.get(0)! });
    ledger.onRoomChange = () => this.resources.setServing(ledger.hasRoom);
    ledger.onRoomChange();
  }

  private async recover(cause: unknown): Promise<void> {
    const { logger } = this.resources;
    this.queue.giveUp(new WeirError("JOURNAL_FAILED", "the journal cannot be written; nothing was applied"));
    this.resources.setServing(false);
    let lastCause = messageOf(cause);
    logger.error({ cause: lastCause }, "the journal failed; calls get UNAVAILABLE until it can be written");

    for (let waitMs = RETRY_MS; !this.isClosed;) {
      await Promise.all([this.host.releaseAll(), sleep(waitMs)]);
      const startedAt = performance.now();
      try {
        const ledger = await this.host.take(ALL_SHARDS, this.newJournal());
        // After a failed sync the disk may lack what the page cache showed, so write it all again.
        ledger.rewrite();
        this.serve(ledger);
        return logger.info("the journal can be written again");
      } catch (cause) {
        if (messageOf(cause) !== lastCause) {
          logger.error({ cause: (lastCause = messageOf(cause)) }, "the journal still fails");
        }
        waitMs = Math.min(RETRY_MS + performance.now() - startedAt, LONGEST_RETRY_MS);
      }
    }
  }
}
