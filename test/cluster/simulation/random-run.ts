import { ALL_SHARDS } from "../../../src/core/shard-of.js";
import { Callers, KEYS } from "./callers.js";
import { Cluster, type Node } from "./cluster.js";
import { JOURNAL_TIMEOUT_MS } from "./fake-nats.js";

const FAULTS_MS = 25_000;
const LONGEST_FAULT_MS = 12_000;
const SKEWS_MS = [0, 0, 200, -200, 3000, 600_000, -600_000];

/** Begins a fault that ends at `untilMs`. It may return what ends it. */
type Fault = (cluster: Cluster, node: Node, untilMs: number) => (() => unknown) | void;

function cut({ wires }: Cluster, from: string, to: string, untilMs: number) {
  const route = wires.route(from, to);
  route.cutUntilMs = Math.max(route.cutUntilMs, untilMs);
}

function cutPeers(cluster: Cluster, { address }: Node, untilMs: number, chance: number) {
  for (const other of cluster.nodes.keys()) {
    if (cluster.random.chance(chance)) cut(cluster, other, address, untilMs);
    if (cluster.random.chance(chance)) cut(cluster, address, other, untilMs);
  }
}

function restartDead(cluster: Cluster) {
  for (const { address, process } of [...cluster.nodes.values()]) {
    if (process.isDead) cluster.start(address, cluster.random.pick(SKEWS_MS));
  }
}

const FAULTS: Record<string, Fault> = {
  kill(cluster, node) {
    node.kill();
    return () => restartDead(cluster);
  },
  "kill and restart at once"(cluster, node) {
    node.kill();
    restartDead(cluster);
  },
  stop(cluster, node) {
    node.stop();
    return () => restartDead(cluster);
  },
  pause(_, { process }, untilMs) {
    process.pausedUntilMs = Math.max(process.pausedUntilMs, untilMs);
  },
  "set the wall clock"({ random }, { clock }) {
    clock.bootUnixMs += random.pick(SKEWS_MS);
  },
  "cut off from NATS": (cluster, { address }, untilMs) => cut(cluster, address, "nats", untilMs),
  "cut some links to peers": (cluster, node, untilMs) => cutPeers(cluster, node, untilMs, 0.5),
  "cut off from everything"(cluster, node, untilMs) {
    cut(cluster, node.address, "nats", untilMs);
    cutPeers(cluster, node, untilMs, 1);
  },
  "delay a route"({ wires, nodes, random }, { address }) {
    const route = wires.route(address, random.chance(0.6) ? "nats" : random.pick([...nodes.keys()]));
    route.delayMs = random.below(800);
    return () => (route.delayMs = 0);
  },
  "pause NATS"({ nats: { process } }, _, untilMs) {
    process.pausedUntilMs = Math.max(process.pausedUntilMs, untilMs);
  },
  "lose NATS's messages"({ nats }) {
    nats.lossRate = 0.05;
    return () => (nats.lossRate = 0);
  },
  "delay writes of the roster"({ nats, random }) {
    nats.rosterDelayMs = random.below(3000);
    return () => (nats.rosterDelayMs = 0);
  },
  "read from a lagging replica"({ nats }) {
    nats.setLagging(true);
    return () => nats.setLagging(false);
  },
  "damage a shard"({ nats, random }) {
    const shard = random.pick(ALL_SHARDS);
    nats.unloadable.add(shard);
    return () => nats.unloadable.delete(shard);
  },
};

/**
 * Puts two to five nodes through overlapping faults, under load. Once the faults have ended, the cluster must
 * heal by itself, keep nothing of its dead, and answer for every key. Returns the callers, who have the history.
 * `startMore` begins some other load, and returns what ends it after the healing.
 */
export async function randomRun(seed: number, startMore?: (cluster: Cluster) => () => Promise<void>) {
  const cluster = new Cluster(seed);
  const { scheduler, random, nats } = cluster;
  const callers = new Callers(cluster);
  await cluster.run(async () => {
    for (let count = 2 + random.below(4); count > 0; count--) {
      cluster.start(`node-${count}`, random.pick(SKEWS_MS));
    }
    void callers.start();
    const endMore = startMore?.(cluster);

    const endings: Promise<unknown>[] = [];
    while (scheduler.nowMs < FAULTS_MS) {
      await scheduler.sleep(random.below(random.chance(0.3) ? 50 : 5000));
      const [name, fault] = random.pick(Object.entries(FAULTS));
      const node = random.pick([...cluster.nodes.values()]);
      const forMs = random.below(random.chance(0.5) ? 4000 : LONGEST_FAULT_MS);
      cluster.trace(`FAULT ${name}: ${node.id}, for ${forMs} ms`);
      const end = fault(cluster, node, scheduler.nowMs + forMs);
      endings.push(scheduler.sleep(forMs).then(end ?? undefined));
    }
    await Promise.all(endings);
    await scheduler.sleep(JOURNAL_TIMEOUT_MS); // A write that was lost has yet to fail.

    await cluster.until("the cluster heals", 30_000, () => {
      restartDead(cluster);
      const { size } = cluster.nodes;
      return (
        cluster.isBalanced() && nats.heartbeats.size === size && nats.stored.roster.members.length === size
      );
    });
    await endMore?.();
    await callers.stop();
    await scheduler.sleep(1000);
    const before = callers.checks.length;
    for (const key of KEYS) callers.send(random.pick(cluster.alive), [key]);
    await callers.stop();
    for (const check of callers.checks.slice(before)) {
      if (check.found === undefined) {
        cluster.violations.push(`no answer after healing: ${JSON.stringify(check)}`);
      }
    }
  });
  return callers;
}
