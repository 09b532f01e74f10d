const CSI = "\x1b[";
/** The alternate screen, with no cursor, and no wrapping in case the terminal finds a character wider. */
const ENTER = `${CSI}?1049h${CSI}?25l${CSI}?7l`;
const LEAVE = `${CSI}?7h${CSI}?25h${CSI}?1049l`;
/** `q`, Ctrl-C and Ctrl-D. */
const QUIT_KEYS = ["q", "Q", "\x03", "\x04"];

/**
 * Takes over the terminal until the user quits, and puts it back however the process exits.
 * Returns the function that draws `view` again; a resize does so too.
 */
export function takeScreen(view: (width: number, height: number) => string[]): () => void {
  const { stdin, stdout } = process;
  const draw = (): void => {
    const lines = view(stdout.columns || 80, stdout.rows || 24);
    stdout.write(`${CSI}H${lines.map((line) => `${CSI}2K${line}`).join("\n")}${CSI}J`);
  };
  const quit = (): never => process.exit(0);

  process.once("exit", () => stdout.write(LEAVE));
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, quit);
  if (stdin.isTTY) {
    stdin.setRawMode(true).on("data", (typed) => QUIT_KEYS.some((key) => typed.includes(key)) && quit());
  }
  stdout.on("resize", draw).write(ENTER);
  return draw;
}
