import { setTimeout as sleep } from "node:timers/promises";
import type { ShardStatus } from "../../generated/weir/v1/admin.js";
import { messageOf, WeirError } from "../core/errors.js";
import type { Journal } from "../journal/journal.js";
import { Ledger, type Windows } from "../journal/ledger.js";
import { LocalOwner } from "./local-owner.js";
import type { Operation, Request, Response } from "./owner.js";
import type { Host } from "./remote-owner.js";
import type { Store, StoreContext } from "./store.js";

const RETRY_MS = 250;
const TURNED_BACK = new WeirError(
  "NOT_SERVING",
  "this node does not own the key's shard; nothing was applied",
);

export interface HoldingsOptions {
  readonly context: StoreContext;
  readonly journalOf: (shard: number) => Journal;
  readonly windows: () => Windows;
  readonly hasLease: () => boolean;
  /** `terms` has changed. */
  readonly onChange: () => void;
}

interface Holding {
  readonly shard: number;
  readonly journal: Journal;
  /** Zero unless it is in service. */
  term: number;
  /** Set while it is in service. */
  open?: { readonly ledger: Ledger; readonly owner: LocalOwner } | undefined;
  readonly letGo: () => void;
}

/** The shards in this node's memory, each with a ledger of its own, from replay to release. */
export class Holdings implements Host {
  private readonly byShard = new Map<number, Holding>();
  private readonly byTerm = new Map<number, Holding>();
  private readonly lifetimes = new Set<Promise<void>>();
  private lastTerm = 0;
  private journalFailures = 0;
  private readonly lastCauses = new Map<number, string>();

  constructor(private readonly options: HoldingsOptions) {}

  get terms(): Map<number, number> {
    return new Map([...this.byShard].map(([shard, { term }]) => [shard, term]));
  }

  /** A read or a refusal commits nothing and so meets no fence: only the lease keeps it from being stale. */
  run<Op extends Operation>(
    operation: Op,
    request: Request<Op>,
    deadline?: number,
    term = 0,
  ): Promise<Response<Op>> {
    const holding = this.byTerm.get(term);
    if (holding && this.options.hasLease()) return holding.open!.owner.run(operation, request, deadline);
    // If the lease is renewed, later calls must not overtake this one.
    if (holding) this.setTerm(holding, ++this.lastTerm);
    return Promise.reject(TURNED_BACK);
  }

  take(shard: number): void {
    let letGo!: () => void;
    const released = new Promise<void>((resolve) => (letGo = resolve));
    const holding: Holding = { shard, journal: this.options.journalOf(shard), term: 0, letGo };
    this.byShard.set(shard, holding);
    const lifetime = this.hold(holding, released).finally(() => {
      this.lifetimes.delete(lifetime);
      if (this.byShard.get(shard) === holding) this.byShard.delete(shard);
      this.options.onChange();
    });
    this.lifetimes.add(lifetime);
  }

  /** Turns new calls back. The shard stays in `terms` until the calls that it took are committed. */
  give(shard: number): void {
    const holding = this.byShard.get(shard);
    if (holding) this.withdraw(holding);
  }

  /** Forgets every other shard at once: somebody else may have written to it. */
  keepOnly(shards: readonly number[]): void {
    for (const shard of this.byShard.keys()) {
      if (shards.includes(shard)) continue;
      this.give(shard);
      this.byShard.delete(shard);
    }
  }

  retain(): void {
    const windows = this.options.windows();
    for (const { open } of this.byShard.values()) open?.ledger.retain(windows);
  }

  statuses(owner: string): ShardStatus[] {
    return [...this.byShard].map(([id, { open }]) => {
      const keys = open?.ledger.shards[id]!.size ?? 0;
      return { id, owner, keys, serving: open !== undefined && this.options.hasLease() };
    });
  }

  stats(): ReturnType<Store["stats"]> {
    return {
      keys: this.statuses("").reduce((sum, { keys = 0 }) => sum + keys, 0),
      journalBytes: [...this.byShard.values()].reduce((sum, { journal }) => sum + journal.bytes, 0),
      journalFailures: this.journalFailures,
    };
  }

  async close(): Promise<void> {
    this.keepOnly([]);
    await Promise.all(this.lifetimes);
  }

  private async hold(holding: Holding, released: Promise<void>): Promise<void> {
    const { context, windows } = this.options;
    const { memory, clock, logger } = context;
    const { shard, journal } = holding;
    const onFailure = (cause: unknown): void => {
      this.withdraw(holding);
      this.report(shard, cause);
    };
    let ledger: Ledger;
    try {
      ledger = await Ledger.open({ journal, shardIds: [shard], memory, clock, logger, windows, onFailure });
    } catch (cause) {
      this.report(shard, cause);
      return sleep(RETRY_MS);
    }
    if (this.byShard.get(shard) === holding) {
      ledger.retain(windows());
      holding.open = { ledger, owner: new LocalOwner(ledger, context) };
      this.setTerm(holding, ++this.lastTerm);
      this.lastCauses.delete(shard);
      logger.info({ shard, keys: ledger.shards[shard]!.size }, "took a shard");
      await released;
      this.withdraw(holding); // It may have been given up while it was loading.
    }
    await ledger.close();
  }

  private withdraw(holding: Holding): void {
    holding.open = undefined;
    this.setTerm(holding, 0);
    holding.letGo();
  }

  private setTerm(holding: Holding, term: number): void {
    this.byTerm.delete(holding.term);
    holding.term = term;
    if (term !== 0) this.byTerm.set(term, holding);
    this.options.onChange();
  }

  private report(shard: number, cause: unknown): void {
    const message = messageOf(cause);
    this.journalFailures++;
    if (this.lastCauses.get(shard) === message) return;
    this.lastCauses.set(shard, message);
    this.options.context.logger.error(
      { shard, cause: message },
      "a shard's journal failed; it will be replayed",
    );
  }
}
