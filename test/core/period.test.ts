import { describe, expect, it } from "vitest";
import { periodAt, PERIODS } from "../../src/core/period.js";
import { isTimeZone } from "../../src/core/time-zone.js";
import { seeded, type Random } from "../support/random.js";

type Unit = Exclude<(typeof PERIODS)[number], "">;

const UNITS = PERIODS.slice(1) as Unit[];
const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];
const MIDNIGHT_ON_A_MONDAY_IN_JANUARY = Temporal.PlainDateTime.from("2024-01-01T00:00");

const zoned = (ms: number, zone: string) =>
  Temporal.Instant.fromEpochMilliseconds(ms).toZonedDateTimeISO(zone);
const iso = (ms: number) => new Date(ms).toISOString();
const periodOf = (unit: Unit, zone: string, anchor: number | undefined, time: number) =>
  periodAt(PERIODS.indexOf(unit), zone, anchor, time);

/** Lists the starts of the periods around `time`, as docs/rules.md defines them, and picks the two nearest. */
function expectedPeriod(unit: Unit, zone: string, anchor: number | undefined, time: number) {
  const origin =
    anchor === undefined ? MIDNIGHT_ON_A_MONDAY_IN_JANUARY : zoned(anchor, zone).toPlainDateTime();
  const units = `${unit}s` as const;
  const startsNear = (ms: number) => {
    const count = origin.until(zoned(ms, zone).toPlainDateTime(), { largestUnit: unit })[units];
    return [-2, -1, 0, 1, 2].map((step) => origin.add({ [units]: count + step }));
  };
  // A day starts once, whatever the clocks do. A minute or an hour starts each time that they show its start.
  const eachShowing = (wall: Temporal.PlainDateTime) =>
    (["earlier", "later"] as const)
      .map((disambiguation) => wall.toZonedDateTime(zone, { disambiguation }))
      .filter((instant) => instant.toPlainDateTime().equals(wall));
  const reach = unit === "minute" ? MINUTE : unit === "hour" ? HOUR : 0;
  const instants = reach
    ? [time - reach, time + reach].flatMap(startsNear).flatMap(eachShowing)
    : startsNear(time).map((wall) => wall.toZonedDateTime(zone));
  const starts = instants.map(({ epochMilliseconds }) => epochMilliseconds);
  return {
    start: Math.max(...starts.filter((start) => start <= time)),
    end: Math.min(...starts.filter((start) => start > time)),
  };
}

function check(random: Random, unit: Unit, zone: string, anchor: number | undefined, time: number) {
  const label = `${unit} in ${zone} at ${iso(time)}, anchored at ${anchor === undefined ? "nothing" : iso(anchor)}`;
  const at = (ms: number) => periodOf(unit, zone, anchor, ms);
  const { start, end } = at(time);
  const expected = expectedPeriod(unit, zone, anchor, time);
  expect([start, end].map(iso), label).toEqual([expected.start, expected.end].map(iso));

  // Periods tile time. Asking for the neighbours in between defeats any memory of the last answer.
  expect(start <= time && time < end, label).toBe(true);
  for (const inside of [start, end - 1, start + random.below(end - start)]) {
    expect([at(start - 1).end, at(end).start], label).toEqual([start, end]);
    expect(at(inside), label).toMatchObject({ start, end });
  }
}

