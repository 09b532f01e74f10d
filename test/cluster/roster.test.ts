import { expect, it } from "vitest";
import { Heartbeats } from "../../src/cluster/heartbeats.js";
import {
  longestWindows,
  newRoster,
  renewed,
  shardsOf,
  shardToGive,
  type Member,
} from "../../src/cluster/roster.js";
import { seeded } from "../support/random.js";

const member = (id: string, state: Member["state"] = "active", beat = 0): Member => ({
  id,
  address: id,
  state,
  beat,
  guards: [],
});

it.each([1, 2, 3, 4, 5])(
  "spreads shards evenly as nodes come and go, with one holder each (seed %i)",
  (seed) => {
    const random = seeded(seed);
    let roster = newRoster();
    const nodes = new Map<string, { state: Member["state"]; terms: Map<number, number> }>();
    let moves = 0;

    const takeTurn = (id: string) => {
      const { state, terms } = nodes.get(id)!;
      const dead = new Set(roster.members.map(({ id }) => id).filter((id) => !nodes.has(id)));
      roster = renewed(roster, { self: member(id, state), terms }, dead);
      for (const shard of shardsOf(roster, id)) if (!terms.has(shard)) terms.set(shard, ++moves);
      terms.delete(shardToGive(roster, id) ?? -1);
      const held = [...nodes.values()].flatMap(({ terms }) => [...terms.keys()]);
      expect(new Set(held).size).toBe(held.length);
    };
    const settle = () => {
      for (let turn = 0; turn < 60 * nodes.size; turn++) takeTurn(random.pick([...nodes.keys()]));
    };

    for (let step = 0; step < 25; step++) {
      const active = () => [...nodes].filter(([, { state }]) => state === "active").map(([id]) => id);
      const before = moves;
      let mustMove: number;
      if (active().length < 2 || random.chance(0.6)) {
        nodes.set(`${random.below(1000)}-${step}`, { state: "active", terms: new Map() });
        mustMove = Math.floor(16 / active().length);
      } else {
        const id = random.pick(active());
        mustMove = nodes.get(id)!.terms.size;
        if (random.chance(0.5)) nodes.delete(id);
        else nodes.get(id)!.state = "leaving";
      }
      settle();
      const shares = active().map((id) => shardsOf(roster, id).length);
      expect(shares.reduce((sum, share) => sum + share)).toBe(16);
      expect(Math.max(...shares) - Math.min(...shares)).toBeLessThanOrEqual(1);
      expect(moves - before).toBe(mustMove);
    }
  },
);

it("keeps logs for the longest window that any member wants", () => {
  const wanting = (id: string, windowMs: number): Member => ({ ...member(id), windows: [["api", windowMs]] });
  const roster = { ...newRoster(), members: [wanting("a", 9000), wanting("b", 5000)] };
  const longest = (self: string) => longestWindows(roster, self, new Map([["api", 1000]])).get("api");
  expect([longest("a"), longest("b")]).toEqual([5000, 9000]);
});

it("does not count its own time away from NATS as another member's silence", () => {
  const heartbeats = new Heartbeats();
  const observe = (nowMs: number) =>
    heartbeats.observe([member("dead"), member("alive", "active", nowMs)], nowMs);
  [0, 60_000, 61_000, 62_000].forEach(observe);
  expect(heartbeats.silentFor(3000)).toEqual(new Set());
  observe(62_001);
  expect(heartbeats.silentFor(3000)).toEqual(new Set(["dead"]));
});
