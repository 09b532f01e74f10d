import type { CounterUsage, GetStatusResponse, TopKeysResponse } from "../../generated/weir/v1/admin.js";
import { formatDuration } from "../core/rule.js";
import { formatCount } from "./format.js";
import { headline, isScoped } from "./status.js";
import { clip, keyColumn, table, type Column } from "./table.js";
import { busiestRule, LOG_COLUMNS } from "./usage.js";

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
  const limited = logs.slice(0, room - counterRows).map((log) => ({ ...log, usage: busiestRule(log) }));
  return [
    headline(sample.status),
    isScoped(sample.status) ? "" : describeRates(sample, before),
    "",
    ...table(counterColumns(counters, width), counters.slice(0, counterRows), width),
    "",
    ...table([keyColumn("LIMITED KEY"), ...LOG_COLUMNS], limited, width),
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

/** A long window comes with no series, and so with no rate or sparkline. */
function counterColumns(counters: readonly CounterUsage[], width: number): Column<CounterUsage>[] {
  const seconds = counters[0]?.series.length ?? 0;
  const bars = Math.min(seconds, width >= 120 ? 60 : width >= 70 ? 30 : 15);
  const fromSeries: Column<CounterUsage>[] = [
    { title: "PER SEC", cell: ({ series }) => formatRate(rateOf(series)), isNumeric: true },
    { title: `LAST ${formatDuration(1000 * seconds)}`, cell: ({ series }) => sparkline(series, bars) },
  ];
  return [
    keyColumn("COUNTER"),
    { title: "HITS", cell: ({ hits }) => formatCount(hits), isNumeric: true },
    ...(seconds > 1 ? fromSeries : []),
  ];
}

function rateOf(series: readonly number[]): number {
  const whole = series.slice(-RATE_SECONDS - 1, -1);
  return sum(whole) / whole.length;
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
