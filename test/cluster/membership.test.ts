import { expect, it } from "vitest";
import { Membership } from "../../src/cluster/membership.js";
import { newRoster, type Member } from "../../src/cluster/roster.js";
import { SILENT } from "../support/local.js";
import { Cluster } from "./simulation/cluster.js";

interface LoneMember {
  readonly membership: Membership;
  state: Member["state"];
  /** How often it has been told to take a shard. */
  claims: number;
}

/** For races that are too narrow for random faults to find. The member has claimed every shard, and loaded none. */
async function withLoneMember(script: (cluster: Cluster, member: LoneMember) => Promise<void>) {
  const cluster = new Cluster(1);
  await cluster.run(async () => {
    const member = join(cluster);
    await cluster.scheduler.sleep(500);
    expect([member.membership.hasLease, member.claims > 0]).toEqual([true, true]);
    await script(cluster, member);
  });
}

function join({ nats, scheduler }: Cluster) {
  const membership = new Membership("a", nats.connect(scheduler.outside).roster, SILENT, {
    report: (_, lease) => ({
      self: { id: "a", address: "a", state: member.state, lease, guards: [], windows: [], cannotReach: [] },
      terms: new Map(),
      unloadable: new Set(),
    }),
    onRoster: () => undefined,
    onClaimed: () => member.claims++,
    onLeaseChange: () => undefined,
  });
  const member: LoneMember = { membership, state: "active", claims: 0 };
  membership.start();
  return member;
}

it("relies on a new lease only once the roster names it", () =>
  withLoneMember(async ({ nats, scheduler }, { membership }) => {
    nats.rosterDelayMs = 1000;
    nats.heartbeats.set("a-1", { sequence: Infinity, isRevoked: true });
    await scheduler.sleep(700);
    expect([nats.heartbeats.get("a-2")?.isRevoked, membership.hasLease]).toEqual([false, false]);
    await scheduler.sleep(1000);
    expect(membership.hasLease).toBe(true);
  }));

it("never writes its roster over a new cluster's, whose sequence numbers start again", () =>
  withLoneMember(async ({ nats, scheduler }, member) => {
    const { sequence } = nats.stored;
    const roster = newRoster();
    nats.stored = { roster, sequence: sequence - 1 };
    await scheduler.sleep(400);
    if (nats.stored.sequence < sequence) nats.stored = { roster, sequence };
    member.state = "leaving";
    member.membership.poke();
    await scheduler.sleep(400);
    expect(nats.stored.roster).toMatchObject({ secret: roster.secret, members: [{ state: "leaving" }] });
  }));

it("takes no shard while a write that frees its seat may still arrive", () =>
  withLoneMember(async ({ nats, scheduler }, member) => {
    nats.rosterDelayMs = 3000;
    Object.assign(member, { state: "leaving", claims: 0 });
    await scheduler.sleep(500);
    member.state = "active";
    await scheduler.sleep(3000);
    expect([nats.stored.roster.seats[0], member.claims]).toEqual([null, 0]);
  }));
