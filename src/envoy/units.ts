import { Unit } from "../../generated/envoy/service/ratelimit/v3/rls.js";

const DAY_MS = 86_400_000;

export const WINDOW_MS: ReadonlyMap<Unit, number> = new Map([
  [Unit.SECOND, 1000],
  [Unit.MINUTE, 60_000],
  [Unit.HOUR, 3_600_000],
  [Unit.DAY, DAY_MS],
  [Unit.WEEK, 7 * DAY_MS],
  [Unit.MONTH, 30 * DAY_MS],
  [Unit.YEAR, 365 * DAY_MS],
]);

/** The protocol's largest limit, and what remains of an unlimited one. */
export const MAX_UINT32 = 0xffff_ffff;
