// A part of a batch is judged when it is voted on, and again when its verdict comes. Whatever has waited in
// between is decided at the earliest moment that its logs still allow, which is within the caller's call.
// Deciding at the present instead would never clear the queue on a busy key at its limit: each wait would
// free just enough room for one more hold, and so make the next check wait too.
import { decideTogether, Trial, type Item, type Joint, type PlaceOf } from "./all-or-nothing.js";
import { SERVER_GRACE_MS } from "./bounds.js";
import type { Claims } from "./holds.js";
import type { Decision } from "./judge.js";
import { openLog, PEEK } from "./limiter.js";
import type { Moment } from "./timeline.js";

/** Well within the time by which a log outlives its window, so that nothing that counted then has been swept. */
const MAX_BACKDATING_MS = SERVER_GRACE_MS / 2;

/** Judges items that came at `sinceMs`. If there was less room for them then than now, that is what counts. */
export function tryOut(joint: Joint, sinceMs: number, now: Moment): Trial {
  const trial = new Trial(joint, now);
  const then = earliestMoment(joint, sinceMs, now);
  if (then === now) return trial;
  const earlier = new Trial(joint, then);
  return earlier.decisions.filter(isMisfit).length > trial.decisions.filter(isMisfit).length
    ? earlier
    : trial;
}

/** A part between its vote and its verdict. */
export class VotedPart {
  /** With the plans of the vote, which a reload does not change. */
  readonly items: readonly Item[];
  /** The vote's decisions, if any of them found no room. */
  private readonly voted: Decision[] | undefined;
  private readonly votedAtMs: number;

  constructor(
    { joint, decisions, now }: Trial,
    readonly claims: Claims,
  ) {
    this.items = joint.items;
    this.voted = decisions.some(isMisfit) ? decisions : undefined;
    this.votedAtMs = now.elapsedMs;
  }

  /** Records a part that fitted, and whose room has been held since. */
  commit(placeOf: PlaceOf, now: Moment): Decision[] {
    const { items, voted } = this;
    if (!voted) return this.record({ items, placeOf }, now);
    // A shadow item that did not fit has held no room, so it must take none.
    const fitting = items.map((item, index) =>
      voted[index]!.shadowDenied ? { ...item, check: { ...item.check, mode: PEEK } } : item,
    );
    return this.record({ items: fitting, placeOf }, now).map((decision, index) =>
      voted[index]!.shadowDenied && !decision.shadowDenied ? voted[index]! : decision,
    );
  }

  /** The answers of a refused batch. They show what was recorded since the vote, unless that hides the cause. */
  refuse(placeOf: PlaceOf, now: Moment): Decision[] {
    const { items, voted } = this;
    const joint = { items, placeOf };
    const trial = new Trial(joint, earliestMoment(joint, this.votedAtMs, now));
    if (!trial.fits || !voted?.some(({ allowed }) => !allowed)) return trial.refuse();
    for (const decision of voted) decision.allowed = false;
    return voted;
  }

  /** Once the claims are released: gives back the memory that the vote found for logs that have not come to be. */
  unreserve(placeOf: PlaceOf, now: Moment): void {
    this.claims.forEach((held, index) => {
      if (held?.claims !== 0) return;
      const log = openLog(placeOf(index), this.items[index]!.plan, now);
      if (!log.isLive) log.remove();
    });
  }

  private record(joint: Joint, now: Moment): Decision[] {
    const { log } = joint.placeOf(0).shard;
    log.isUnbounded = true; // The vote found the room, but a sweep may have taken it back.
    try {
      return decideTogether(joint, earliestMoment(joint, this.votedAtMs, now));
    } finally {
      log.isUnbounded = false;
    }
  }
}

/** No log may have a run later than the moment at which it is judged. Callers' timestamps are left as they are. */
function earliestMoment({ items, placeOf }: Joint, sinceMs: number, now: Moment): Moment {
  let elapsedMs = Math.max(sinceMs, now.elapsedMs - MAX_BACKDATING_MS);
  for (let index = 0; index < items.length && elapsedMs < now.elapsedMs; index++) {
    const { check, plan } = items[index]!;
    const log = openLog(placeOf(index), plan, now);
    if (check.timestampMs !== undefined || (log.isLive && !log.isOnServerClock)) return now;
    if (log.isLive) elapsedMs = Math.max(elapsedMs, log.newest - now.offsetMs);
  }
  return elapsedMs < now.elapsedMs ? { ...now, elapsedMs } : now;
}

function isMisfit({ allowed, shadowDenied }: Decision): boolean {
  return !allowed || shadowDenied;
}
