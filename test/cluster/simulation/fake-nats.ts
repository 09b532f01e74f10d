import type { Network } from "../../../src/cluster/cluster-store.js";
import type { Heartbeat, RosterStore, StoredRoster } from "../../../src/cluster/roster-store.js";
import { newRoster, type Roster } from "../../../src/cluster/roster.js";
import { WeirError } from "../../../src/core/errors.js";
import { ALL_SHARDS } from "../../../src/core/shard-of.js";
import type { Journal } from "../../../src/journal/journal.js";
import { START_MS } from "../../support/manual-clock.js";
import type { Random } from "../../support/random.js";
import { Process, type Scheduler } from "./scheduler.js";
import type { Wires } from "./wires.js";

const ROSTER_TIMEOUT_MS = 1500;
export const JOURNAL_TIMEOUT_MS = 4000;

/** Has NATS do something, and returns the result, unless the request or its answer is lost or late. */
type Ask = <Result>(timeoutMs: number, serve: () => Result, delayMs?: number) => Promise<Result>;

interface Stream {
  lastSequence: number;
  groups: { sequence: number; unixMs: number; bytes: Uint8Array; heldUpMs: number }[];
  /** Summed over its openings: how much of the true downtime `ageMs` left out. */
  uncountedMs: number;
}

/** What Weir relies on in JetStream, with the faults that it must allow for. */
export class FakeNats {
  readonly process = new Process("nats");
  stored: StoredRoster = { roster: newRoster(), sequence: 0 };
  readonly heartbeats = new Map<string, Heartbeat>();
  clockErrorMs = 0;
  /** The chance that a request is lost, and that an answer is. */
  lossRate = 0;
  /** How long writes of the roster take, while later requests overtake them. */
  rosterDelayMs = 0;
  readonly unloadable = new Set<number>();
  /** What a replica that has fallen behind holds. Half of all reads come from it. */
  private lagging: { stored: StoredRoster; heartbeats: Map<string, Heartbeat> } | undefined;
  private lastSequence = 0;
  private slowestClockReadMs = 0;
  private readonly streams = ALL_SHARDS.map((): Stream => ({ lastSequence: 0, groups: [], uncountedMs: 0 }));
  private readonly subscribers: (() => void)[] = [];

  constructor(
    private readonly scheduler: Scheduler,
    private readonly wires: Wires,
    private readonly random: Random,
    private readonly onReplace: (before: Roster, after: Roster) => void,
  ) {}

  get unixMs() {
    return Math.floor(START_MS + this.scheduler.nowMs + this.clockErrorMs);
  }

  /** The most by which delays can have made any window longer, as docs/cluster.md allows. */
  get lateMs() {
    return this.slowestClockReadMs + Math.max(...this.streams.map(({ uncountedMs }) => uncountedMs));
  }

  setLagging(isLagging: boolean) {
    this.lagging = isLagging ? { stored: this.stored, heartbeats: new Map(this.heartbeats) } : undefined;
  }

  connect(client: Process): Omit<Network, "dial"> {
    const route = this.wires.route(client.name, "nats");
    const [forth, back] = [this.wires.wire(route, this.process), this.wires.wire(route, client)];
    const isKept = () => !this.random.chance(this.lossRate);
    const ask: Ask = (timeoutMs, serve, delayMs = 0) =>
      new Promise((resolve, reject) => {
        const timer = setTimeout(() => reject(new Error("timeout")), timeoutMs);
        const answer = () => {
          const result = serve();
          if (isKept()) back(() => (clearTimeout(timer), resolve(result)));
        };
        if (isKept()) forth(() => (delayMs > 0 ? setTimeout(answer, delayMs) : answer()));
      });
    return {
      roster: {
        ...this.rosterStore(ask),
        announceChange: () => forth(() => this.subscribers.forEach((notify) => notify())),
        onChange: (listener) => this.subscribers.push(() => client.isDead || back(listener)),
      },
      journalOf: (shard) => this.journal(ask, shard),
      close: async () => undefined,
    };
  }

