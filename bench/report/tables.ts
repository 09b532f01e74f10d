import { medianOf, spread } from "../harness/statistics.js";
import { rateOf, type Rates } from "../measure.js";
import type { Panel, Target } from "./report.js";

/** A generator that is this busy, and busier than the server, may be what was measured. */
const SATURATED = 0.9;

/** Three significant digits. */
export function figure(value: number, unit = ""): string {
  return Number.isFinite(value) ? value.toLocaleString("en-US", { maximumSignificantDigits: 3 }) + unit : "-";
}

export function whole(value: number): string {
  return Math.round(value).toLocaleString("en-US");
}

export function percent(fraction: number): string {
  return Number.isFinite(fraction) ? `${Math.round(fraction * 100)}%` : "-";
}

/** The first `textColumns` are aligned left, and the figures after them right. */
export function table(
  head: readonly string[],
  rows: readonly (readonly string[])[],
  textColumns = 1,
): string {
  const rule = head.map((_, column) => (column < textColumns ? "---" : "--:"));
  return [head, rule, ...rows].map((cells) => `| ${cells.join(" | ")} |`).join("\n");
}

export function rateHead(ratio: string): string[] {
  return [
    "System",
    "Decisions/s",
    "Spread",
    ratio,
    "Server µs each",
    "Server CPU",
    "Generator CPU",
    "Decisions",
  ];
}

export function rateRows(rates: Rates, basePerSecond: number): string[][] {
  return [...rates].map(([contender, rounds]) => {
    const [server, generator] = [medianOf(rounds, "serverBusy"), medianOf(rounds, "generatorBusy")];
    return [
      contender.name,
      figure(rateOf(rates, contender)),
      percent(spread(rounds.map(({ perSecond }) => perSecond))),
      figure(rateOf(rates, contender) / basePerSecond, "x"),
      figure(medianOf(rounds, "serverMicros")),
      percent(server),
      percent(generator) + (generator > Math.max(SATURATED, server) ? " (the limit)" : ""),
      figure(medianOf(rounds, "decisions")),
    ];
  });
}

export function rateTable(rates: Rates, baseName: string, basePerSecond: number): string {
  return table(rateHead(`To ${baseName}`), rateRows(rates, basePerSecond));
}

export function ratePanel(title: string, rates: Rates): Panel {
  return {
    title,
    bars: [...rates.keys()].map((each) => ({ name: each.name, perSecond: rateOf(rates, each) })),
  };
}

export function targetTable(targets: readonly Target[]): string {
  const rows = targets.map(({ name, value, unit, bound, must, goal }) => {
    const verdict = (mark: number | undefined): string => {
      if (mark === undefined) return "";
      const isMet = bound === "at least" ? value >= mark : value <= mark;
      const result = !Number.isFinite(value) ? "not measured" : isMet ? "met" : "**missed**";
      return `${bound} ${mark}${unit}: ${result}`;
    };
    return [name, figure(value, unit), verdict(must), verdict(goal)];
  });
  return table(["Target", "Measured", "Must", "Goal"], rows, 4);
}