describe("a period", () => {
  it.each([
    ["day", "America/New_York", undefined, "2026-03-08T12:00Z", "2026-03-08T05:00Z", "2026-03-09T04:00Z"],
    ["day", "America/Sao_Paulo", undefined, "2018-11-04T12:00Z", "2018-11-04T03:00Z", "2018-11-05T02:00Z"],
    ["day", "America/Havana", undefined, "2026-11-01T05:30Z", "2026-11-01T04:00Z", "2026-11-02T05:00Z"],
    ["hour", "America/New_York", undefined, "2026-11-01T06:30Z", "2026-11-01T06:00Z", "2026-11-01T07:00Z"],
    ["hour", "Asia/Kathmandu", undefined, "2026-01-01T00:00Z", "2025-12-31T23:15Z", "2026-01-01T00:15Z"],
    ["week", "", undefined, "1970-01-01T00:00Z", "1969-12-29T00:00Z", "1970-01-05T00:00Z"],
    ["month", "", "2026-01-31T09:00Z", "2026-03-01T00:00Z", "2026-02-28T09:00Z", "2026-03-31T09:00Z"],
    ["year", "", "2024-02-29T00:00Z", "2027-06-01T00:00Z", "2027-02-28T00:00Z", "2028-02-29T00:00Z"],
  ] as const)(
    "is the right %s in zone '%s', anchored at %s, at %s",
    (unit, zone, anchor, time, start, end) => {
      expect(periodOf(unit, zone, anchor && Date.parse(anchor), Date.parse(time))).toMatchObject({
        start: Date.parse(start),
        end: Date.parse(end),
      });
    },
  );

  it("agrees with Temporal in any zone, and with anchors late in a month", () => {
    const random = seeded(1);
    const zones = ["UTC", ...Intl.supportedValuesOf("timeZone")];
    const anyTime = () => Date.UTC(1975, 0) + random.below(70 * 365) * DAY + random.below(DAY);
    const lateDays = ["2024-02-29", "2023-01-29", "2025-04-30", "2026-01-31", "2030-12-31"];
    for (let round = 0; round < 300; round++) {
      const zone = random.pick(zones);
      const late = Temporal.PlainDate.from(random.pick(lateDays)).toZonedDateTime(zone).epochMilliseconds;
      const anchor = random.pick([undefined, anyTime(), late, late + random.below(DAY)]);
      check(random, random.pick(UNITS), zone, anchor, anyTime());
    }
  });

  it.each([
    ["Europe/Berlin", 2026],
    ["America/New_York", 2026],
    ["Australia/Lord_Howe", 2026], // By half an hour.
    ["Antarctica/Troll", 2026], // By two hours.
    ["Asia/Kathmandu", 1985], // By a quarter of an hour.
    ["Pacific/Apia", 2011], // 30 December never came.
    ["America/Sao_Paulo", 2018], // At midnight.
    ["America/Havana", 2026], // Midnight comes twice.
    ["America/St_Johns", 2009], // From a minute past midnight, back to the day before.
  ])("agrees with Temporal around the clock changes of %s in %i", (zone, year) => {
    const random = seeded(year);
    const changes: number[] = [];
    let next = zoned(Date.UTC(year, 0), zone).getTimeZoneTransition("next");
    for (; next && changes.length < 3; next = next.getTimeZoneTransition("next")) {
      changes.push(next.epochMilliseconds);
    }
    for (let round = 0; round < 100; round++) {
      const [change, unit] = [random.pick(changes), random.pick(UNITS)];
      const near = (reach: number) => random.below(2 * reach) - reach;
      // A whole number of periods before a time that the clocks skip or repeat, or one beside it.
      const anchor = zoned(change - 1, zone)
        .toPlainDateTime()
        .add({ milliseconds: 1 + random.pick([0, -HOUR, near(HOUR), near(2 * HOUR)]) })
        .subtract({ [`${unit}s`]: random.below(4) })
        .toZonedDateTime(zone).epochMilliseconds;
      const time = change + random.pick([-1, 0, near(MINUTE), near(HOUR), near(3 * HOUR), near(2 * DAY)]);
      check(random, unit, zone, random.chance(0.3) ? undefined : anchor, time);
    }
  });
});

it("knows IANA's zones, and nothing else", () => {
  expect(
    ["UTC", "Europe/Berlin", "europe/berlin", "Asia/Kolkata"].filter((zone) => !isTimeZone(zone)),
  ).toEqual([]);
  expect(["Berlin", "Mars/Olympus", " UTC", "constructor"].filter(isTimeZone)).toEqual([]);
});
