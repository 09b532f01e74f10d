import { jetstream } from "@nats-io/jetstream";
import { randomBytes } from "node:crypto";
import { pino } from "pino";
import { afterAll, beforeAll, expect, it } from "vitest";
import { JetStreamJournal } from "../../src/cluster/jetstream-journal.js";
import { openJetStream, type JetStream } from "../../src/cluster/open-jetstream.js";
import { journalStreamOf } from "../../src/cluster/streams.js";
import { openLocal } from "../support/local.js";
import { ManualClock, START_MS } from "../support/manual-clock.js";
import { describeWithNats, startNats, type Nats } from "./nats.js";

describeWithNats("the JetStream journal", () => {
  let server: Nats;
  let connection: JetStream;
  beforeAll(async () => {
    server = await startNats(1, { config: "max_payload: 4096" });
    connection = await openJetStream({ urls: server.url, tls: {} }, undefined, pino({ level: "silent" }));
  });
  afterAll(async () => {
    await connection.nats.close();
    await server.stop();
  });

  async function open(shard: number) {
    const journal = new JetStreamJournal(connection, shard, "test");
    const groups: string[] = [];
    await journal.open((group) => groups.push(Buffer.from(group).toString()));
    return {
      journal,
      groups,
      append: (text: string, begins = false) => journal.append(Buffer.from(text), begins),
    };
  }

  it("gives back groups of any size, across owners", async () => {
    const sizes = [1, 3839, 3840, 3841, 4096, 7680, 4_500_000];
    const groups = sizes.map((size) => randomBytes(size).toString("hex").slice(0, size));
    for (const group of groups) await (await open(0)).append(group);
    expect((await open(0)).groups.join() === groups.join()).toBe(true);
  });

  it("shuts out the owner before, and says that its write was not kept", async () => {
    const old = await open(1);
    await old.append("kept");
    const next = await open(1);
    const error = await old.append("fenced").catch((error) => error);
    expect([error.message, error.reason]).toEqual([expect.stringContaining("another writer"), undefined]);
    await next.append("new");
    expect((await open(1)).groups).toEqual(["kept", "new"]);
  });

  it("leaves out a group whose owner stopped halfway", async () => {
    await (await open(2)).append("whole");
    await jetstream(connection.nats).publish(`${journalStreamOf(2).prefix}part`, "half");
    await (await open(2)).append("next");
    expect((await open(2)).groups).toEqual(["whole", "next"]);
  });

  it("drops what came before a snapshot, and none of the snapshot", async () => {
    const { journal, append } = await open(3);
    const snapshot = "s".repeat(10_000);
    await append("o".repeat(100_000));
    await append(snapshot, true);
    await append("later");
    await journal.dropBeforeSnapshot();
    const reopened = await open(3);
    expect(reopened.groups).toEqual([snapshot, "later"]);
    expect(journal.bytes).toBeLessThan(12_000);
  });

  it("takes a shard's downtime from NATS, so that a new owner's wrong clock refills nothing", async () => {
    const check = { key: "k", limit: 1, windowMs: 60_000 };
    const verdicts = [];
    for (const skewMs of [0, 600_000, -600_000, 600_000]) {
      const journal = new JetStreamJournal(connection, 5, "test");
      const local = await openLocal({ journal, clock: new ManualClock(START_MS + skewMs) });
      verdicts.push((await local.allow([check]))[0]!.allowed);
      await local.ledger.close();
    }
    expect(verdicts).toEqual([true, false, false, false]);
  });

  it("does not take a deleted stream for an empty shard", async () => {
    await connection.manager.streams.delete(journalStreamOf(4).stream);
    await (
      await openJetStream({ urls: server.url, tls: {} }, undefined, pino({ level: "silent" }))
    ).nats.close();
    await expect(open(4)).rejects.toThrow("stream not found");
  });
});
