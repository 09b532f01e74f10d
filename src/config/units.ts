import { MAX_WINDOW_MS } from "../core/bounds.js";
import { messageOf, quote } from "../core/errors.js";
import type { PERIODS } from "../core/period.js";

export type PeriodName = Exclude<(typeof PERIODS)[number], "">;

const DURATION_UNITS = unitTable([
  [1, "ms msec msecs millisecond milliseconds"],
  [1000, "s sec secs second seconds"],
  [60_000, "m min mins minute minutes"],
  [3_600_000, "h hr hrs hour hours"],
  [86_400_000, "d day days"],
  [604_800_000, "w week weeks"],
]);

/** An M that could be months. Straight after hours, as in 1H30M, it can only be minutes. */
const AMBIGUOUS_M = /(?<![\d.])(?=\d)(?<!\d\s*[Hh][A-Za-z]*\s*)([\d.]+)\s*M(?![A-Za-z])/;

const SIZE_UNITS = unitTable([
  [1, " b"], // The space makes an empty name, so a plain number is bytes.
  [1e3, "kb"],
  [1e6, "mb"],
  [1e9, "gb"],
  [1e12, "tb"],
  [2 ** 10, "k ki kib"],
  [2 ** 20, "m mi mib"],
  [2 ** 30, "g gi gib"],
  [2 ** 40, "t ti tib"],
]);

const PERIOD_WORDS = unitTable<PeriodName>([
  ["minute", "minute minutes minutely"],
  ["hour", "hour hours hourly"],
  ["day", "day days daily"],
  ["week", "week weeks weekly"],
  ["month", "month months monthly mo mon mth"],
  ["year", "year years yearly annual annually y yr yrs"],
]);

function unitTable<Value>(rows: [Value, string][]): ReadonlyMap<string, Value> {
  return new Map(rows.flatMap(([value, names]) => names.split(" ").map((name) => [name, value] as const)));
}

/** The sum of one or more amounts with units; NaN if the text is anything else. */
function parseAmounts(text: string, units: ReadonlyMap<string, number>): number {
  let sum = 0;
  const rest = text.trim().replace(/(\d+(?:\.\d+)?)\s*([a-z]*)\s*/giy, (_, amount: string, unit: string) => {
    sum += Number(amount) * (units.get(unit.toLowerCase()) ?? NaN);
    return "";
  });
  return rest === "" && text.trim() !== "" ? sum : NaN;
}

/** Reads `90s`, `1h30m` or `1 Hour` as whole milliseconds. */
export function parseDuration(text: string): number {
  const amount = AMBIGUOUS_M.exec(text)?.[1];
  if (amount !== undefined) {
    throw new RangeError(
      `${quote(text)} could mean minutes or months: write ${amount}m for minutes, or days such as 30d for a month`,
    );
  }
  const ms = parseAmounts(text, DURATION_UNITS);
  if (Math.abs(ms - Math.round(ms)) < 1e-4) return Math.round(ms);
  if (/^\s*[\d.]+\s*$/.test(text)) {
    throw new RangeError(`${quote(text)} has no unit: write ms, s, m, h, d or w`);
  }
  throw new RangeError(
    `${quote(text)} is not a duration in whole milliseconds, such as 500ms, 90s, 1h30m or 7d`,
  );
}

/** A duration within the bounds of a rule's window, lease or lock-out. */
export function parseRuleDuration(text: string): number {
  const ms = parseDuration(text);
  if (ms >= 1 && ms <= MAX_WINDOW_MS) return ms;
  throw new RangeError(`${quote(text)} must be from 1ms to 366d`);
}

/** One of a lock-out's durations. `1h 4h` is a list that lacks its comma, and must not be read as 5h. */
export function parseLockout(text: string): number {
  if (!/[a-z]\s+\d/i.test(text)) return parseRuleDuration(text);
  throw new RangeError(
    `${quote(text)} could be one duration or several: write it as 1h30m, or as a list with commas`,
  );
}

/** A rule's window. A month or a year has no fixed length, so its error points to the rule's period. */
export function parseRuleWindow(text: string, periodField: string): number {
  try {
    return parseRuleDuration(text);
  } catch (cause) {
    const [, amount, word = ""] = /^([\d.]*)\s*([a-z]+)$/i.exec(text.trim()) ?? [];
    const period = word === "M" ? "month" : PERIOD_WORDS.get(word.toLowerCase());
    if (!period || (amount && period !== "month" && period !== "year")) throw cause;
    const fault =
      word === "M" ? messageOf(cause) : `${quote(text)} is not a fixed length of time, such as 30d`;
    throw new RangeError(`${fault}; for a calendar quota, give ${periodField} ${period} instead`, { cause });
  }
}

/** Reads `month`, `Monthly`, `1 month` or `PERIOD_MONTH`. */
export function parsePeriod(text: string): PeriodName {
  const period = PERIOD_WORDS.get(
    text
      .trim()
      .toLowerCase()
      .replace(/^(?:period_|1\s*)/, ""),
  );
  if (period) return period;
  const hint = /\d/.test(text) ? "; for any other length of time, give a window instead" : "";
  throw new RangeError(`${quote(text)} must be minute, hour, day, week, month or year${hint}`);
}

/** Reads `2GiB`, `500MB` or a plain number as bytes. */
export function parseSize(text: string): number {
  const bytes = /\d\s+\d|[a-z]\s*\d/i.test(text) ? NaN : parseAmounts(text, SIZE_UNITS);
  if (Number.isNaN(bytes)) throw new RangeError(`${quote(text)} is not a size, such as 512MiB or 2GiB`);
  return Math.round(bytes);
}
