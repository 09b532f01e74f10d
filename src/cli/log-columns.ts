import type { LogUsage } from "../../generated/weir/v1/admin.js";
import { formatCount, formatDuration, formatName, formatWait } from "./format.js";
import type { Column } from "./table.js";

/** How `inspect` and `top` show a log. */
export const LOG_COLUMNS: readonly Column<LogUsage>[] = [
  {
    title: "POLICY",
    cell: ({ policy, tier }) => (policy ? formatName(policy) : "-") + (tier && ` (${formatName(tier)})`),
  },
  { title: "USED", cell: ({ used }) => formatCount(used), isNumeric: true },
  { title: "LIMIT", cell: ({ limit }) => formatCount(limit), isNumeric: true },
  { title: "WINDOW", cell: ({ windowMs }) => formatDuration(windowMs) },
  { title: "STATE", cell: stateOf },
];

function stateOf({ throttled, shadow, limit, retryAfterMs }: LogUsage): string {
  if (!throttled) return "ok";
  if (shadow) return "over (shadow)";
  return limit === 0 ? "blocked" : `throttled for ${formatWait(retryAfterMs)}`;
}