  private rosterStore(askWithin: Ask): Omit<RosterStore, "announceChange" | "onChange"> {
    const ask = <Result>(serve: () => Result, delayMs?: number) =>
      askWithin(ROSTER_TIMEOUT_MS, serve, delayMs);
    const replica = () => (this.lagging && this.random.chance(0.5) ? this.lagging : this);
    const write = (lease: string, after: number, isRevoked: boolean) => {
      if ((this.heartbeats.get(lease)?.sequence ?? 0) !== after) return undefined;
      this.heartbeats.set(lease, { sequence: ++this.lastSequence, isRevoked });
      return this.lastSequence;
    };
    return {
      read: () => ask(() => replica().stored),
      replace: ({ sequence }, roster) =>
        ask(() => {
          if (sequence !== this.stored.sequence) return undefined;
          this.onReplace(this.stored.roster, roster);
          return (this.stored = { roster, sequence: ++this.lastSequence });
        }, this.rosterDelayMs),
      readHeartbeats: () => ask(() => new Map(replica().heartbeats)),
      readHeartbeat: (lease) => ask(() => replica().heartbeats.get(lease)),
      beat: (lease, after) => ask(() => write(lease, after, false)),
      revoke: (lease, after) => ask(() => write(lease, after, true) !== undefined),
      forget: (lease) => ask(() => void this.heartbeats.delete(lease)),
      describe: async () => {
        const askedAtMs = this.scheduler.nowMs;
        const unixMs = await ask(() => this.unixMs);
        this.slowestClockReadMs = Math.max(this.slowestClockReadMs, this.scheduler.nowMs - askedAtMs);
        return { unixMs, replicas: 1 };
      },
    };
  }

  /** Fenced as JetStreamJournal is: opening writes an epoch, and each write names the one that it must follow. */
  private journal(askWithin: Ask, shard: number): Journal {
    const ask = <Result>(serve: () => Result) => askWithin(JOURNAL_TIMEOUT_MS, serve);
    const stream = this.streams[shard]!;
    let lastSequence = 0;
    let snapshot = { sequence: 0, bytesBefore: 0 };
    const publish = async (bytes?: Uint8Array) => {
      const [expected, sentAtMs] = [lastSequence++, this.scheduler.nowMs];
      const unixMs = await ask(() => {
        if (stream.lastSequence !== expected) return undefined;
        stream.lastSequence++;
        const heldUpMs = this.scheduler.nowMs - sentAtMs;
        if (bytes) {
          stream.groups.push({ sequence: stream.lastSequence, unixMs: this.unixMs, bytes, heldUpMs });
        }
        return this.unixMs;
      }).catch(() => Promise.reject(new WeirError("OUTCOME_UNKNOWN", "NATS did not confirm the write")));
      if (unixMs === undefined) throw new Error("the stream has another writer");
      return unixMs;
    };
    // Each group counts for far more than its size, so that a short run has snapshots.
    const GROUP_BYTES = 32 * 1024;
    const journal = {
      bytes: 0,
      freeBytes: Infinity,
      ageMs: undefined as number | undefined,
      open: async (apply: (group: Uint8Array) => void) => {
        lastSequence = await ask(() => stream.lastSequence);
        if (this.unloadable.has(shard)) throw new Error("the stream is damaged");
        const epochUnixMs = await publish();
        const [fencedAtMs, answerMs] = [performance.now(), this.unixMs - epochUnixMs];
        const groups = await ask(() => stream.groups.filter(({ sequence }) => sequence < lastSequence));
        for (const { bytes } of groups) apply(bytes);
        journal.bytes = groups.length * GROUP_BYTES;
        const last = groups.at(-1);
        if (!last) return;
        journal.ageMs = epochUnixMs - last.unixMs + Math.floor(performance.now() - fencedAtMs);
        stream.uncountedMs += last.heldUpMs + answerMs;
      },
      async append(group: Uint8Array, beginsSnapshot: boolean) {
        if (beginsSnapshot) snapshot = { sequence: lastSequence + 1, bytesBefore: journal.bytes };
        await publish(Buffer.from(group));
        journal.bytes += GROUP_BYTES;
      },
      async dropBeforeSnapshot() {
        const { sequence, bytesBefore } = snapshot;
        await ask(() => (stream.groups = stream.groups.filter((group) => group.sequence >= sequence)));
        journal.bytes -= bytesBefore;
      },
      close: async () => undefined,
    };
    return journal;
  }
}
