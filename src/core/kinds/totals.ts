// How a calendar quota is stored. Each of its totals has these fields:
//
//   | start | last | used | starts after | ends before the value does | skew |
//
// The skew is how far `end` is from where `last` and `endsAfterMs` put it. For a lone total the last three fields
// are usually zero, and are then left out.
import type { FieldWriter } from "../fields.js";
import type { Span } from "../period.js";
import type { StoredValue } from "../stored-value.js";

/** Added to a stored start, which for a timestamp near zero can be before 1970. */
const START_BIAS = 2 ** 35;

/** What was charged in one period. */
export class Total implements Span {
  /** Of the period and of the last charge, in Unix time. */
  start = NaN;
  end = NaN;
  last = NaN;
  /** From the last write, in elapsed time. Only a booked period has yet to start. */
  startsAfterMs = NaN;
  endsAfterMs = NaN;
  used = NaN;
}

/** Fills `totals` from a value that has just been opened, and returns how many it has. */
export function readTotals({ isLive, fields, lifetimeMs }: StoredValue, totals: Total[]): number {
  let count = 0;
  while (isLive && fields.hasMore) {
    const total = (totals[count++] ??= new Total());
    total.start = fields.number() - START_BIAS;
    total.last = total.start + fields.number();
    total.used = fields.number();
    total.startsAfterMs = fields.number();
    total.endsAfterMs = lifetimeMs - fields.number();
    total.end = total.last + total.endsAfterMs + fields.signed();
  }
  return count;
}

export function writeTotals(
  fields: FieldWriter,
  lifetimeMs: number,
  totals: readonly Total[],
  count: number,
): void {
  for (let index = 0; index < count; index++) {
    const { start, end, last, startsAfterMs, endsAfterMs, used } = totals[index]!;
    const skewMs = end - last - endsAfterMs;
    fields
      .number(start + START_BIAS)
      .number(last - start)
      .number(used);
    if (count === 1 && startsAfterMs === 0 && skewMs === 0) return;
    fields
      .number(startsAfterMs)
      .number(lifetimeMs - endsAfterMs)
      .signed(skewMs);
  }
}

const VISITED: Total[] = [];

/** A bound on the usage in a calendar that has just been opened, whatever the period. */
export function mostChargedIn(value: StoredValue): number {
  let sum = 0;
  for (let index = readTotals(value, VISITED) - 1; index >= 0; index--) sum += VISITED[index]!.used;
  return sum;
}
