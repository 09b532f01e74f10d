import type { Command } from "commander";
import type { CounterUsage, Receipt } from "../../generated/weir/v1/admin.js";
import { CLOCK_SLACK_MS } from "../core/bounds.js";
import { keyCommand, withClient } from "./client-command.js";
import { describeKey, formatCount, formatName, formatWait } from "./format.js";
import { overrideColumns } from "./override.js";
import { table, type Column } from "./table.js";
import { LOG_COLUMNS, rowsOf } from "./usage.js";

/** A busy key has a thousand, which would push its usage off the screen. */
const RECEIPTS_SHOWN = 10;

const RECEIPT_COLUMNS: readonly Column<Receipt>[] = [
  { title: "REQUEST ID", cell: ({ requestId }) => formatName(requestId) },
  { title: "CALL", cell: ({ operation }) => formatName(operation) },
  { title: "AMOUNT", cell: ({ amount }) => formatCount(amount), isNumeric: true },
  { title: "KEPT FOR", cell: ({ expiresAfterMs }) => formatWait(expiresAfterMs) },
  {
    title: "STATE",
    cell: ({ settled, leaseLeftMs }) =>
      settled ? "settled" : leaseLeftMs > 0 ? `holds a slot for ${formatWait(leaseLeftMs)}` : "-",
  },
];

export function inspectCommand(): Command {
  const command = keyCommand("inspect").description("show all that is held for a key: why is it throttled?");
  return withClient(command, "admin", async (client, { namespace }, key) => {
    const data = await client.inspect({ key });
    const { logs, counter, truncated, overrides, receipts } = data;
    const usage = logs.length > 0 ? table(LOG_COLUMNS, logs.flatMap(rowsOf)) : [];
    if (truncated) usage.push("and more");
    if (counter) usage.push(describeCounter(counter));
    const sections = [
      usage,
      overrides.length > 0 ? table(overrideColumns(overrides), overrides) : [],
      receipts.length > 0 ? receiptTable(receipts) : [],
    ].filter((lines) => lines.length > 0);
    if (sections.length === 0) return { data, lines: [`nothing is held for ${describeKey(key, namespace)}`] };
    return { data, lines: sections.flatMap((lines) => ["", ...lines]).slice(1) };
  });
}

function describeCounter({ hits, timestampSeconds }: CounterUsage): string {
  const isNow = Math.abs(timestampSeconds * 1000 - Date.now()) <= CLOCK_SLACK_MS;
  return `hits in five minutes${isNow ? "" : ` to second ${timestampSeconds}`}: ${formatCount(hits)}`;
}

/** Those that hold a slot come first, since they can be why the key is throttled. */
function receiptTable(receipts: readonly Receipt[]): string[] {
  const sorted = receipts.toSorted((a, b) => Math.sign(b.leaseLeftMs) - Math.sign(a.leaseLeftMs));
  const lines = table(RECEIPT_COLUMNS, sorted.slice(0, RECEIPTS_SHOWN));
  const hidden = receipts.length - RECEIPTS_SHOWN;
  return hidden > 0 ? [...lines, `and ${formatCount(hidden)} more, which --json lists`] : lines;
}
