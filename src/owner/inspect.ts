import type { InspectResponse, LogUsage, Override, Receipt } from "../../generated/weir/v1/admin.js";
import type { Context } from "../api/context.js";
import { withinListedRules } from "../api/listed-rules.js";
import { COUNTER_WINDOW_SECONDS, MAX_LISTED } from "../core/bounds.js";
import { OPERATIONS, readReceipt } from "../core/kinds/receipt.js";
import { COUNTER_LABEL, kindIn, LOCKOUT, OVERRIDE, RECEIPT } from "../core/label.js";
import type { Place } from "../core/shard.js";
import type { Ledger } from "../journal/ledger.js";
import type { PolicySet } from "../policy/policy-set.js";
import { RESTORE_LABEL } from "./backups.js";
import type { Overrides } from "./overrides.js";
import { scanValues } from "./scan.js";
import { counterUsage, nameOfEntry, usageOf } from "./usage.js";

/** Everything held for one key. Only its receipts take a scan, of its own shard. */
export async function inspect(
  ledger: Ledger,
  { shard, key: shared }: Place,
  policies: PolicySet,
  overrides: Overrides,
  context: Context,
): Promise<InspectResponse> {
  const now = ledger.now();
  const key = shared.base();
  const log = shard.log.open(key, shard.retentions.counter, now);
  const second = log.isOnServerClock ? log.readAtServerClock() : log.newest;
  const counter = log.isLive ? counterUsage(log, second, COUNTER_WINDOW_SECONDS, false) : undefined;

  const entries = shard.table.entriesOf(key, MAX_LISTED + 1).filter(({ label }) => label !== COUNTER_LABEL);
  const found: Override[] = [];
  /** A policy's entries make one usage, as do an inline rule's and its lock-out's. */
  const usages = new Map<string, LogUsage>();
  for (const { label, qualifier } of entries.sort((a, b) => a.label - b.label)) {
    if (kindIn(label) === OVERRIDE) {
      const override = overrides.read(shard.value.open(key, label, now), shard);
      if (override) found.push(override);
    } else if (kindIn(label) !== RECEIPT) {
      const name = nameOfEntry(shard, label, qualifier);
      const group = JSON.stringify(name.policy || [name.kind % LOCKOUT, name.windowMs, qualifier]);
      const usage = usages.get(group) ?? usageOf({ shard, key }, name, policies, now, false);
      if (usage) usages.set(group, usage);
    }
  }
  const logs = [...usages.values()].sort(
    (a, b) => b.retryAfterMs - a.retryAfterMs || a.windowMs - b.windowMs,
  );

  const [receipts] = await Promise.all([receiptsOf(ledger, { shard, key }, context), ledger.committed()]);
  return withinListedRules({
    counter,
    logs: logs.slice(0, MAX_LISTED),
    overrides: found,
    receipts: receipts.slice(0, MAX_LISTED),
    truncated: entries.length > MAX_LISTED || receipts.length > MAX_LISTED,
  });
}

/** The newest: all of them, or more than can be listed. */
async function receiptsOf(ledger: Ledger, { shard, key }: Place, context: Context): Promise<Receipt[]> {
  let byId = new Map<string, Receipt & { writtenAtMs: number }>();
  const newest = (): (Receipt & { writtenAtMs: number })[] =>
    [...byId.values()].sort((a, b) => b.writtenAtMs - a.writtenAtMs).slice(0, MAX_LISTED + 1);
  await scanValues(
    ledger,
    RECEIPT,
    context,
    (value) => {
      if (!value.key.isOf(key) || value.label === RESTORE_LABEL) return;
      const { ageMs, lifetimeMs, writtenAtMs } = value;
      const { operation, amount, isSettled: settled, leaseLeftMs } = readReceipt(value);
      const requestId = value.key.qualifier;
      byId.set(requestId, {
        requestId,
        operation: OPERATIONS[operation]!,
        amount,
        settled,
        writtenAtMs,
        leaseLeftMs: Math.max(0, leaseLeftMs - ageMs),
        expiresAfterMs: Math.max(0, lifetimeMs - ageMs),
      });
      if (byId.size > 2 * MAX_LISTED) byId = new Map(newest().map((receipt) => [receipt.requestId, receipt]));
    },
    shard,
  );
  return newest();
}
