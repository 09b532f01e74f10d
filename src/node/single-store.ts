import { setTimeout as sleep } from "node:timers/promises";
import type { GetStatusResponse } from "../../generated/weir/v1/admin.js";
import { messageOf, WeirError } from "../core/errors.js";
import { ALL_SHARDS } from "../core/shard-of.js";
import { lockDirectory } from "../journal/directory-lock.js";
import { openDisk } from "../journal/disk.js";
import { FileJournal, type Fsync } from "../journal/file-journal.js";
import { NO_JOURNAL, UnusableJournal, type Journal } from "../journal/journal.js";
import { Ledger } from "../journal/ledger.js";
import { Gate } from "../owner/gate.js";
import { LocalOwner } from "../owner/local-owner.js";
import type { Operation, Request, Response } from "../owner/owner.js";
import type { Store, StoreContext } from "../owner/store.js";
import { nodeStatus } from "../owner/store.js";

/** A call that comes during a replay waits this long for it. */
const START_WAIT_MS = 2000;
const RETRY_MS = 250;

export interface Storage {
  readonly directory: string;
  readonly fsync: Fsync;
}

/** Every shard in this process, on one journal. If that fails, the shards are rebuilt from it when they can be. */
export class SingleStore implements Store {
  private readonly gate = new Gate(
    new WeirError("NOT_SERVING", "the server is replaying its journal; nothing was applied"),
    START_WAIT_MS,
  );
  private address = "";
  private newJournal = (): Journal => NO_JOURNAL;
  private unlock: (() => Promise<void>) | undefined;
  private current: { ledger: Ledger; journal: Journal } | undefined;
  private recovering: Promise<void> | undefined;
  private journalFailures = 0;
  private isClosed = false;

  /** With no storage, nothing outlives the process. */
  constructor(
    private readonly storage: Storage | undefined,
    private readonly context: StoreContext,
  ) {
    context.onWindowsChange(() => this.current?.ledger.retain(context.windows()));
  }

  run<Op extends Operation>(operation: Op, request: Request<Op>, deadline?: number): Promise<Response<Op>> {
    // The status matters most when nothing else can be answered.
    if (operation === "getStatus") return Promise.resolve(this.status());
    return this.gate.run(operation, request, deadline);
  }

  async open(address: string): Promise<void> {
    const { storage, context } = this;
    this.address = address;
    if (storage) {
      const disk = await openDisk(storage.directory);
      this.unlock = await lockDirectory(storage.directory);
      this.newJournal = () => new FileJournal(disk, storage.fsync, context.logger);
    }
    const { liveBytes } = await this.rebuild();
    if (liveBytes > context.memory.maxBytes) {
      throw new UnusableJournal(
        `the stored state takes ${context.memory.usedBytes} bytes, more than --max-memory's ` +
          `${context.memory.maxBytes}. Raise --max-memory. Nothing was dropped.`,
      );
    }
    this.serve();
  }

  stats(): ReturnType<Store["stats"]> {
    const keys = this.shardSizes().reduce((sum, size) => sum + size, 0);
    return { keys, journalBytes: this.current?.journal.bytes ?? 0, journalFailures: this.journalFailures };
  }

  async close(): Promise<void> {
    this.isClosed = true;
    await this.recovering;
    await this.current?.ledger.close();
    await this.unlock?.();
  }

  private async rebuild(): Promise<Ledger> {
    const { memory, clock, logger } = this.context;
    const journal = this.newJournal();
    const ledger = await Ledger.open({
      journal,
      shardIds: ALL_SHARDS,
      memory,
      clock,
      logger,
      windows: () => this.context.windows(),
      onFailure: (cause) => void (this.recovering = this.recover(cause)),
    });
    this.current = { ledger, journal };
    return ledger;
  }

  private serve(): void {
    const { ledger } = this.current!;
    ledger.retain(this.context.windows());
    this.gate.open(new LocalOwner(ledger, this.context));
    this.context.setServing(true);
  }

  private async recover(cause: unknown): Promise<void> {
    const { logger } = this.context;
    const { ledger: failed } = this.current!;
    this.current = undefined;
    this.journalFailures++;
    this.gate.shut(new WeirError("JOURNAL_FAILED", "the journal cannot be written; nothing was applied"), 0);
    this.context.setServing(false);
    let lastCause = messageOf(cause);
    logger.error({ cause: lastCause }, "the journal failed; calls get UNAVAILABLE until it can be written");
    await failed.close();

    for (let waitMs = RETRY_MS; !this.isClosed;) {
      await sleep(waitMs);
      const startedAt = performance.now();
      try {
        const ledger = await this.rebuild();
        // After a failed sync the disk may lack what the page cache showed, so write it all again.
        ledger.snapshot().catch((cause: unknown) => ledger.fail(cause));
        this.serve();
        return logger.info("the journal can be written again");
      } catch (cause) {
        if (messageOf(cause) !== lastCause) {
          logger.error({ cause: (lastCause = messageOf(cause)) }, "the journal still fails");
        }
        waitMs = Math.min(RETRY_MS + performance.now() - startedAt, 5000);
      }
    }
  }

  private shardSizes(): number[] {
    return ALL_SHARDS.map((id) => this.current?.ledger.shards[id]?.size ?? 0);
  }

  private status(): GetStatusResponse {
    const { address: owner, gate } = this;
    const shards = this.shardSizes().map((keys, id) => ({ id, owner, keys, serving: gate.isOpen }));
    return nodeStatus(this.context, owner, shards);
  }
}
