import { NO_DEADLINE } from "../../../src/api/context.js";
import { START_MS } from "../../support/manual-clock.js";
import { RetryingCallers, type Transport } from "../retrying-callers.js";
import type { Cluster } from "./cluster.js";
import { randomRun } from "./random-run.js";

/** Shorter than a failover, so that a retry often races a copy that is still under way. */
const PATIENCE_MS = 1500;

/** Each try goes to any node, which may be dead or may die before it answers. */
export function transportTo({ scheduler, random, nodes }: Cluster, patienceMs = PATIENCE_MS): Transport {
  return {
    periodAnchorMs: START_MS - 86_400_000,
    sleep: (ms) => scheduler.sleep(ms),
    send: (name, request) =>
      new Promise((resolve, reject) => {
        const reply = (settle: () => void) => scheduler.at(scheduler.nowMs, scheduler.outside, settle);
        const node = random.pick([...nodes.values()]);
        if (node.process.isDead || node.isStopping) return resolve(undefined);
        void scheduler.sleep(patienceMs).then(() => resolve(undefined));
        node.do(() =>
          node.store.run(name, request, { ...NO_DEADLINE, stream: random.pick([undefined, 3]) }).then(
            (response) => reply(() => resolve(response)),
            (error: Error) => reply(() => reject(error)),
          ),
        );
      }),
  };
}

/** A run of random faults, with callers that retry beside the usual ones. */
export async function retryingRun(seed: number, keepsIds = true) {
  let callers!: RetryingCallers;
  const others = await randomRun(seed, (cluster) => {
    callers = new RetryingCallers(transportTo(cluster), cluster.random, keepsIds);
    callers.start(12, 600);
    return () => callers.stop();
  });
  return { outcomes: callers.outcomes, violations: [...callers.violations, ...others.violations] };
}
