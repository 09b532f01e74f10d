import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, it } from "vitest";
import type { Context } from "../../src/api/context.js";
import { WeirError } from "../../src/core/errors.js";
import type { Owner } from "../../src/owner/owner.js";
import { ShardQueue } from "../../src/owner/shard-queue.js";
import { seeded } from "../support/random.js";

const NO_OWNER = new WeirError("NOT_SERVING", "");
const call = (queue: ShardQueue, key: string, deadline = Infinity) =>
  queue.run("resetHits", { namespace: "", key }, { deadline });
const hostThat = (run: (key: string, term: number) => Promise<unknown>) =>
  ({ run: (_: string, { key }: { key: string }, { term }: Context) => run(key, term!) }) as Owner;

it.each([1, 2, 3, 4, 5, 6])(
  "applies each call once and in order while the shard moves (seed %i)",
  async (seed) => {
    const random = seeded(seed);
    const queue = new ShardQueue(NO_OWNER, 60_000);
    const applied: string[] = [];
    let trueTerm = 1;
    // Calls reach each host in order. Answers come back in any.
    const wires: (() => void)[][] = [[], [], []];
    const answers: (() => void)[] = [];
    const hosts = wires.map((wire) =>
      hostThat(
        (key, term) =>
          new Promise((resolve, reject) =>
            wire.push(() => {
              if (term !== trueTerm) return answers.push(() => reject(new WeirError("NOT_SERVING", "")));
              applied.push(key);
              answers.push(() => resolve({}));
            }),
          ),
      ),
    );

    const keys = Array.from({ length: 300 }, (_, index) => String(index));
    let [sent, answered, knownTerm] = [0, 0, 1];
    while (answered < keys.length) {
      if (sent < keys.length && random.chance(0.3)) void call(queue, keys[sent++]!).then(() => answered++);
      if (sent < keys.length && random.chance(0.02)) trueTerm++;
      if (random.chance(0.1)) knownTerm = trueTerm;
      if (random.chance(0.1)) {
        queue.direct(random.chance(0.2) ? undefined : { owner: hosts[knownTerm % 3]!, term: knownTerm });
      }
      for (const wire of wires) if (random.chance(0.8)) wire.shift()?.();
      answers.splice(random.below(answers.length), 1)[0]?.();
      await nextTurn();
    }
    expect(applied).toEqual(keys);
  },
);

it("never sends again a call whose outcome is unknown", async () => {
  const queue = new ShardQueue(NO_OWNER, 60_000);
  const sent: string[] = [];
  const host = hostThat((key) => (sent.push(key), Promise.reject(new WeirError("OUTCOME_UNKNOWN", ""))));
  queue.direct({ owner: host, term: 1 });
  const unknown = call(queue, "a");
  queue.direct({ owner: host, term: 2 });
  await expect(unknown).rejects.toMatchObject({ reason: "OUTCOME_UNKNOWN" });
  expect(sent).toEqual(["a"]);
});

it("gives up on an owner that does not come, and drops a waiting call whose deadline has passed", async () => {
  const queue = new ShardQueue(NO_OWNER, 1);
  const sent: string[] = [];
  const host = hostThat((key) => Promise.resolve(sent.push(key)));
  await expect(call(queue, "given up")).rejects.toMatchObject({ code: 14, reason: "NOT_SERVING" });
  queue.direct({ owner: host, term: 1 });
  queue.direct(undefined);
  const [late, timely] = [call(queue, "late", performance.now()), call(queue, "timely")];
  queue.direct({ owner: host, term: 2 });
  await expect(late).rejects.toMatchObject({ reason: "DEADLINE_PASSED" });
  await timely;
  expect(sent).toEqual(["timely"]);
});
