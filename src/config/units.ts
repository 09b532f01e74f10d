import { quote } from "../core/errors.js";

const DURATION_UNITS = unitTable([
  [1, "ms msec msecs millisecond milliseconds"],
  [1000, "s sec secs second seconds"],
  [60_000, "m min mins minute minutes"],
  [3_600_000, "h hr hrs hour hours"],
  [86_400_000, "d day days"],
  [604_800_000, "w week weeks"],
]);

const SIZE_UNITS = unitTable([
  [1, " b"],
  [1e3, "kb"],
  [1e6, "mb"],
  [1e9, "gb"],
  [1e12, "tb"],
  [2 ** 10, "k ki kib"],
  [2 ** 20, "m mi mib"],
  [2 ** 30, "g gi gib"],
  [2 ** 40, "t ti tib"],
]);

function unitTable(rows: [number, string][]): ReadonlyMap<string, number> {
  return new Map(rows.flatMap(([scale, names]) => names.split(" ").map((name) => [name, scale] as const)));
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
  // After a larger unit, as in 1H30M, it can only be minutes.
  const amount = /^\s*([\d.]+)\s*M(?![A-Za-z])/.exec(text)?.[1];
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

/** Reads `2GiB`, `500MB` or a plain number as bytes. */
export function parseSize(text: string): number {
  const bytes = /\d\s+\d|[a-z]\s*\d/i.test(text) ? NaN : parseAmounts(text, SIZE_UNITS);
  if (Number.isNaN(bytes)) throw new RangeError(`${quote(text)} is not a size, such as 512MiB or 2GiB`);
  return Math.floor(bytes);
}
