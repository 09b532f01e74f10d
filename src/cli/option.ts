import { InvalidArgumentError, Option } from "commander";
import { messageOf } from "../core/errors.js";

/** Makes a parser's complaint into a usage error, which names the flag. */
export function parser<Value>(parse: (text: string) => Value): (text: string) => Value {
  return (text) => {
    try {
      return parse(text);
    } catch (error) {
      throw new InvalidArgumentError(`${messageOf(error)}.`);
    }
  };
}

/** For a flag that may be given many times. */
export function repeated<Value>(
  parse: (text: string) => Value,
): (text: string, earlier?: Value[]) => Value[] {
  return (text, earlier = []) => [...earlier, parser(parse)(text)];
}

export function within(value: number, least: number, most: number, complaint: string): number {
  if (value >= least && value <= most) return value;
  throw new RangeError(complaint);
}

export function integer(least: number, most: number): (text: string) => number {
  return (text) =>
    within(
      /^\s*\d+\s*$/.test(text) ? Number(text) : NaN,
      least,
      most,
      `It must be an integer from ${least} to ${most}`,
    );
}

export function oneOf<Choice extends string>(choices: readonly Choice[]): (text: string) => Choice {
  return (text) => {
    const choice = choices.find((choice) => choice === text.trim().toLowerCase());
    if (choice === undefined) throw new RangeError(`It must be one of ${choices.join(", ")}`);
    return choice;
  };
}

/** A date and a time with its offset. Without one, the day would depend on a guess at the zone. */
export function parseInstant(text: string): number {
  const [, date, time] = /^(\d{4}-\d\d-\d\d)[T ]([\d:.]+(?:Z|[+-]\d\d:?\d\d))$/i.exec(text.trim()) ?? [];
  // Date takes 31 February for a day in March.
  const isOnCalendar = date && new Date(date).toJSON() === `${date}T00:00:00.000Z`;
  const ms = isOnCalendar ? Date.parse(`${date}T${time!}`) : NaN;
  return within(
    ms,
    0,
    Infinity,
    "It must be a date, a time and its offset, such as 2026-01-15T00:00Z or 2026-01-15T09:30+01:00",
  );
}

export function notEmpty(text: string): string {
  if (text === "") throw new RangeError("It must not be empty");
  return text;
}

/** A flag that is also an environment variable: `--data-dir` is `WEIR_DATA_DIR`. */
export function setting(
  flags: string,
  description: string,
  parse: (text: string) => unknown = notEmpty,
): Option {
  const option = new Option(flags, description).argParser(parser(parse));
  return option.env(`WEIR_${option.name().toUpperCase().replaceAll("-", "_")}`);
}

export function parseSwitch(text: string): boolean {
  const on = ["true", "1", "yes", "on"];
  return text !== "" && on.includes(oneOf([...on, "false", "0", "no", "off"])(text));
}

/** A switch whose variable is read for its value: `WEIR_EPHEMERAL=false` means off. */
export function toggle(flag: string, description: string): Option {
  return setting(`${flag} [boolean]`, description, parseSwitch).preset("true");
}
