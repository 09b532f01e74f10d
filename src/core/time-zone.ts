// Temporal knows every zone's rules, but takes far longer to answer than a check may. So it is asked about a
// zone's day only once.

const DAY_MS = 86_400_000;
/** Callers choose both the spelling of a zone and the times, so the cache starts afresh at this many of either. */
const MAX_KEPT = 50_000;

/** One UTC day of a zone. No zone's offset changes twice in one. */
interface Day {
  readonly before: number;
  readonly changeAt: number;
  readonly after: number;
}

/** By the zone's name as it was spelt, and then by the day's number. */
const zones = new Map<string, Map<number, Day>>();
let kept = 0;

/** Temporal would also take an offset or a whole date, and neither is an IANA zone. */
export function isTimeZone(name: string): boolean {
  if (zones.has(name)) return true;
  if (!/^[a-z][\w/+-]*$/i.test(name)) return false;
  try {
    learnDay(name, 0);
    return true;
  } catch {
    return false;
  }
}

/** How far the zone's clocks are ahead of UTC at `time`. An empty name is UTC, and any other is known. */
export function offsetAt(name: string, time: number): number {
  if (name === "") return 0;
  const index = Math.floor(time / DAY_MS);
  const { before, changeAt, after } = zones.get(name)?.get(index) ?? learnDay(name, index);
  return time < changeAt ? before : after;
}

function learnDay(name: string, index: number): Day {
  const start = Temporal.Instant.fromEpochMilliseconds(index * DAY_MS).toZonedDateTimeISO(name);
  const change = start.getTimeZoneTransition("next");
  const day = {
    before: start.offsetNanoseconds / 1e6,
    changeAt: change?.epochMilliseconds ?? Infinity,
    after: (change ?? start).offsetNanoseconds / 1e6,
  };
  if (++kept % MAX_KEPT === 0) zones.clear();
  zones.getOrInsertComputed(name, () => new Map()).set(index, day);
  return day;
}
