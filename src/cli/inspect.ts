import type { Command } from "commander";
import { CLOCK_SLACK_MS } from "../core/bounds.js";
import { keyCommand, withClient } from "./client-command.js";
import { formatCount, formatName } from "./format.js";
import { LOG_COLUMNS } from "./log-columns.js";
import { table } from "./table.js";

export function inspectCommand(): Command {
  const command = keyCommand("inspect").description("show a key's limits and hits: why is it throttled?");
  return withClient(command, "admin", async (client, { namespace }, key) => {
    const data = await client.inspect({ key });
    const { logs, counter, truncated } = data;
    const lines = logs.length > 0 ? table(LOG_COLUMNS, logs) : [];
    if (truncated) lines.push("and more");
    if (counter) {
      const isNow = Math.abs(counter.timestampSeconds * 1000 - Date.now()) <= CLOCK_SLACK_MS;
      const end = isNow ? "" : ` to second ${counter.timestampSeconds}`;
      lines.push(`hits in five minutes${end}: ${formatCount(counter.hits)}`);
    }
    if (lines.length === 0) lines.push(`nothing is held for ${describeKey(key, namespace)}`);
    return { data, lines };
  });
}

/** For a key that was not found, where the likeliest cause is the wrong namespace. */
export function describeKey(key: string, namespace: string | undefined): string {
  const place = namespace ? `namespace ${formatName(namespace)}` : "the default namespace (see --namespace)";
  return `${formatName(key)} in ${place}`;
}
