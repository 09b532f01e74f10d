import { setTimeout as sleep } from "node:timers/promises";
import type { GetStatusResponse, ShardStatus } from "../../generated/weir/v1/admin.js";
import type { Context } from "../api/context.js";
import { OPERATIONS, type OperationName, type Request, type Response } from "../api/operations.js";
import { WeirError } from "../core/errors.js";
import type { Journal } from "../journal/journal.js";
import { Ledger, type Windows } from "../journal/ledger.js";
import { LocalOwner } from "./local-owner.js";
import type { Owner } from "./owner.js";
import type { StoreResources, StoreStats } from "./store.js";

/** Shards that could not be loaded stay taken for this long, so that nobody tries again at once. */
export const RETRY_MS = 250;
const TURNED_BACK = new WeirError(
  "NOT_SERVING",
  "this node does not own the key's shard; nothing was applied",
);

export interface ShardHostOptions {
  readonly resources: StoreResources;
  readonly windows: () => Windows;
  /** The shards that the status lists even while they are not held. */
  readonly expected?: readonly number[];
  /** Whether the shards are certain to be nobody else's. */
  readonly hasLease: () => boolean;
  /** `terms` has changed. */
  readonly onChange: () => void;
  /** A commit has failed, and the journal's shards are being let go. Taking them again replays it. */
  readonly onFailure: (cause: unknown, shards: readonly number[]) => void;
}

/** The shards of one journal. */
interface Holding {
  readonly shards: readonly number[];
  readonly journal: Journal;
  /** Zero unless it is in service. */
  term: number;
  /** Set while it is in service. */
  open?: { readonly ledger: Ledger; readonly owner: LocalOwner } | undefined;
  readonly letGo: () => void;
}

/**
 * The shards in this process's memory, from replay to release: all on one journal in a single node, and
 * each on its own in a cluster.
 *
 * A term names one unbroken spell of serving a journal's shards, and every call says which term it is for.
 * Once one has been turned back with NOT_SERVING, so is every later call for that term.
 */
export class ShardHost implements Owner {
  /** Where this node takes calls. */
  address = "";
  private readonly byShard = new Map<number, Holding>();
  private readonly byTerm = new Map<number, Holding>();
  private readonly lifetimes = new Set<Promise<void>>();
  private lastTerm = 0;
  private journalFailures = 0;

  constructor(private readonly options: ShardHostOptions) {}

  /** By shard. A term is zero while its shard is being loaded or let go. */
  get terms(): Map<number, number> {
    return new Map([...this.byShard].map(([shard, { term }]) => [shard, term]));
  }

  run<Name extends OperationName>(
    name: Name,
    request: Request<Name>,
    context: Context,
  ): Promise<Response<Name>> {
    if (OPERATIONS[name].route === "node") return Promise.resolve(this.status() as Response<Name>);
    const holding = this.byTerm.get(context.term ?? 0);
    // Reads and refusals write nothing, so a journal cannot reject them from an old owner. This check does.
    if (holding && this.options.hasLease()) return holding.open!.owner.run(name, request, context);
    // If the lease is renewed, later calls must not overtake this one.
    if (holding) this.setTerm(holding, ++this.lastTerm);
    return Promise.reject(TURNED_BACK);
  }

  /** Replays a journal and serves its shards, unless they were given up meanwhile. Rejects if the replay fails. */
  take(shards: readonly number[], journal: Journal): Promise<Ledger> {
    const { promise: released, resolve: letGo }: PromiseWithResolvers<void> = Promise.withResolvers();
    const holding: Holding = { shards, journal, term: 0, letGo };
    for (const shard of shards) this.byShard.set(shard, holding);
    const opening = this.open(holding);
    const lifetime = this.hold(holding, opening, released).finally(() => {
      this.lifetimes.delete(lifetime);
      this.forget(holding);
      this.options.onChange();
    });
    this.lifetimes.add(lifetime);
    return opening;
  }

