import { AllowRequest, Mode } from "../../../generated/weir/v1/rate_limiter.js";
import { NO_DEADLINE } from "../../../src/api/context.js";
import { WeirError, type Failure } from "../../../src/core/errors.js";
import type { Cluster, Node } from "./cluster.js";
import { LASTING_MS, violationsIn, type Check } from "./model.js";

type Key = Pick<Check, "key" | "limit" | "windowMs">;

const NOT_APPLIED = ["NOT_SERVING", "JOURNAL_FAILED"];
export const SHORT_MS = 8000;

/** Tight limits show over-admission, false refusals and a wrong clock. Wide ones keep every write in view. */
export const KEYS: Key[] = Array.from({ length: 30 }, (_, index) => ({
  key: `key ${index}`,
  ...[
    { limit: 2, windowMs: SHORT_MS },
    { limit: 12, windowMs: LASTING_MS },
    { limit: 1_000_000, windowMs: LASTING_MS },
  ][index % 3]!,
}));
/** A batch that has this can never pass, so it must charge nothing even if nobody hears its answer. */
const BLOCKED: Key = { key: "blocked", limit: 0, windowMs: LASTING_MS };

/** Sends checks, peeks and all-or-nothing batches to the nodes, and writes down every one. */
export class Callers {
  readonly checks: Check[] = [];
  readonly outcomes = { admitted: 0, refused: 0, refusedBatches: 0, failed: 0, unknown: 0 };
  private readonly wrongVerdicts: string[] = [];
  private isStopped = false;

  constructor(private readonly cluster: Cluster) {}

  get violations() {
    const { violations, nats } = this.cluster;
    return [...violations, ...this.wrongVerdicts, ...violationsIn(this.checks, nats.lateMs)];
  }

  /** Calls come in bursts on a few keys, so that they meet each other. */
  async start() {
    const { random, scheduler } = this.cluster;
    for (; !this.isStopped; await scheduler.sleep(random.below(400))) {
      const keys = [...new Set([random.pick(KEYS), random.pick(KEYS), random.pick(KEYS)])];
      for (let count = random.below(8); count > 0; count--) {
        const node = random.pick([...this.cluster.nodes.values()]);
        const some = keys.filter(() => random.chance(0.7));
        if (random.chance(0.6) || some.length === 0) {
          this.send(node, [random.pick(keys)], random.chance(0.3));
        } else this.send(node, random.chance(0.4) ? [...some, BLOCKED] : some.reverse());
      }
    }
  }

  /** Resolves once every call on a node that is still alive has its answer. */
  async stop() {
    this.isStopped = true;
    await this.cluster.scheduler.sleep(1);
    await this.cluster.until("every call is answered", 20_000, () =>
      this.cluster.alive.every(({ calls }) => calls.size === 0),
    );
  }

  /** Several keys make an all-or-nothing batch. */
  send(node: Node, keys: Key[], isPeek = false) {
    node.do(() => {
      if (node.isStopping) return;
      const call: Promise<unknown> = this.call(node, keys, isPeek).then(() => node.calls.delete(call));
      node.calls.add(call);
    });
  }

  private async call({ id, store }: Node, keys: Key[], isPeek: boolean) {
    const { scheduler, random } = this.cluster;
    const context = { ...NO_DEADLINE, stream: random.pick([undefined, 1, 1, 2]) };
    const stream = context.stream === undefined ? undefined : `${id}/${context.stream}`;
    const counts = isPeek || keys.includes(BLOCKED) ? "no" : "maybe";
    const checks = keys.map((key): Check => ({
      ...key,
      stream,
      sentAtMs: scheduler.nowMs,
      endedAtMs: Infinity,
      counts,
    }));
    this.checks.push(...checks);
    const requests = keys.map((key) =>
      AllowRequest.create({ ...key, mode: isPeek ? Mode.MODE_PEEK : undefined }),
    );
    try {
      const { allowed, responses } = await store.run(
        "allow",
        { requests, allOrNothing: keys.length > 1 },
        context,
      );
      const { error } = responses[0]!;
      if (error) throw WeirError.from(error);
      const isCharged = allowed && !isPeek;
      checks.forEach((check, index) => {
        check.counts = isCharged ? "yes" : "no";
        check.found = check.limit - responses[index]!.remaining! - Number(isCharged);
      });
      if (allowed !== checks.every(({ found, limit }) => found! < limit)) {
        this.wrongVerdicts.push(`wrong verdict: ${JSON.stringify({ allowed, checks })}`);
      }
      this.outcomes[allowed ? "admitted" : keys.length > 1 ? "refusedBatches" : "refused"]++;
    } catch (error) {
      this.noteFailure(checks, error as Failure);
    }
    for (const check of checks) check.endedAtMs = scheduler.nowMs;
  }

  private noteFailure(checks: Check[], { reason, message }: Failure) {
    const isNotApplied = NOT_APPLIED.includes(reason);
    if (isNotApplied) for (const check of checks) check.counts = "no";
    else if (reason !== "OUTCOME_UNKNOWN") this.wrongVerdicts.push(`unexpected error: ${reason} ${message}`);
    this.outcomes[isNotApplied ? "failed" : "unknown"]++;
  }
}
