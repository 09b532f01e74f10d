import { expect, it, onTestFinished, vi } from "vitest";
import { openJetStream } from "../../src/cluster/open-jetstream.js";
import { RosterStream } from "../../src/cluster/roster-stream.js";
import { SILENT } from "../support/local.js";
import { describeWithNats, startNats } from "./nats.js";

// Older versions of NATS let both writers win most such races.
describeWithNats("the roster's stream on three NATS servers", () => {
  it("lets exactly one writer win each race, for the roster and for a lease", async () => {
    const cluster = await startNats(3);
    onTestFinished(cluster.stop);
    const streams: RosterStream[] = [];
    for (const { port } of cluster.servers) {
      const { nats, manager } = await openJetStream({ urls: `127.0.0.1:${port}`, tls: {} }, 3, SILENT);
      onTestFinished(() => nats.close());
      streams.push(new RosterStream(nats, manager, SILENT));
    }
    const [holder, ...others] = streams as [RosterStream, ...RosterStream[]];

    let stored = await holder.read();
    for (let round = 0; round < 1000; round++) {
      const lease = `lease-${round}`;
      const last = (await holder.beat(lease, 0))!;
      const [rosters, heartbeats] = await Promise.all([
        Promise.all(streams.map((stream) => stream.replace(stored, stored.roster))),
        Promise.all([holder.beat(lease, last), ...others.map((other) => other.revoke(lease, last))]),
      ]);
      expect([rosters.filter(Boolean).length, heartbeats.filter(Boolean).length]).toEqual([1, 1]);
      stored = rosters.find(Boolean)!;
      await holder.forget(lease);
      expect(await holder.beat(lease, heartbeats[0] || last)).toBeUndefined();
    }
    await vi.waitFor(async () => expect(await holder.readHeartbeats()).toEqual(new Map()));
  });
});
