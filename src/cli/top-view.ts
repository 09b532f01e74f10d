import type { CounterUsage, GetStatusResponse, TopKeysResponse } from "../../generated/weir/v1/admin.js";
import { formatCount, formatName } from "./format.js";
import { LOG_COLUMNS } from "./log-columns.js";
import { headline } from "./status.js";
import { clip, table, type Column } from "./table.js";

const BARS = "▁▂▃▄▅▆▇█";
/** A counter's rate is its mean over this many whole seconds. */
const RATE_SECONDS = 10;
/** The headline, the rates, and a gap and a heading for each table. */
const FIXED_LINES = 6;

export interface Sample {
  readonly atMs: number;
  readonly status: GetStatusResponse;
  readonly top: TopKeysResponse;
}

/** One screen. Rates need the sample `before`. */
export function topView(sample: Sample, before: Sample | undefined, width: number, height: number): string[] {
  const { counters, logs } = sample.top;
  const room = Math.max(0, height - FIXED_LINES);
  const counterRows = Math.min(counters.length, Math.max(Math.ceil(room / 2), room - logs.length));
  return [
    headline(sample.status),
    describeRates(sample, before),
    "",
    ...table(counterColumns(width), counters.slice(0, counterRows), width),
    "",
    ...table([keyColumn("LIMITED KEY"), ...LOG_COLUMNS], logs.slice(0, room - counterRows), width),
  ]
    .slice(0, height)
    .map((line) => clip(line, width));
}

function describeRates(sample: Sample, before: Sample | undefined): string {
  const fields = ["allowed", "refused", "hits"] as const;
  const amounts = fields.map((field) => {
    const gained = (sample.status[field] ?? 0) - (before?.status[field] ?? 0);
    if (!before) return formatCount(gained);
    // A total falls when a node restarts.
    return gained < 0 ? "-" : formatRate((1000 * gained) / (sample.atMs - before.atMs));
  });
  const parts = fields.map((field, at) => `${amounts[at]!} ${field}`).join(", ");
  return `${before ? "each second" : "since start-up"}: ${parts}`;
}

function formatRate(perSecond: number): string {
  return perSecond < 10 ? perSecond.toFixed(1) : formatCount(Math.round(perSecond));
}

function keyColumn(title: string): Column<{ key: string; namespace: string }> {
  return {
    title,
    cell: ({ key, namespace }) => (namespace && `[${formatName(namespace)}] `) + formatName(key),
  };
}

function counterColumns(width: number): Column<CounterUsage>[] {
  const bars = width >= 120 ? 60 : width >= 70 ? 30 : 15;
  return [
    keyColumn("COUNTER"),
    { title: "HITS", cell: ({ hits }) => formatCount(hits), isNumeric: true },
    {
      title: "PER SEC",
      cell: ({ series }) => formatRate(sum(series.slice(-RATE_SECONDS - 1, -1)) / RATE_SECONDS),
      isNumeric: true,
    },
    { title: "LAST 5 MINUTES", cell: ({ series }) => sparkline(series, bars) },
  ];
}

/** Each bar sums an equal share of the series, scaled to the tallest. Only a bar with nothing in it is a dot. */
export function sparkline(series: readonly number[], bars: number): string {
  const share = series.length / bars;
  const sums = Array.from({ length: bars }, (_, bar) => sum(series.slice(bar * share, (bar + 1) * share)));
  const most = Math.max(...sums);
  return sums.map((each) => BARS[Math.ceil((each / most) * BARS.length) - 1] ?? "·").join("");
}

function sum(values: readonly number[]): number {
  return values.reduce((total, value) => total + value, 0);
}
