// The roster says which nodes are in the cluster and which of them owns each shard. There is no leader: each node
// works out its own changes with the functions here, and `Membership` stores them by compare-and-set.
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
  /** The id of the lease under which it holds its seats. */
  readonly lease: string;
  /** The security flags that it was started with, such as `--token-file`. A node that lacks one may not join. */
  readonly guards: readonly string[];
  /** The certificate that it presents, if it serves TLS. Peers accept this and no other. */
  readonly certificate?: string | undefined;
  /** How long its policies want logs kept. */
  readonly windows: readonly (readonly [policy: string, windowMs: number])[];
  /** The members that it has been dialing in vain for some time. */
  readonly cannotReach: readonly string[];
}

/** One member's ownership of one shard. */
export interface Seat {
  readonly owner: string;
  /** Names one unbroken spell of serving the shard. Zero while the owner is loading it or letting it go. */
  readonly term: number;
}

/** All that the nodes agree on. It is one document, which a node replaces by compare-and-set when it has news. */
export interface Roster {
  readonly format: number;
  /** What nodes prove to each other that they know. */
  readonly secret: string;
  readonly members: readonly Member[];
  /** By shard; null where there is no owner. */
  readonly seats: readonly (Seat | null)[];
  /**
   * The shards that have failed to load since they were last served.
   * Their owners keep trying, but joins, departures and moves of other shards do not wait for them.
   */
  readonly unloadable: readonly number[];
}

/** What a member says of itself when it updates the roster. */
export interface Report {
  readonly self: Member;
  /** The term of each shard that it has in memory. */
  readonly terms: ReadonlyMap<number, number>;
  readonly unloadable: ReadonlySet<number>;
}

export function newRoster(): Roster {
  const secret = randomBytes(32).toString("base64");
  return { format: FORMAT_VERSION, secret, members: [], seats: ALL_SHARDS.map(() => null), unloadable: [] };
}

/**
 * The roster as the reporting member would write it. Members whose leases are revoked are removed, and their seats
 * freed. The member's own seats take the terms that it reports, and it claims free seats up to its share.
 */
export function nextRoster(roster: Roster, report: Report, revoked: ReadonlySet<string>): Roster {
  const { self, terms } = report;
  const others = roster.members.filter(({ id, lease }) => id !== self.id && !revoked.has(lease));
  const members = [...others, self].sort((a, b) => (a.id < b.id ? -1 : 1));
  const seats = roster.seats.map((seat, shard) => {
    if (seat?.owner !== self.id) return others.some(({ id }) => id === seat?.owner) ? seat : null;
    return terms.has(shard) ? { owner: self.id, term: terms.get(shard)! } : null;
  });
  const unloadable = ALL_SHARDS.filter(
    (shard) => !seats[shard]?.term && (roster.unloadable.includes(shard) || report.unloadable.has(shard)),
  );
  const next = { ...roster, members, seats, unloadable };
  for (let lacking = -surplusOf(next, self.id); lacking > 0 && seats.includes(null); lacking--) {
    seats[seats.indexOf(null)] = { owner: self.id, term: 0 };
  }
  return next;
}

export function memberOf({ members }: Roster, id: string): Member | undefined {
  return members.find((member) => member.id === id);
}

export function shardsOf({ seats }: Roster, id: string): number[] {
  return ALL_SHARDS.filter((shard) => seats[shard]?.owner === id);
}

/**
 * The active members that must stand aside, so that the rest can all reach each other. Every node works out
 * the same answer from the roster.
 *
 * Nobody knows which end of a broken link is at fault. So it sets aside the member with the most broken
 * links, and again, until none is left. Between equals, the one that cannot be reached goes.
 */
export function isolatedAmong(members: readonly Member[]): Set<string> {
  const isolated = new Set<string>();
  for (;;) {
    const rest = members.filter(({ id, state }) => state === "active" && !isolated.has(id));
    const [worst] = rest
      .map(({ id, cannotReach }) => {
        const inward = rest.filter((other) => other.cannotReach.includes(id)).length;
        const outward = rest.filter((other) => cannotReach.includes(other.id)).length;
        return { id, inward, broken: inward + outward };
      })
      .sort((a, b) => b.broken - a.broken || b.inward - a.inward);
    if (!worst?.broken) return isolated;
    isolated.add(worst.id);
  }
}

/** The members that should have shards. They can all reach each other. */
export function servingMembers({ members }: Roster): Member[] {
  const isolated = isolatedAmong(members);
  return members.filter(({ id, state }) => state === "active" && !isolated.has(id));
}

/**
 * The shards that a member should let go now. They move one at a time, so that each waits for only its own
 * replay. An isolated member's go together, since calls for them are failing already.
 */
export function shardsToGive(roster: Roster, id: string): number[] {
  const { members, seats, unloadable } = roster;
  const served = shardsOf(roster, id).filter((shard) => seats[shard]?.term);
  if (isolatedAmong(members).has(id)) return served;
  const isSettled = seats.every((seat, shard) => seat?.term || unloadable.includes(shard));
  return isSettled && surplusOf(roster, id) > 0 ? served.slice(-1) : [];
}

/**
 * How many more shards a member has than its share; negative if it has fewer. Where the shards do not divide
 * evenly, the members that have the most get the larger shares, so that the fewest shards move.
 */
function surplusOf(roster: Roster, id: string): number {
  const count = (owner: string): number => shardsOf(roster, owner).length;
  const serving = servingMembers(roster).map((member) => member.id);
  const rank = serving.sort((a, b) => count(b) - count(a)).indexOf(id);
  return count(id) - (rank < 0 ? 0 : Math.ceil((SHARD_COUNT - rank) / serving.length));
}

/** Each policy's longest window on any node. */
export function longestWindows(roster: Roster | undefined, self: string, own: Windows): Windows {
  const longest = new Map(own);
  for (const { id, windows } of roster?.members ?? []) {
    if (id === self) continue;
    for (const [policy, windowMs] of windows) {
      longest.set(policy, Math.max(windowMs, longest.get(policy) ?? 0));
    }
  }
  return longest;
}

/** Why `self` must not join a cluster that has `member`, if there is a reason. */
export function conflictWith(member: Member, self: Member): string | undefined {
  const lacking = member.guards.filter((guard) => !self.guards.includes(guard));
  if (lacking.length > 0) {
    return `the node at ${member.address} has ${lacking.join(" and ")}; this one has not, and would be a way round it`;
  }
  if (self.certificate !== undefined && member.certificate === undefined) {
    return `the node at ${member.address} has no TLS, and this one would have to forward calls to it in the clear`;
  }
  return undefined;
}
