// Intl knows every zone's rules, but takes microseconds to answer. So it is asked about a zone's day only once.

const DAY_MS = 86_400_000;
/** Callers choose both the spelling of a zone and the times, so the caches start afresh at these sizes. */
const MAX_SPELLINGS = 2000;
const MAX_DAYS = 100_000;

/** One UTC day of a zone. No zone's offset changes twice in one. */
interface Day {
  readonly before: number;
  readonly changeAt: number;
  readonly after: number;
}

interface Zone {
  readonly format: Intl.DateTimeFormat;
  readonly days: Map<number, Day>;
}

const bySpelling = new Map<string, Zone>();
/** By the name in lower case, of which there are only some hundreds. */
const byName = new Map<string, Zone>();
let knownDays = 0;

export function isTimeZone(name: string): boolean {
  return zoneOf(name) !== undefined;
}

/** How far the zone's clocks are ahead of UTC at `time`. An empty name is UTC, and any other is known. */
export function offsetAt(name: string, time: number): number {
  if (name === "") return 0;
  const zone = zoneOf(name)!;
  const index = Math.floor(time / DAY_MS);
  const { before, changeAt, after } = zone.days.get(index) ?? learnDay(zone, index);
  return time < changeAt ? before : after;
}

function zoneOf(spelling: string): Zone | undefined {
  let zone = bySpelling.get(spelling);
  if (zone) return zone;
  // Later versions of Node also take offsets such as +01:00, and all nodes of a cluster must agree.
  if (!/^[a-z][\w/+-]*$/i.test(spelling)) return undefined;
  const timeZone = spelling.toLowerCase();
  try {
    zone = byName.get(timeZone) ?? {
      format: new Intl.DateTimeFormat("en-US", { timeZone, timeZoneName: "longOffset" }),
      days: new Map(),
    };
  } catch {
    return undefined;
  }
  if (bySpelling.size >= MAX_SPELLINGS) bySpelling.clear();
  byName.set(timeZone, zone);
  bySpelling.set(spelling, zone);
  return zone;
}

function learnDay({ format, days }: Zone, index: number): Day {
  let [low, high] = [index * DAY_MS, (index + 1) * DAY_MS];
  const [before, after] = [askIntl(format, low), askIntl(format, high)];
  while (before !== after && high - low > 1) {
    const middle = Math.floor((low + high) / 2);
    if (askIntl(format, middle) === before) low = middle;
    else high = middle;
  }
  if (++knownDays % MAX_DAYS === 0) for (const zone of byName.values()) zone.days.clear();
  const day = { before, changeAt: high, after };
  days.set(index, day);
  return day;
}

function askIntl(format: Intl.DateTimeFormat, time: number): number {
  const [, sign, hours = 0, minutes = 0, seconds = 0] =
    /GMT(\D)(\d+):(\d+)(?::(\d+))?/.exec(format.format(time)) ?? [];
  const ms = ((Number(hours) * 60 + Number(minutes)) * 60 + Number(seconds)) * 1000;
  return sign === "+" ? ms : 0 - ms;
}
