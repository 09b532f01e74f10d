import type { Member } from "./roster.js";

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
