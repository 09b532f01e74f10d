import { expect, it, onTestFinished } from "vitest";
import { Memory } from "../../src/core/memory.js";
import { shardOf } from "../../src/core/shard-of.js";
import { NO_JOURNAL } from "../../src/journal/journal.js";
import { ShardHost } from "../../src/owner/shard-host.js";
import type { StoreResources } from "../../src/owner/store.js";
import { SILENT } from "../support/local.js";
import { ManualClock } from "../support/manual-clock.js";

it("answers no read past its lease, nor any in the same term once the lease is renewed", async () => {
  const request = { namespace: "", key: "k", perSecond: false };
  const shard = shardOf(request);
  let hasLease = true;
  const host = new ShardHost({
    resources: {
      memory: new Memory(2 ** 20),
      clock: new ManualClock(),
      logger: SILENT,
    } as unknown as StoreResources,
    windows: () => new Map([["", 300_000]]),
    hasLease: () => hasLease,
    onChange: () => undefined,
    onFailure: () => undefined,
  });
  onTestFinished(() => host.releaseAll());
  await host.take([shard], NO_JOURNAL);
  const first = host.terms.get(shard)!;
  const read = (term: number) => host.run("getHits", { requests: [request] }, { deadline: Infinity, term });
  expect(await read(first)).toMatchObject({ responses: [{ hits: 0 }] });

  hasLease = false;
  await expect(read(first)).rejects.toMatchObject({ reason: "NOT_SERVING" });
  hasLease = true;
  await expect(read(first)).rejects.toMatchObject({ reason: "NOT_SERVING" });
  expect(await read(host.terms.get(shard)!)).toMatchObject({ responses: [{ hits: 0 }] });
});