  /** Turns new calls back, once no hold stands. The shard stays in `terms` until its calls are committed. */
  give(shard: number): void {
    const holding = this.byShard.get(shard);
    if (holding?.open) holding.open.owner.drain(() => this.withdraw(holding));
    else if (holding) this.withdraw(holding);
  }

  /** Forgets every other shard at once: somebody else may have written to it. */
  keepOnly(shards: readonly number[]): void {
    for (const [shard, holding] of this.byShard) {
      if (shards.includes(shard)) continue;
      this.withdraw(holding);
      this.forget(holding);
    }
  }

  /** Lets every shard go, and resolves once their journals are closed. */
  async releaseAll(): Promise<void> {
    this.keepOnly([]);
    await Promise.all(this.lifetimes);
  }

  /** Tells every ledger how long logs are now kept. */
  retain(): void {
    const windows = this.options.windows();
    for (const { open } of this.byTerm.values()) open!.ledger.retain(windows);
  }

  stats(): StoreStats {
    const journals = new Set([...this.byShard.values()].map(({ journal }) => journal));
    return {
      keys: this.shardStatuses().reduce((sum, { keys = 0 }) => sum + keys, 0),
      journalBytes: [...journals].reduce((sum, { bytes }) => sum + bytes, 0),
      journalFailures: this.journalFailures,
      clockSkewMs: this.options.resources.clock.skewMs,
    };
  }

  /** Of this node alone. */
  status(): GetStatusResponse {
    const { version, memory, tally, clock } = this.options.resources;
    const config = this.options.resources.configStatus();
    return {
      version,
      keys: this.stats().keys,
      memoryBytes: memory.usedBytes,
      maxMemoryBytes: memory.maxBytes,
      ...config,
      shards: this.shardStatuses(),
      nodes: [
        { address: this.address, version, ...config, error: "", clockSkewMs: clock.skewMs, isolated: false },
      ],
      allowed: tally.total("allowed"),
      refused: tally.total("refused"),
      hits: Math.min(tally.hits, Number.MAX_SAFE_INTEGER),
    };
  }

  private shardStatuses(): ShardStatus[] {
    return (this.options.expected ?? [...this.byShard.keys()]).map((id) => {
      const open = this.byShard.get(id)?.open;
      const keys = open?.ledger.shards[id]!.size ?? 0;
      return { id, owner: this.address, keys, serving: open !== undefined && this.options.hasLease() };
    });
  }

  private async open(holding: Holding): Promise<Ledger> {
    const { resources, windows } = this.options;
    const { memory, clock, logger } = resources;
    const { shards: shardIds, journal } = holding;
    const onFailure = (cause: unknown): void => {
      this.journalFailures++;
      this.withdraw(holding);
      this.options.onFailure(cause, shardIds);
    };
    const ledger = await Ledger.open({ journal, shardIds, memory, clock, logger, windows, onFailure });
    if (this.byShard.get(shardIds[0]!) === holding) {
      ledger.retain(windows());
      holding.open = { ledger, owner: new LocalOwner(ledger, resources, this.options.hasLease) };
      this.setTerm(holding, ++this.lastTerm);
    }
    return ledger;
  }

  private async hold(holding: Holding, opening: Promise<Ledger>, released: Promise<void>): Promise<void> {
    const ledger = await opening.catch(() => undefined);
    if (!ledger) {
      this.journalFailures++;
      return sleep(RETRY_MS);
    }
    await released;
    this.withdraw(holding); // It may have been given up while it was loading.
    await ledger.close();
  }

  private withdraw(holding: Holding): void {
    holding.open?.owner.stop();
    holding.open = undefined;
    this.setTerm(holding, 0);
    holding.letGo();
  }

  private forget(holding: Holding): void {
    for (const shard of holding.shards) if (this.byShard.get(shard) === holding) this.byShard.delete(shard);
  }

  private setTerm(holding: Holding, term: number): void {
    this.byTerm.delete(holding.term);
    holding.term = term;
    if (term !== 0) this.byTerm.set(term, holding);
    this.options.onChange();
  }
}
