import stringWidth from "string-width";
import { formatName } from "./format.js";

export interface Column<Row> {
  readonly title: string;
  /** Gives text that is safe to print. */
  readonly cell: (row: Row) => string;
  readonly isNumeric?: boolean;
}

const GAP = "  ";
const LEAST_WIDTH = 12;

export function keyColumn(title: string): Column<{ key: string; namespace: string }> {
  return {
    title,
    cell: ({ key, namespace }) => (namespace && `[${formatName(namespace)}] `) + formatName(key),
  };
}

/** Lines with a heading. The first column is cut short if the table would be wider than `width`. */
export function table<Row>(
  columns: readonly Column<Row>[],
  rows: readonly Row[],
  width = Infinity,
): string[] {
  const lines = [
    columns.map(({ title }) => title),
    ...rows.map((row) => columns.map(({ cell }) => cell(row))),
  ];
  const widths = columns.map((_, at) =>
    lines.reduce((most, cells) => Math.max(most, stringWidth(cells[at]!)), 0),
  );
  const others = widths.slice(1).reduce((sum, each) => sum + GAP.length + each, 0);
  widths[0] = Math.min(widths[0]!, Math.max(LEAST_WIDTH, width - others));
  const align = (cell: string, at: number): string => {
    const text = clip(cell, widths[at]!);
    const padding = " ".repeat(widths[at]! - stringWidth(text));
    return columns[at]!.isNumeric ? padding + text : text + padding;
  };
  return lines.map((cells) => cells.map(align).join(GAP).trimEnd());
}

/** Fits text into `width` of a terminal's columns, and splits no character. */
export function clip(text: string, width: number): string {
  if (stringWidth(text) <= width) return text;
  let kept = "";
  let room = width - 1;
  for (const { segment } of new Intl.Segmenter().segment(text)) {
    if ((room -= stringWidth(segment)) < 0) break;
    kept += segment;
  }
  return `${kept}…`;
}
