import { pino, type Logger } from "pino";
import { GetHitsRequest, HitRequest } from "../../generated/weir/v1/hit_counter.js";
import { AllowRequest } from "../../generated/weir/v1/rate_limiter.js";
import { NO_DEADLINE } from "../../src/api/context.js";
import type { OperationName, Request } from "../../src/api/operations.js";
import { WeirError } from "../../src/core/errors.js";
import { Memory } from "../../src/core/memory.js";
import { ALL_SHARDS } from "../../src/core/shard-of.js";
import type { Disk } from "../../src/journal/disk.js";
import { FileJournal, type Fsync } from "../../src/journal/file-journal.js";
import { NO_JOURNAL, type Journal } from "../../src/journal/journal.js";
import { Ledger } from "../../src/journal/ledger.js";
import { LocalOwner } from "../../src/owner/local-owner.js";
import { Tally } from "../../src/owner/tally.js";
import { PolicySet } from "../../src/policy/policy-set.js";
import { ManualClock } from "./manual-clock.js";

export const SILENT = pino({ level: "silent" });

interface Options {
  disk?: Disk;
  journal?: Journal;
  fsync?: Fsync;
  clock?: ManualClock;
  maxBytes?: number;
  policies?: PolicySet;
  counterMs?: number;
  logger?: Logger;
}

export type Local = Awaited<ReturnType<typeof openLocal>>;

/** An owner and its ledger, with no server in front. */
export async function openLocal(options: Options = {}) {
  const { disk, fsync = "second", clock = new ManualClock(), counterMs = 300_000, logger = SILENT } = options;
  const memory = new Memory(options.maxBytes ?? 2 ** 30);
  const policies = { current: options.policies ?? new PolicySet() };
  const windows = () =>
    new Map([
      ["", counterMs],
      ...[...policies.current.byName].map(([name, p]) => [name, p.longestWindowMs] as const),
    ]);
  const journal = options.journal ?? (disk ? new FileJournal(disk, fsync, logger) : NO_JOURNAL);
  const failures: unknown[] = [];
  const onFailure = (cause: unknown) => void failures.push(cause);
  const ledger = await Ledger.open({
    journal,
    shardIds: ALL_SHARDS,
    memory,
    clock,
    logger,
    windows,
    onFailure,
  });
  const localOwner = new LocalOwner(ledger, { policies, tally: new Tally(), logger });
  const owner = {
    run: <Name extends OperationName>(name: Name, request: Request<Name>, context = NO_DEADLINE) =>
      localOwner.run(name, request, context),
  };
  const getHits = async (query: Partial<GetHitsRequest>) => {
    const [count] = (await owner.run("getHits", { requests: [GetHitsRequest.create(query)] })).responses;
    if (count!.error) throw WeirError.from(count!.error);
    return count!;
  };
  return {
    owner,
    ledger,
    journal,
    memory,
    clock,
    failures,
    allow: async (requests: Partial<AllowRequest>[], allOrNothing = false) =>
      (
        await owner.run("allow", {
          requests: requests.map((item) => AllowRequest.create(item)),
          allOrNothing,
        })
      ).responses,
    hit: async (requests: Partial<HitRequest>[]) =>
      (await owner.run("hit", { requests: requests.map((item) => HitRequest.create(item)) })).responses,
    getHits,
    hits: async (key: string, windowSeconds?: number) => (await getHits({ key, windowSeconds })).hits,
    reload(next: PolicySet) {
      policies.current = next;
      ledger.retain(windows());
    },
    sweep() {
      for (const shard of ledger.shards) Array.from(shard!.sweep(ledger.now));
    },
    keys: () => ledger.shards.reduce((sum, shard) => sum + shard!.size, 0),
  };
}
