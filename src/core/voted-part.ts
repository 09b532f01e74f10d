// A part of a batch is judged when it is voted on, and again when its verdict comes. Whatever has waited in
// between is decided at the earliest moment that its meters still allow, which is within the caller's call.
// Deciding at the present instead would never clear the queue on a busy key at its limit: each wait would
// free just enough room for one more hold, and so make the next check wait too.
import { decideTogether, Trial, type Item, type Joint, type PlaceOf } from "./all-or-nothing.js";
import { SERVER_GRACE_MS } from "./bounds.js";
import type { Decision } from "./decision.js";
import type { Claim } from "./holds.js";
import { openMeter, PEEK, timelineOf } from "./judge.js";
import type { Moment } from "./timeline.js";

/** Well within the time by which an entry outlives its window, so that nothing that counted then has been swept. */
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
  private readonly fits: boolean;
  private readonly votedAtMs: number;

  constructor(
    trial: Trial,
    readonly claims: readonly Claim[],
  ) {
    const { joint, decisions, fits, now } = trial;
    this.items = joint.items;
    this.voted = !fits ? trial.asRefused() : decisions.some(isMisfit) ? decisions : undefined;
    this.fits = fits;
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
    return trial.fits && !this.fits ? voted! : trial.refuse();
  }

  /** Once the claims are released: gives back the memory that the vote found for meters that have not come to be. */
  unreserve(placeOf: PlaceOf, now: Moment): void {
    for (const { index, meter, held } of this.claims) {
      if (held.claims > 0) continue;
      const kind = openMeter(placeOf(index), meter, this.items[index]!.check, false, now);
      if (!kind.isLive) kind.remove();
    }
  }

  private record(joint: Joint, now: Moment): Decision[] {
    // The vote found the room, but a sweep may have taken it back.
    return joint
      .placeOf(0)
      .shard.unbounded(() => decideTogether(joint, earliestMoment(joint, this.votedAtMs, now)));
  }
}

/** No meter may have a charge later than the moment at which it is judged. Callers' timestamps are left as they are. */
function earliestMoment({ items, placeOf }: Joint, sinceMs: number, now: Moment): Moment {
  let elapsedMs = Math.max(sinceMs, now.elapsedMs - MAX_BACKDATING_MS);
  for (let index = 0; index < items.length && elapsedMs < now.elapsedMs; index++) {
    const { check, plan } = items[index]!;
    const { newest, isOnServerClock } = timelineOf(placeOf(index), plan, now);
    if (check.timestampMs !== undefined || (newest > -Infinity && !isOnServerClock)) return now;
    elapsedMs = Math.max(elapsedMs, newest - now.offsetMs);
  }
  return elapsedMs < now.elapsedMs ? { ...now, elapsedMs } : now;
}

function isMisfit({ allowed, shadowDenied }: Decision): boolean {
  return !allowed || shadowDenied;
}
