import { setTimeout as sleep } from "node:timers/promises";
import type { Random } from "../support/random.js";
import { connect, type Rpc } from "../support/rpc.js";
import type { Call } from "./history.js";

const NOT_APPLIED = ["NOT_SERVING", "JOURNAL_FAILED", "DEADLINE_PASSED"];
const PAUSE_MS = 15;
const UNANSWERED_MESSAGES = 40;
const KEYS = 48;

/** Tight limits show over-admission and false refusals. Wide ones keep every write in view to the end. */
const RULES = [
  { limit: 3, windowMs: 1000 },
  { limit: 30, windowMs: 86_400_000 },
  { limit: 1_000_000, windowMs: 86_400_000 },
];

interface Answer {
  allowed?: boolean;
  remaining?: number;
  timestamp_ms?: number;
  error?: { reason?: string } | null;
}

/** Keeps a unary caller and a pipelined stream busy on each address, and writes down every call. */
export class Load {
  readonly history: Call[] = [];
  /** Changing it moves the load to fresh keys, which keeps a long run quick to check. */
  generation = 0;
  private readonly running: Promise<void>[];
  private isStopped = false;
  private static streams = 0;

  constructor(
    addresses: string[],
    private readonly random: Random,
  ) {
    this.running = addresses.flatMap((address) => [
      this.repeat(address, (rpc) => this.stream(rpc)),
      this.repeat(address, (rpc) => this.callWhileAnswered(rpc)),
    ]);
  }

  async stop() {
    this.isStopped = true;
    await Promise.all(this.running);
  }

  /** After `stop`: asks once more on every key, so that no write goes unchecked. */
  async readBack(rpc: Rpc) {
    const calls = [...new Map(this.history.map((call) => [call.key, call])).values()].map((call) =>
      this.begin(call),
    );
    await Promise.all(calls.map((call) => this.send(rpc, call)));
    return calls;
  }

  private async repeat(address: string, work: (rpc: Rpc) => Promise<void>) {
    for (; !this.isStopped; await sleep(100)) {
      const rpc = connect(address);
      // A call to a node that is not listening would have to be written down as unknown.
      const isUp = await rpc.call("Check", {}, { deadline: Date.now() + 1000 }).catch(() => false);
      if (isUp) await work(rpc);
      rpc.close();
    }
  }

  private async callWhileAnswered(rpc: Rpc) {
    for (; !this.isStopped; await sleep(PAUSE_MS)) {
      const call = this.begin(this.anyKey());
      await this.send(rpc, call);
      if (call.used === undefined) return;
    }
  }

  private async send(rpc: Rpc, call: Call) {
    const answer = rpc.call("Allow", requestOf(call), { deadline: Date.now() + 20_000 });
    end(call, await answer.catch((error) => ({ error })));
  }

  private async stream(rpc: Rpc) {
    const id = Load.streams++;
    const { call, status } = rpc.stream("AllowStream");
    const unanswered: Call[][] = [];
    let isOver = false;
    call.on("data", ({ responses, error }) =>
      unanswered.shift()!.forEach((item, index) => end(item, responses[index] ?? { error })),
    );
    void status.then(() => (isOver = true));
    for (; !this.isStopped && !isOver; await sleep(PAUSE_MS)) {
      if (unanswered.length >= UNANSWERED_MESSAGES) continue;
      const calls = Array.from({ length: 6 }, () => this.begin(this.anyKey(), id));
      unanswered.push(calls);
      call.write({ requests: calls.map(requestOf) });
    }
    call.end();
    const error = await status;
    await sleep(PAUSE_MS); // The last replies can be passed on after the status.
    call.removeAllListeners("data");
    for (const item of unanswered.flat()) end(item, { error });
  }

  private anyKey() {
    const index = this.random.below(KEYS * RULES.length);
    return { key: `${this.generation}/${index}`, ...RULES[index % RULES.length]! };
  }

  private begin({ key, limit, windowMs }: Pick<Call, "key" | "limit" | "windowMs">, stream?: number) {
    const call: Call = {
      key,
      limit,
      windowMs,
      stream,
      sentAt: Date.now(),
      endedAt: Infinity,
      outcome: "unknown",
    };
    this.history.push(call);
    return call;
  }
}

function requestOf({ key, limit, windowMs }: Call) {
  return { key, limit, window_ms: windowMs };
}

function end(call: Call, { allowed, remaining, timestamp_ms, error }: Answer) {
  call.endedAt = Date.now();
  if (error) call.outcome = NOT_APPLIED.includes(error.reason!) ? "failed" : "unknown";
  else {
    Object.assign(call, {
      outcome: allowed ? "admitted" : "refused",
      used: call.limit - remaining!,
      timestampMs: timestamp_ms,
    });
  }
}

export function countOutcomes(history: Call[]) {
  const counts = { admitted: 0, refused: 0, failed: 0, unknown: 0 };
  for (const { outcome } of history) counts[outcome]++;
  return counts;
}
