import { setImmediate as nextTurn } from "node:timers/promises";
import { onTestFinished, vi } from "vitest";
import type { AllowRequest } from "../../generated/weir/v1/rate_limiter.js";
import { NO_DEADLINE } from "../../src/api/context.js";
import type { OperationName, Request } from "../../src/api/operations.js";
import { Router } from "../../src/cluster/router.js";
import { WeirError } from "../../src/core/errors.js";
import { ALL_SHARDS } from "../../src/core/shard-of.js";
import { Batcher } from "../../src/owner/batcher.js";
import type { Owner } from "../../src/owner/owner.js";
import { openLocal } from "../support/local.js";
import { ManualClock } from "../support/manual-clock.js";
import type { Random } from "../support/random.js";

export const seeds = (count: number) => Array.from({ length: count }, (_, index) => index + 1);

export async function openOwner(clock: ManualClock) {
  const { owner, ledger } = await openLocal({ clock });
  onTestFinished(() => ledger.close());
  return owner;
}

/** Three owners, and routers whose links to each shard keep their order but move only when the test says. */
export async function openNetwork(random: Random, lossRate = 0) {
  const clock = new ManualClock();
  const owners = await Promise.all([0, 1, 2].map(() => openOwner(clock)));
  const wires: (() => void)[][] = [];
  const lost = new WeirError("OUTCOME_UNKNOWN", "lost");
  let unanswered = 0;

  const linkTo = (owner: Owner): Owner => {
    const [out, back]: (() => void)[][] = [[], []];
    wires.push(out!, back!);
    return {
      run: (...call) =>
        new Promise((resolve, reject) =>
          out!.push(() => {
            if (random.chance(lossRate)) return reject(lost);
            const reply = owner.run(...call);
            const send = () => back!.push(() => (random.chance(lossRate) ? reject(lost) : resolve(reply)));
            reply.then(send, send);
          }),
        ),
    };
  };
  return {
    clock,
    /** Returns a function that sends a batch through a new node, and has `run` for other calls. */
    addNode() {
      const links = ALL_SHARDS.map((shard) => new Batcher(linkTo(owners[shard % 3]!)));
      const router = new Router(links, { run: () => Promise.reject() });
      const run = <Name extends OperationName>(name: Name, request: Request<Name>, context = NO_DEADLINE) => {
        unanswered++;
        return router
          .run(name, request, context)
          .catch((error: WeirError) => error)
          .finally(() => unanswered--);
      };
      const send = (requests: AllowRequest[], allOrNothing: boolean, context = NO_DEADLINE) =>
        run("allow", { requests, allOrNothing }, context);
      return Object.assign(send, { run });
    },
    /** Moves messages along each wire, and goes on after each with this probability. */
    async deliver(probability: number) {
      for (const wire of wires) while (wire.length > 0 && random.chance(probability)) wire.shift()!();
      await nextTurn();
    },
    pass(ms: number) {
      clock.ms += ms;
      vi.advanceTimersByTime(ms);
    },
    /** Delivers until every call has its answer. With no time passing, a deadlock cannot end by expiry. */
    async settle(msPerStep = 0) {
      for (let step = 0; unanswered > 0; step++) {
        if (step === 20_000) throw new Error(`${unanswered} calls are stuck`);
        await this.deliver(0.7);
        this.pass(msPerStep);
      }
    },
  };
}

/** A network with two nodes, and on its clock a lone owner whose answers they should match. */
export async function openBesideOneNode(random: Random) {
  const network = await openNetwork(random);
  const oneNode = await openOwner(network.clock);
  return { network, oneNode, near: network.addNode(), far: network.addNode() };
}
