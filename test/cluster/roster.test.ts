import { expect, it } from "vitest";
import { Heartbeats } from "../../src/cluster/heartbeats.js";
import {
  longestWindows,
  isolatedAmong,
  newRoster,
  nextRoster,
  shardsOf,
  shardsToGive,
  type Member,
} from "../../src/cluster/roster.js";
import { seeded } from "../support/random.js";

const member = (id: string, state: Member["state"] = "active"): Member => ({
  id,
  address: id,
  state,
  lease: id,
  guards: [],
  windows: [],
  cannotReach: [],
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
      roster = nextRoster(roster, { self: member(id, state), terms, unloadable: new Set() }, dead);
      for (const shard of shardsOf(roster, id)) if (!terms.has(shard)) terms.set(shard, ++moves);
      for (const shard of shardsToGive(roster, id)) terms.delete(shard);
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

it.each([
  ["nobody, if all links are up", { a: "", b: "", c: "" }, ""],
  ["one that the others cannot reach", { a: "c", b: "c", c: "" }, "c"],
  ["one that cannot reach the others", { a: "", b: "", c: "ab" }, "c"],
  ["the end of a broken link that cannot be reached", { a: "b", b: "" }, "b"],
  ["only one end of a link that is broken both ways", { a: "b", b: "a", c: "" }, "a"],
  ["the smaller side of a partition", { a: "de", b: "de", c: "de", d: "abc", e: "abc" }, "de"],
  ["nobody on the word of a node that is joining", { a: "j", j: "a" }, ""],
])("isolates %s", (_, links, isolated) => {
  const members = Object.entries(links).map(([id, cannotReach]) => ({
    ...member(id, id === "j" ? "joining" : "active"),
    cannotReach: [...cannotReach],
  }));
  expect(isolatedAmong(members)).toEqual(new Set(isolated));
});

it("does not count its own time away from NATS as another lease's silence", () => {
  const heartbeats = new Heartbeats();
  const at = (sequence: number) => ({ sequence, isRevoked: false });
  for (const nowMs of [0, 60_000, 61_000, 61_500]) {
    heartbeats.observe(new Map(Object.entries({ dead: at(1), alive: at(2 + nowMs) })), nowMs);
  }
  expect([heartbeats.silentMs("dead"), heartbeats.silentMs("alive")]).toEqual([2500, 0]);
});
