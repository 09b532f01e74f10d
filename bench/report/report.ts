/** What a group found. Figures are NaN where a peer was skipped. */
export interface Report {
  /** Paragraphs and tables, in Markdown. */
  readonly blocks: readonly string[];
  readonly targets: readonly Target[];
  readonly panel?: Panel;
}

export interface Target {
  readonly name: string;
  readonly value: number;
  readonly unit: "x" | " ms" | " s" | "%" | "";
  readonly bound: "at least" | "at most";
  readonly must: number;
  readonly goal?: number;
}

/** A part of the chart. */
export interface Panel {
  readonly title: string;
  readonly bars: readonly { readonly name: string; readonly perSecond: number }[];
}

export interface Group {
  /** For `--only`, and the name of its section in the page. */
  readonly name: string;
  /** Too long for a whole run of this size: it runs only when named. */
  readonly isExtra?: boolean;
  run(): Promise<Report>;
}

export function atLeast(name: string, value: number, must: number, goal?: number): Target {
  return { name, value, unit: "x", bound: "at least", must, goal };
}

export function atMost(
  name: string,
  value: number,
  unit: Target["unit"],
  must: number,
  goal?: number,
): Target {
  return { name, value, unit, bound: "at most", must, goal };
}
