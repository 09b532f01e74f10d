import { expect, it, onTestFinished, vi } from "vitest";
import { Memory } from "../../src/core/memory.js";
import { shardOf } from "../../src/core/shard-of.js";
import { NO_JOURNAL } from "../../src/journal/journal.js";
import { Holdings } from "../../src/owner/shard-host.js";
import type { StoreContext } from "../../src/owner/store.js";
import { SILENT } from "../support/local.js";
import { ManualClock } from "../support/manual-clock.js";

it("answers no read past its lease, nor any in the same term once the lease is renewed", async () => {
  const request = { namespace: "", key: "k", perSecond: false };
  const shard = shardOf(request);
  let hasLease = true;
  const holdings = new Holdings({
    context: {
      memory: new Memory(2 ** 20),
      clock: new ManualClock(),
      logger: SILENT,
    } as unknown as StoreContext,
    journalOf: () => NO_JOURNAL,
    windows: () => new Map([["", 300_000]]),
    hasLease: () => hasLease,
    onChange: () => undefined,
  });
  onTestFinished(() => holdings.close());
  holdings.take(shard);
  const first = await vi.waitUntil(() => holdings.terms.get(shard), 30_000);
  const read = (term: number) => holdings.run("getHits", request, Infinity, term);
  expect(await read(first)).toMatchObject({ hits: 0 });

  hasLease = false;
  await expect(read(first)).rejects.toMatchObject({ reason: "NOT_SERVING" });
  hasLease = true;
  await expect(read(first)).rejects.toMatchObject({ reason: "NOT_SERVING" });
  expect(await read(holdings.terms.get(shard)!)).toMatchObject({ hits: 0 });
});
