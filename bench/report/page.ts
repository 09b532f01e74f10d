import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { format, resolveConfig } from "prettier";
import { SIZE } from "../options.js";
import { drawChart } from "./chart.js";
import { describeMachine } from "./machine.js";
import type { Report } from "./report.js";
import { targetTable } from "./tables.js";

const inRepository = (path: string): string => fileURLToPath(new URL(`../../../${path}`, import.meta.url));
const PAGE = inRepository("bench/results.md");
const CHART = inRepository("docs/performance.svg");
/** Each group's last targets and bars, so that a run of one group can redraw what they all share. */
const HEADLINES = inRepository("bench/headlines.json");

type Headlines = Record<string, Pick<Report, "targets" | "panel"> | undefined>;

export async function print(...blocks: string[]): Promise<void> {
  if (process.stderr.isTTY) process.stderr.write("\x1b[K");
  console.log(await format(blocks.join("\n\n"), { parser: "markdown" }));
}

/** Replaces one group's section, the targets, the machine and the chart. `order` names every group. */
export async function publish(name: string, report: Report, order: readonly string[]): Promise<void> {
  const headlines = existsSync(HEADLINES) ? (JSON.parse(readFileSync(HEADLINES, "utf8")) as Headlines) : {};
  headlines[name] = { targets: report.targets, panel: report.panel };
  const source = `From \`npm run bench -- ${SIZE === "full" ? "" : `--${SIZE} `}--only ${name}\`.`;

  let page = readFileSync(PAGE, "utf8");
  page = replaceSection(page, name, [...report.blocks, source].join("\n\n"));
  page = replaceSection(
    page,
    "targets",
    targetTable(order.flatMap((each) => headlines[each]?.targets ?? [])),
  );
  page = replaceSection(page, "machine", describeMachine());
  await writeFormatted(PAGE, page);
  await writeFormatted(HEADLINES, JSON.stringify(headlines));
  const panels = order.flatMap((each) => headlines[each]?.panel ?? []);
  writeFileSync(CHART, drawChart(panels, "Weir's journal is on; its peers persist nothing."));
}

function replaceSection(page: string, name: string, content: string): string {
  const [open, close] = [`<!-- bench:${name} -->`, `<!-- /bench:${name} -->`];
  const [start, end] = [page.indexOf(open), page.indexOf(close)];
  if (start < 0 || end < start) throw new Error(`${PAGE} needs a section between ${open} and ${close}`);
  return `${page.slice(0, start)}${open}\n\n${content}\n\n${page.slice(end)}`;
}

async function writeFormatted(filepath: string, text: string): Promise<void> {
  writeFileSync(filepath, await format(text, { ...(await resolveConfig(filepath)), filepath }));
}
