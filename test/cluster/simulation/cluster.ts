import { pino } from "pino";
import { ClusterStore } from "../../../src/cluster/cluster-store.js";
import { shardsOf, type Roster } from "../../../src/cluster/roster.js";
import { Memory } from "../../../src/core/memory.js";
import { ALL_SHARDS } from "../../../src/core/shard-of.js";
import type { Clock } from "../../../src/journal/clock.js";
import { Tally } from "../../../src/owner/tally.js";
import { PolicySet } from "../../../src/policy/policy-set.js";
import { START_MS } from "../../support/manual-clock.js";
import { seeded, type Random } from "../../support/random.js";
import { FakeNats } from "./fake-nats.js";
import { Process, Scheduler } from "./scheduler.js";
import { Wires } from "./wires.js";

/** Set to one seed, to run it alone and print what every node logs. */
export const TRACED_SEED = process.env.SIMULATION_TRACE;
const WINDOWS = new Map([["", 300_000]]);

/** One run of a Weir process: the real ClusterStore, with the simulation's clock and network. */
export class Node {
  readonly id: string;
  readonly process: Process;
  readonly store: ClusterStore;
  readonly clock: Clock & { bootUnixMs: number };
  /** What it tells health checks. */
  isServing = false;
  isOpen = false;
  isStopping = false;
  /** Its callers' calls that have no answer yet. */
  readonly calls = new Set<Promise<unknown>>();
  readonly errors: string[] = [];

  constructor(
    private readonly cluster: Cluster,
    readonly address: string,
    skewMs: number,
  ) {
    const { scheduler, wires, nats, random } = cluster;
    this.id = `${random.below(1e6)}@${address}`;
    // Real clocks drift by up to about 100 parts in a million.
    this.process = new Process(address, random.below(1e7), 1 + (random.below(201) - 100) / 1e6);
    const { originMs, rate } = this.process;
    this.clock = {
      bootId: address,
      sinceBootMs: () => Math.floor(performance.now()),
      bootUnixMs: Math.round(START_MS + skewMs - originMs - scheduler.nowMs * (rate - 1)),
      reportStep: () => undefined,
      steps: { count: 0, lastMs: 0 },
    };
    const write = (line: string) => {
      if (JSON.parse(line).level >= 50) this.errors.push(line);
      cluster.trace(`${this.id} ${line.trim()}`);
    };
    const dial = wires.dialer(this.process, (address) => {
      const { process, store } = cluster.nodes.get(address)!;
      return { process, accept: store.acceptPeer };
    });
    this.store = new ClusterStore(
      { id: this.id, advertise: undefined, guards: [], certificate: () => undefined },
      { ...nats.connect(this.process), dial },
      {
        clock: this.clock,
        memory: new Memory(16 * 2 ** 20),
        logger: pino({ level: TRACED_SEED ? "debug" : "error", base: null, timestamp: false }, { write }),
        version: "simulated",
        policies: { current: new PolicySet() },
        tally: new Tally(),
        windows: () => WINDOWS,
        onWindowsChange: () => undefined,
        configStatus: () => ({}),
        setServing: (isServing) => (this.isServing = isServing),
      },
    );
    this.do(() =>
      this.store.open(address).then(
        () => (this.isOpen = true),
        () => this.close(),
      ),
    );
  }

  /** The shards for which it would answer at this moment. */
  get served() {
    if (this.process.isDead) return [];
    const { shards } = this.cluster.scheduler.as(this.process, () => this.store["host"].status());
    return shards.filter(({ serving }) => serving).map(({ id }) => id!);
  }

  do(work: () => unknown) {
    this.cluster.scheduler.at(this.cluster.scheduler.nowMs, this.process, work);
  }

  kill() {
    this.cluster.wires.kill(this.process);
  }

  /** As SIGTERM. */
  stop() {
    this.do(async () => {
      if (!this.isOpen) return this.kill();
      if (this.isStopping) return;
      this.isStopping = true;
      await this.store.leave();
      await Promise.all(this.calls);
      await this.close();
    });
  }

  private async close() {
    this.isStopping = true;
    await this.store.close();
    this.kill();
  }
}

/** Nodes, NATS and the network between them, in simulated time. All that happens follows from the seed. */
export class Cluster {
  readonly scheduler = new Scheduler();
  readonly random: Random;
  readonly wires: Wires;
  readonly nats: FakeNats;
  /** The latest at each address, dead or alive. */
  readonly nodes = new Map<string, Node>();
  readonly violations: string[] = [];

  constructor(seed: number) {
    this.random = seeded(seed);
    this.wires = new Wires(this.scheduler, this.random);
    this.nats = new FakeNats(this.scheduler, this.wires, this.random, (before, after) =>
      this.checkHandOver(before, after),
    );
  }

  get alive() {
    return [...this.nodes.values()].filter(({ process }) => !process.isDead);
  }

  run(script: () => Promise<void>) {
    return this.scheduler.run(this.random, script);
  }

  start(address: string, skewMs = 0) {
    const node = new Node(this, address, skewMs);
    this.nodes.set(address, node);
    return node;
  }

  /** Returns how long it took. */
  async until(what: string, withinMs: number, isDone: () => boolean) {
    const startedAtMs = this.scheduler.nowMs;
    for (; !isDone(); await this.scheduler.sleep(100)) {
      if (this.scheduler.nowMs > startedAtMs + withinMs) {
        throw new Error(
          `not within ${withinMs} ms: ${what}. The roster is ${JSON.stringify(this.nats.stored)}`,
        );
      }
    }
    return this.scheduler.nowMs - startedAtMs;
  }

  /** Whether these nodes all say that they serve, and serve every shard between them in even shares. */
  isBalanced(nodes = this.alive) {
    if (!nodes.every(({ isServing }) => isServing)) return false;
    const shares = nodes.map(({ served }) => served.length).sort((a, b) => b - a);
    return shares.every((share, rank) => share === Math.ceil((ALL_SHARDS.length - rank) / nodes.length));
  }

  trace(line: string) {
    if (TRACED_SEED) process.stdout.write(`${this.scheduler.nowMs.toFixed(1).padStart(9)} ${line}\n`);
  }

  /** At the moment when a node loses a seat, it must already have stopped answering for that shard. */
  private checkHandOver(before: Roster, after: Roster) {
    for (const node of this.alive) {
      const lost = shardsOf(before, node.id).filter((shard) => after.seats[shard]?.owner !== node.id);
      if (lost.length === 0 || !node.served.some((shard) => lost.includes(shard))) continue;
      this.violations.push(`two owners: ${node.id} lost shards that it serves at ${this.scheduler.nowMs}`);
    }
  }
}
