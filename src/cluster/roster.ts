import { randomBytes } from "node:crypto";
import { ALL_SHARDS, SHARD_COUNT } from "../core/shard-of.js";
import type { Windows } from "../journal/ledger.js";
import { FORMAT_VERSION } from "../journal/record-types.js";

/** One run of a node's process. */
export interface Member {
  readonly id: string;
  readonly address: string;
  /** Only an active member takes shards. */
  readonly state: "joining" | "active" | "leaving";
  /** Changes with each renewal of its lease. */
  readonly beat: number;
  /** The flags with which it keeps strangers out. */
  readonly guards: readonly string[];
  /** What it presents, if it serves TLS. Peers accept this and no other. */
  readonly certificate?: string | undefined;
  /** How long its policies want logs kept. A member of format 1 does not say. */
  readonly windows?: readonly (readonly [policy: string, windowMs: number])[];
}

export interface Seat {
  readonly owner: string;
  /** Zero while the owner is loading the shard or letting it go. */
  readonly term: number;
}

/** All that the nodes agree on. It is one document, which each replaces by compare-and-set as its heartbeat. */
export interface Roster {
  readonly format: number;
  /** What nodes prove to each other that they know. */
  readonly secret: string;
  readonly members: readonly Member[];
  /** By shard; null where there is no owner. */
  readonly seats: readonly (Seat | null)[];
}

/** What a member brings to the roster. */
export interface Report {
  readonly self: Member;
  /** The term of each shard that it has in memory. */
  readonly terms: ReadonlyMap<number, number>;
}

export function newRoster(): Roster {
  const secret = randomBytes(32).toString("base64");
  return { format: FORMAT_VERSION, secret, members: [], seats: ALL_SHARDS.map(() => null) };
}

/** The roster after a member's turn: the expired go, it reports its shards, and it claims free ones up to its share. */
export function renewed(roster: Roster, { self, terms }: Report, expired: ReadonlySet<string>): Roster {
  const others = roster.members.filter(({ id }) => id !== self.id && !expired.has(id));
  const members = [...others, self].sort((a, b) => (a.id < b.id ? -1 : 1));
  const seats = roster.seats.map((seat, shard) => {
    if (seat?.owner !== self.id) return others.some(({ id }) => id === seat?.owner) ? seat : null;
    return terms.has(shard) ? { owner: self.id, term: terms.get(shard)! } : null;
  });
  const next = { format: FORMAT_VERSION, secret: roster.secret, members, seats };
  for (let lacking = -surplusOf(next, self.id); lacking > 0 && seats.includes(null); lacking--) {
    seats[seats.indexOf(null)] = { owner: self.id, term: 0 };
  }
  return next;
}

export function without(roster: Roster, id: string): Roster {
  const members = roster.members.filter((member) => member.id !== id);
  return { ...roster, members, seats: roster.seats.map((seat) => (seat?.owner === id ? null : seat)) };
}

export function shardsOf({ seats }: Roster, id: string): number[] {
  return ALL_SHARDS.filter((shard) => seats[shard]?.owner === id);
}

/** A shard that this member should let go now. They move one at a time, so that each waits for only its own replay. */
export function shardToGive(roster: Roster, id: string): number | undefined {
  const isSettled = roster.seats.every((seat) => seat?.term);
  return isSettled && surplusOf(roster, id) > 0 ? shardsOf(roster, id).at(-1) : undefined;
}

/** Where shards do not divide evenly, those who have the most keep the odd ones, so that the fewest move. */
function surplusOf(roster: Roster, id: string): number {
  const count = (owner: string): number => shardsOf(roster, owner).length;
  const active = roster.members.filter(({ state }) => state === "active").map((member) => member.id);
  const rank = active.sort((a, b) => count(b) - count(a)).indexOf(id);
  return count(id) - (rank < 0 ? 0 : Math.ceil((SHARD_COUNT - rank) / active.length));
}

/** Each policy's longest window on any node. */
export function longestWindows(roster: Roster | undefined, self: string, own: Windows): Windows {
  const longest = new Map(own);
  for (const { id, windows = [] } of roster?.members ?? []) {
    if (id === self) continue;
    for (const [policy, windowMs] of windows)
      longest.set(policy, Math.max(windowMs, longest.get(policy) ?? 0));
  }
  return longest;
}

/** Why `self` must not join a cluster that has `member`, if there is a reason. */
export function conflictWith(member: Member, self: Member): string | undefined {
  if (!member.windows) {
    return `the node at ${member.address} runs Weir 0.1, whose format is older: stop all such nodes first`;
  }
  const lacking = member.guards.filter((guard) => !self.guards.includes(guard));
  if (lacking.length > 0) {
    return `the node at ${member.address} has ${lacking.join(" and ")}; this one has not, and would be a way round it`;
  }
  if (self.certificate !== undefined && member.certificate === undefined) {
    return `the node at ${member.address} has no TLS, and this one would have to forward calls to it in the clear`;
  }
  return undefined;
}
