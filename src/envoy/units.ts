import { Unit } from "../../generated/envoy/service/ratelimit/v3/rls.js";
import { MAX_WINDOW_MS } from "../core/bounds.js";

const DAY_MS = 86_400_000;

const UNIT_MS: ReadonlyMap<Unit, number> = new Map([
  [Unit.SECOND, 1000],
  [Unit.MINUTE, 60_000],
  [Unit.HOUR, 3_600_000],
  [Unit.DAY, DAY_MS],
  [Unit.WEEK, 7 * DAY_MS],
  [Unit.MONTH, 30 * DAY_MS],
  [Unit.YEAR, 365 * DAY_MS],
]);

/** NaN if the unit is unknown, or the window would be too long. */
export function windowOf({
  unit,
  unitMultiplier,
}: {
  unit: Unit;
  unitMultiplier?: number | undefined;
}): number {
  const windowMs = (UNIT_MS.get(unit) ?? NaN) * (unitMultiplier || 1);
  return windowMs <= MAX_WINDOW_MS ? windowMs : NaN;
}

/** The protocol's largest limit, and what remains of an unlimited one. */
export const MAX_UINT32 = 0xffff_ffff;
