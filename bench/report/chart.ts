import type { Panel } from "./report.js";
import { figure } from "./tables.js";

const WIDTH = 820;
const MARGIN = 24;
const BARS_LEFT = 330;
const BARS_WIDTH = 390;
const ROW_HEIGHT = 26;
const COLOURS = { weir: "#0b6bcb", peer: "#9aa4af", text: "#1f2328", faint: "#59636e" };

/** Bars from zero, fastest first. Each panel has a scale of its own, so that a loss is as plain as a win. */
export function drawChart(panels: readonly Panel[], note: string): string {
  const parts: string[] = [];
  let y = MARGIN + 12;
  const text = (x: number, content: string, attributes = ""): void => {
    parts.push(`<text x="${x}" y="${y}" ${attributes}>${content}</text>`);
  };

  text(MARGIN, "Decisions a second, with one core for the server", 'font-size="18" font-weight="600"');
  y += 22;
  text(MARGIN, `Longer is better. Each panel has its own scale. ${note}`, `fill="${COLOURS.faint}"`);
  for (const { title, bars } of panels) {
    y += ROW_HEIGHT + 14;
    text(MARGIN, title, 'font-size="15" font-weight="600"');
    const sorted = bars.toSorted((a, b) => b.perSecond - a.perSecond);
    for (const { name, perSecond } of sorted) {
      y += ROW_HEIGHT;
      const width = Math.max(1, Math.round((BARS_WIDTH * perSecond) / sorted[0]!.perSecond));
      const fill = name.startsWith("Weir") ? COLOURS.weir : COLOURS.peer;
      text(BARS_LEFT - 10, name, 'text-anchor="end"');
      parts.push(`<rect x="${BARS_LEFT}" y="${y - 14}" width="${width}" height="18" rx="2" fill="${fill}"/>`);
      text(BARS_LEFT + width + 8, figure(perSecond));
    }
  }

  const size = `width="${WIDTH}" height="${y + MARGIN}"`;
  const style = `font-family="Helvetica, Arial, sans-serif" font-size="13" fill="${COLOURS.text}"`;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" ${size} viewBox="0 0 ${WIDTH} ${y + MARGIN}" ${style} role="img">`,
    "<title>Decisions a second, for Weir and its peers</title>",
    `<rect ${size} fill="#ffffff"/>`,
    ...parts,
    "</svg>\n",
  ].join("\n");
}
