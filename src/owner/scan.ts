// The operations that visit every key. They work in slices, so that other calls go on.
import { setImmediate as nextTurn } from "node:timers/promises";
import type {
  ForgetNamespaceRequest,
  TopKeysRequest,
  TopKeysResponse,
} from "../../generated/weir/v1/admin.js";
import { deadlinePassed, isLate, NO_DEADLINE, type Context } from "../api/context.js";
import { leadersFor } from "../api/leaders.js";
import { COUNTER_WINDOW_SECONDS } from "../core/bounds.js";
import { WeirError } from "../core/errors.js";
import { checkWindow, hitsIn } from "../core/kinds/counter.js";
import { COUNTER_LABEL, kindIn, LOCKOUT } from "../core/label.js";
import type { Entry, Shard } from "../core/shard.js";
import { StoredLog } from "../core/stored-log.js";
import type { StoredValue } from "../core/stored-value.js";
import type { Ledger } from "../journal/ledger.js";
import type { PolicySet } from "../policy/policy-set.js";
import { counterUsage, mostUsedIn, nameOfEntry, usageOf } from "./usage.js";

/** Visits the values of one kind, in the shards that have any. */
export function scanValues(
  ledger: Ledger,
  kind: number,
  context: Context,
  visit: (value: StoredValue, shard: Shard) => void,
  only?: Shard,
): Promise<void> {
  const visitOwn = (entry: Entry, shard: Shard): void => {
    if (kindIn(entry.label) === kind) visit(entry as StoredValue, shard);
  };
  const hasAny = (shard: Shard): boolean => (only ?? shard) === shard && shard.table.countOf(kind) > 0;
  return ledger.walk(visitOwn, pauseFor(context), hasAny);
}

/** At the server's clock. Only an entry that could make the list has its key decoded. */
export async function topKeys(
  ledger: Ledger,
  request: TopKeysRequest,
  policies: PolicySet,
  context: Context,
): Promise<TopKeysResponse> {
  const { windowSeconds = COUNTER_WINDOW_SECONDS, perSecond } = request;
  checkWindow(windowSeconds, ledger.shards.find(Boolean)!.retentions.counter.windowMs / 1000);
  const [counters, logs] = leadersFor(request);
  const namespace = request.namespace === undefined ? undefined : Buffer.from(request.namespace);
  const prefix = Buffer.from(request.prefix);
  await ledger.walk((entry, shard) => {
    if (
      kindIn(entry.label) >= LOCKOUT ||
      (namespace && !entry.key.isIn(namespace)) ||
      !entry.key.startsWith(prefix)
    ) {
      return;
    }
    if (entry instanceof StoredLog && entry.label === COUNTER_LABEL) {
      const second = entry.readAtServerClock();
      if (hitsIn(entry, second, windowSeconds) <= counters.threshold) return;
      return counters.offer(counterUsage(entry, second, windowSeconds, perSecond));
    }
    if (mostUsedIn(entry) <= logs.threshold) return;
    const name = nameOfEntry(shard, entry.label, entry.key.qualifier);
    const usage = usageOf({ shard, key: entry.key.base() }, name, policies, ledger.now(), true);
    if (usage) logs.offer(usage);
  }, pauseFor(context));
  return { counters: counters.best(), logs: logs.best() };
}

/** Returns how many entries it forgot, or would. Once begun it goes on to the end, whoever waits. */
export async function forgetNamespace(
  ledger: Ledger,
  { namespace: name = "", dryRun }: ForgetNamespaceRequest,
  context: Context,
): Promise<number> {
  const namespace = Buffer.from(name);
  const pause = pauseFor(dryRun ? context : NO_DEADLINE);
  let count = 0;
  await ledger
    .walk(
      (entry, shard) => {
        if (entry.key.isIn(namespace) && (dryRun || shard.remove(entry))) count++;
      },
      () => Promise.all([ledger.committed(), pause()]),
    )
    .catch((cause: unknown) => {
      // The caller must not be told that nothing was applied.
      throw dryRun || count === 0
        ? cause
        : new WeirError("OUTCOME_UNKNOWN", "a shard stopped when the namespace was partly forgotten");
    });
  await ledger.committed();
  return count;
}

function pauseFor(context: Context): () => Promise<void> {
  return async () => {
    await nextTurn();
    if (isLate(context)) throw deadlinePassed();
  };
}
